import pytest
from openai.types.responses import ResponseInputItem
from pydantic import TypeAdapter

from playbill_events.errors import StoreError
from playbill_events.files import FilesChanged
from playbill_events.store.base import Store
from playbill_events.tools import ToolFinished
from tests.support.model_server import Fault, Reply, call

KEY = "-----BEGIN PRIVATE KEY-----\n{}\n{}\n-----END PRIVATE KEY-----".format(
    "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj",
    "MzEfYyjiWA4R4/M2bS1GB4t7NXp98C3SC6dVMvDuictGeurT8jNbvJZHtCSuYEvu",
)


@pytest.fixture(autouse=True)
def a_model_that_patches(bench):
    bench.model = "openai-responses/gpt-5.1"


def update(path, diff):
    return call("apply_patch", type="update_file", path=path, diff=diff)


def create(path, diff="+new\n+\n"):
    return call("apply_patch", type="create_file", path=path, diff=diff)


def delete(path):
    return call("apply_patch", type="delete_file", path=path)


def test_a_file_is_created_updated_and_deleted_in_the_apis_own_terms(bench):
    bench.write({"old": "bye\n"})
    thoughtful = Reply(thinking="First the file.", calls=[create("d/a")])
    ended = bench.calls(
        thoughtful, update("d/a", "@@\n-new\n+newer"), update("d/a", "-no"), delete("old"), yes=True
    )
    assert [each.output for each in ended] == [
        "Created d/a.",
        "Edited d/a. It now reads:\n1\tnewer",
        "Hunk 1 needs 'no', and the file has no such line. d/a was not changed.",
        "Deleted old.",
    ]
    assert bench.read("d/a") == b"newer\n" and not (bench.workspace / "old").exists()
    assert [each.changes[0].path for each in bench.events(FilesChanged)] == ["d/a", "d/a", "old"]
    body = bench.requests[-1].body
    assert {"type": "apply_patch"} in body["tools"]
    items = [TypeAdapter(ResponseInputItem).validate_python(each) for each in body["input"][1:]]
    assert [each.type for each in items[:2]] == ["reasoning", "apply_patch_call"]
    statuses = [each.status for each in items if each.type == "apply_patch_call_output"]
    assert statuses == ["completed", "completed", "failed", "completed"]


@pytest.mark.parametrize(
    ("model", "step", "offered"),
    [
        ("openai-responses/gpt-6.2-sol", "", True),
        ("openai-responses/gpt-5.1", 'tools = ["edit_file", "write_file"]', True),
        ("openai-responses/gpt-5.1", 'tools = ["edit_file", "apply_patch"]', False),
        ("openai-responses/gpt-5.1", 'without = ["write_file"]', False),
        ("openai-responses/gpt-5.1", 'without = ["apply_patch"]', False),
        ("openai-responses/gpt-4.1", "", False),
        ("openai-responses/qwen3", "", False),
        ("openai/gpt-5.1", "", False),
    ],
)
def test_it_is_offered_only_to_models_that_know_it_and_may_write(bench, model, step, offered):
    bench.model = model
    (program := bench.folder / "p.toml").write_text(f'[[step]]\nagent = "Work."\n{step}')
    bench.run([create("a"), "Done."], program=program, yes=True)
    assert ("apply_patch" in bench.requests[0].tools) == offered
    assert (bench.workspace / "a").exists() == offered


def test_a_server_that_refuses_the_tool_gets_a_function_and_another_model_the_history(bench):
    refusal = Fault(400, "Tool 'apply_patch' is not supported with this model.")
    turns = [Reply(calls=[create("a")], faults=[refusal]), "Done.", "Still done."]
    assert bench.run(turns, yes=True).outcome == "success" and bench.read("a") == b"new\n"
    assert {"type": "apply_patch"} not in bench.requests[-1].body["tools"]
    bench.model = "anthropic/claude-sonnet-5-5"
    assert bench.resume(turns, message="Sure?").outcome == "success"


def test_the_rules_of_edits_hold(bench):
    bench.write({"src/a": "1\n", "src/keep": "1\n", "b": "1\n", "src/link": ("link", "a")})
    patches = [update("src/a", "-1\n+2"), delete("src/keep"), delete("b"), create("../out")]
    rules = {"allow": ["edit_file(src/**)"], "deny": ["write_file(src/keep)"]}
    ended = bench.calls(*patches, delete("src/link"), **rules)
    assert [each.status for each in ended] == ["ok", "denied", "denied", "denied", "invalid"]
    assert bench.read("src/link") == b"2\n"
    assert bench.one(delete("b"), yes=True, plan=True).status == "denied"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"\xef\xbb\xbfa\r\nb\r\nc", b"\xef\xbb\xbfa\r\nB\r\nc"),
        (b"caf\xe9\na \nb\r\n", b"caf\xe9\na \nB\r\n"),
        ("a\nb\n".encode("utf-16"), "a\nB\n".encode("utf-16")),
    ],
)
def test_no_byte_outside_the_change_is_touched(bench, before, after):
    bench.write({"f": before})
    assert bench.one(update("f", "@@\n a\n-b\n+B"), yes=True).status == "ok"
    assert bench.read("f") == after


@pytest.mark.parametrize("patch", [delete("f"), create("f")])
def test_a_file_that_changed_since_it_was_read_is_neither_replaced_nor_deleted(bench, patch):
    bench.write({"f": "one\n"})
    theirs = call("shell", command="echo theirs >> f")
    ended = bench.calls(call("read_file", path="f"), theirs, patch, yes=True)
    assert "Read it again" in ended[-1].output and bench.read("f") == b"one\ntheirs\n"


def test_a_secret_serves_as_context_and_stays_hidden(bench):
    bench.write({"k.py": f'KEY = """\n{KEY}\n"""\n'})

    def model(request):
        if request.replies != 1:
            return call("read_file", path="k.py") if request.replies < 3 else "Done."
        lines = [line.partition("\t")[2] for line in request.last.splitlines()]
        return update("k.py", "".join(f" {line}\n" for line in lines) + "+MORE = 1")

    bench.run(model, yes=True)
    assert bench.read("k.py").decode() == f'KEY = """\n{KEY}\n"""\nMORE = 1\n'
    assert not bench.exposes("MIIEvQIBADANBg")


@pytest.mark.parametrize(
    ("patch", "done", "found", "status", "left"),
    [
        (update("f", "-a\n+a\n+a"), "a\na", "a", "ok", "a\na"),
        (update("f", "-a\n+a\n+a"), "a\na", "a\na", "ok", "a\na"),
        (delete("f"), None, "a", "ok", None),
        (delete("f"), None, None, "ok", None),
        (delete("f"), None, "", "unknown", ""),
    ],
)
def test_an_interrupted_patch_is_settled(bench, monkeypatch, patch, done, found, status, left):
    bench.write({"f": "a"})
    file, commit = bench.workspace / "f", Store._write_group

    def content():
        return file.read_text() if file.exists() else None

    def fail_once_done(store, sql, group):
        if content() == done:
            raise StoreError("The disk is full.")
        return commit(store, sql, group)

    with monkeypatch.context() as patched, pytest.raises(StoreError):
        patched.setattr(Store, "_write_group", fail_once_done)
        bench.run([patch, "Done."], yes=True)
    bench.write({} if found is None else {"f": found})
    assert bench.resume([patch, "Done."]).outcome == "success"
    assert ([each.status for each in bench.events(ToolFinished)], content()) == ([status], left)
