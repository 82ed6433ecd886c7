import pytest

from playbill_actors.models.cli_reads import as_reads


@pytest.mark.parametrize(
    ("command", "reads"),
    [
        ("cat a 'b | c'", [("read", "a"), ("read", "b | c")]),
        ("nl -ba src/a.py | sed -n '1,80p'", [("read", "src/a.py")]),
        ("head -n 5 ../x", [("read", "../x")]),
        ('rg -n "a|b" src -g "*.py" | head -20', [("search", "src")]),
        ("rg --files | rg test", [("find", ".")]),
        ("ls | grep -r key", [("find", "."), ("search", ".")]),
    ],
)
def test_a_command_that_only_reads_names_all_that_it_reads(command, reads):
    assert [(action.kind, action.target) for action in as_reads(command)] == reads


@pytest.mark.parametrize(
    "command",
    [
        "",
        "cat a; rm a",
        "cat a\nrm a",
        "cat a > b",
        "cat a || rm a",
        "cat a | sh",
        "cat $(rm a)",
        'cat "`rm a`"',
        "cat ~/x",
        "cat *",
        "./cat a",
        "X=1 cat a",
        "sed -i 1p a",
        "sed -n 1p a -i",
        "sed -n '1w b' a",
        "sed -n '1p;e rm a' a",
        "rg --pre rm x",
        "rg x '--pre=rm'",
        "grep -f /x a",
        "tail -f a",
    ],
)
def test_any_other_command_stays_a_command(command):
    assert as_reads(command) is None
