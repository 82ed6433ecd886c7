import pytest

from tests.actors.tools.test_apply_patch import KEY
from tests.support.model_server import call


@pytest.mark.parametrize(
    ("options", "output", "found"),
    [
        ({}, "a:2:hit a:4:hit a:9:hit", 3),
        ({"ignore_case": True}, "a:2:hit a:4:hit a:9:hit b:1:HIT", 4),
        ({"ignore_case": "true", "files_only": True, "context": 2}, "a b", 2),
        ({"context": 1}, "a-1-1 a:2:hit 3-3 a:4:hit 5-5 -- a-8-8 a:9:hit", 3),
        ({"context": 2}, "a-1-1 a:2:hit 3-3 a:4:hit 5-5 6-6 7-7 8-8 a:9:hit", 3),
    ],
)
def test_context_case_and_files(bench, options, output, found):
    bench.write({"a": "1\nhit\n3\nhit\n5\n6\n7\n8\nhit", "b": "HIT\r\n"})
    ended = bench.one(call("grep", pattern="^hit$", **options))
    assert (ended.output.split("\n"), ended.found.count) == (output.split(), found)


def test_too_many_files_are_said_to_be_more(bench):
    bench.write({f"{n}": "x\nx\n" for n in range(201)})
    ended = bench.one(call("grep", pattern="x", files_only=True))
    assert (ended.found.count, ended.found.more) == (200, True) and "More files" in ended.output


@pytest.mark.parametrize(
    "look", [call("grep", pattern="END", context=2), call("read_file", path="k.py", offset=3)]
)
def test_part_of_a_key_in_any_file_is_still_hidden(bench, look):
    bench.write({"k.py": f'KEY = """\n{KEY}\n"""\n'})
    assert "REDACTED" in bench.one(look).output and not bench.exposes("MzEfYyjiWA4R4")
