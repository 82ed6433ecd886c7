"""Every error that a person reads is in one voice. docs/contributing.md has the rule."""

import ast
import re
from functools import cache
from pathlib import Path

import click
import pytest

from playbill_actors.config.reading import read_text
from playbill_events.errors import UsageError
from playbill_hosts.cli.entry import COMMANDS, group
from playbill_hosts.cli.usage import in_our_words

ROOT = Path(__file__).parent.parent
LAYERS = ("actors", "events", "hosts", "projections")
HOLE = "\N{OBJECT REPLACEMENT CHARACTER}"
"""Stands for a value that is put into a message. One in Python's own notation is `HOLE!r`."""

KEPT = {"config/effort.py"}
"""`decide` quotes these errors, so replay compares their words."""

CLAUSES = {
    "config/python_tools.py",
    *("config/task_lists.py", "processes/logged.py", "programs/load.py"),
}
"""These may raise a clause, before which the one who catches it puts the place."""

ABOUT_PYTHON = {"config/tool_decorator.py", "runs/options.py"}
"""These refuse an object that was given to the Python API, and show it as Python does."""

FAULTS = {
    "start": rf"^(?![A-Z{HOLE}`\"#-]|git |azure/|vertex/|base_url |playbill\.|$)",
    "end": rf"[^.?{HOLE}]$",
    "repr": rf"{HOLE}!r",
    "quotes": r"(?<![\w" + HOLE + r"])'[^']*'(?!\w)",
    "command": r"\b(playbill [a-z]|pip install|git (remote add|branch -|switch -))",
    "way out": rf"^Cannot (?!.*\. [A-Z`{HOLE}])",
    "prefix": r"^(Error|Warning|Fatal|Wrong \w+|playbill):",
    "word": r"(?i)\b(backend(?!/)|director(y|ies)|invalid|illegal|please|sorry|failed to|unable to"
    r"|no such (command|option)|pass --|\w+n't)|!(\s|$)",
}


def faults_of(message):
    prose = re.sub(r"`[^`]*`", "`…`", message)
    found = {name for name, pattern in FAULTS.items() if re.search(pattern, prose)}
    named = re.findall(r"`playbill ([a-z]+)", message)
    return found | ({"command"} if set(named) - set(COMMANDS) else set())


def texts(node):
    """Each wording that an expression may have."""
    match node:
        case ast.Constant(str(text)):
            return [text]
        case ast.FormattedValue(value, conversion):
            is_repr = conversion == ord("r") and ast.unparse(value) != "error"
            return [HOLE + "!r" * is_repr]
        case ast.JoinedStr(parts):
            return ["".join(texts(part)[0] for part in parts)]
        case ast.BinOp(left, ast.Add(), right):
            return [first + second for first in texts(left) for second in texts(right)]
        case ast.IfExp(_, body, otherwise):
            return texts(body) + texts(otherwise)
    return [HOLE]


def name_of(node):
    return getattr(node, "id", getattr(node, "attr", ""))


@cache
def messages():
    """The file, line and text of each PlaybillError of any kind, and of each warning in a log."""
    classes, calls = [], []
    for path in (path for layer in LAYERS for path in (ROOT / layer).rglob("*.py")):
        if re.search(r"Error|Refused|RunHeld|RunNoted|warn", source := path.read_text()):
            file = "/".join(path.relative_to(ROOT).parts[2:])
            for node in ast.walk(ast.parse(source)):
                if isinstance(node, ast.ClassDef):
                    classes.append(node)
                elif isinstance(node, ast.Call) and node.args:
                    calls.append((file, node))
    kin = {"PlaybillError", "RunNoted", "warn", "_warn"}
    while more := {each.name for each in classes if kin & {*map(name_of, each.bases)}} - kin:
        kin |= more
    return [
        (file, call.lineno, text)
        for file, call in calls
        # A vendor CLI's `warn` takes a code, for programs to read.
        if name_of(call.func) in kin and not file.startswith("vendor_clis/")
        for text in texts(call.args[0])
    ]


@pytest.mark.slow
def test_every_error_in_the_source_keeps_to_the_voice():
    def excused(file):
        return {"start", "end"} if file in CLAUSES else {"repr"} if file in ABOUT_PYTHON else set()

    strays = [
        f"{file}:{line} {sorted(faults)} {text}"
        for file, line, text in messages()
        if file not in KEPT and (faults := faults_of(text) - excused(file))
    ]
    assert len(messages()) > 500
    assert not strays, "\n".join(strays)


@pytest.mark.parametrize(
    ("message", "fault"),
    [
        ('There is no run "x". `playbill runs` lists them.', None),
        ("Playbill's clone has it. Run `pip install '.[mcp]'`.", None),
        ("there is no run.", "start"),
        ("There is no run", "end"),
        (f"There is no run {HOLE}!r.", "repr"),
        ("There is no run 'x'.", "quotes"),
        ("Run playbill runs.", "command"),
        ("Run `playbill list`.", "command"),
        ("Error: There is no run.", "prefix"),
        ("The directory is gone.", "word"),
        ("It can't be read.", "word"),
        ("Cannot read a.md: Is a folder.", "way out"),
    ],
)
def test_each_way_to_stray_is_noticed(message, fault):
    assert faults_of(message) == ({fault} if fault else set())


@pytest.mark.parametrize(
    ("name", "ending"),
    [
        ("gone", "No such file or directory. Check the path."),
        ("", "Is a directory. Name a file, not a folder."),
        ("n" * 300, "File name too long. Use a shorter name."),
    ],
    ids=["missing", "folder", "long"],
)
def test_a_file_that_cannot_be_read_has_a_way_out_that_suits_the_cause(tmp_path, name, ending):
    with pytest.raises(UsageError) as refusal:
        read_text(tmp_path / name)
    assert str(refusal.value) == f"Cannot read {tmp_path / name}: {ending}"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("runs --sinse 7d", "There is no option --sinse. Did you mean --since?"),
        ("runs --since", "--since needs a value."),
        ("runs --json=1", "--json takes no value."),
        ("runs -n 0", "--limit takes a whole number of 1 or more, not 0."),
        ("run --max-cost lots", '--max-cost takes a number of 0 or more, not "lots".'),
        ("run --when-asked no", '--when-asked takes one of wait, refuse, not "no".'),
        ("serve --port 70000", "--port takes a whole number from 0 to 65535, not 70000."),
        ("show last --at end", '--at takes a whole number, not "end".'),
        ("show", "RUN is missing."),
        ("answer last", "ID=VALUE is missing."),
        ("fork last", "--at is missing."),
        ("programs -C gone", '--dir is wrong. The folder "gone" does not exist.'),
        ("send last Go on", 'There is no place for "on". Put a text of several words in quotes.'),
    ],
)
def test_what_click_refuses_is_said_in_the_same_voice(line, cause):
    with pytest.raises(click.UsageError) as refusal:
        group.main(line.split(), "playbill", standalone_mode=False)
    said = in_our_words(refusal.value)
    assert said == f"{cause} See `playbill {line.split()[0]} --help`." and not faults_of(said)


def test_a_mistyped_command_points_to_the_list_of_commands():
    with pytest.raises(click.UsageError) as refusal:
        group.main(["shwo"], "playbill", standalone_mode=False)
    said = 'There is no command "shwo". Did you mean "show"? See `playbill --help`.'
    assert in_our_words(refusal.value) == said
