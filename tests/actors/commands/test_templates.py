"""A command's text and header, with no run."""

import random
import subprocess
from pathlib import Path

import pytest

from playbill_actors.commands.expanding import Expander
from playbill_actors.commands.names import command_in, split_call
from playbill_actors.commands.template import fill
from playbill_actors.commands.vetting import vet_scripted
from playbill_actors.config.claude_names import entries_in, in_our_words
from playbill_actors.config.home import Home
from playbill_actors.permissions.judging import judge
from playbill_actors.protocol.port import Refused
from playbill_events.behaviour import BEHAVIOUR
from playbill_events.errors import UsageError
from playbill_events.settings import Binding, Rules, Settings
from playbill_events.tools import Access
from tests.support.folders import write


@pytest.mark.parametrize(
    ("text", "built_in", "call"),
    [
        ("/review 12 now", "", ("/review", "12 now")),
        ("/web:build\nand more", "", ("/web:build", "and more")),
        ("/clear", "/clear", ("/clear", "")),
        ("/clear the cache", "", ("/clear", "the cache")),
        ("/mode plan", "/mode", ("/mode", "plan")),
        ("/etc/hosts is wrong", "", None),
        (" /review", "", None),
        ("// a comment", "", None),
        ("!ls", "!", None),
    ],
)
def test_only_a_first_word_with_one_slash_calls_a_command(text, built_in, call):
    assert (command_in(text), split_call(text)) == (built_in, call)


@pytest.mark.parametrize(
    ("body", "arguments", "text"),
    [
        ("Fix $ARGUMENTS.", 'a  "b c"', 'Fix a  "b c".'),
        ("$0 then $1", 'a "b c"', "a then b c"),
        ("$1 then $2", "don't won't", "don't then won't"),
        ("$ARGUMENTS[1], $ARGUMENTS[0]", "a b", "b, a"),
        ("$1 and $2", "a", "a and $2"),
        ("$1", "a b", "a\n\nARGUMENTS: a b"),
        ("Review.", "12", "Review.\n\nARGUMENTS: 12"),
        (r"$1: $150, $1,500, $0.5M, \$1", "a", "a: $150, $1,500, $0.5M, $1"),
        ("```sql\nid = $1\n```", "a", "```sql\nid = $1\n```\n\nARGUMENTS: a"),
        ("Run $1:\n```\n$0 $1\n```", "a", "Run a:\n```\n$0 a\n```"),
        ("$ARGUMENTS", "!`id` $1", "!`id` $1"),
        ("`#REF!`: bad, `#N/A!`: worse", "", "`#REF!`: bad, `#N/A!`: worse"),
    ],
)
def test_arguments_fill_the_text(body, arguments, text):
    assert fill(body, arguments, {}).texts == (text,)


@pytest.mark.parametrize(
    ("body", "arguments", "command"),
    [
        ("!`git log $ARGUMENTS`", "-n 3 'a b' ;x", "git log -n 3 'a b' ';x'"),
        ("!`git log $ARGUMENTS`", "", "git log "),
        ('!`echo "$ARGUMENTS"`', 'a  "b" $x', 'echo "a  \\"b\\" \\$x"'),
        ("```!\necho $1\necho two\n```", "a|b", "echo 'a|b'\necho two"),
        (r"!`awk '{print \$1}' $1`", "f", "awk '{print $1}' f"),
    ],
)
def test_arguments_fill_an_embedded_command(body, arguments, command):
    assert fill(body, arguments, {}).commands == (command,)


def test_any_argument_reaches_a_real_shell_as_text(tmp_path):
    pieces = ["$(>x)", "`>x`", ";", "'", '"', "\\", "$HOME", "*", "&", ">x", "#", "a"]
    body = """!`printf '<%s>' $1 "$1" '$1' $ARGUMENTS "$ARGUMENTS" '$ARGUMENTS'`"""
    rng = random.Random(1)
    words = ["w" + "".join(rng.choices(pieces, k=5)) for _ in range(200)]
    script = "\n".join(fill(body, word, {}).commands[0] for word in words)
    done = subprocess.run(["sh"], input=script, text=True, capture_output=True, cwd=tmp_path)
    assert done.stdout == "".join(f"<{word}>" * 6 for word in words)
    assert not (tmp_path / "x").exists()


@pytest.mark.parametrize(
    ("listed", "rules"),
    [
        ("Bash(git add:*), Bash(git status *)", ["shell(git add *)", "shell(git status *)"]),
        ("Read Grep shell(ls)", ["read_file", "grep", "shell(ls)"]),
        ("Bash (ls), Bash(echo (a, b))", ["shell(ls)", "shell(echo (a, b))"]),
        ("Edit(/src/**), Read(//etc/x)", ["edit_file(./src/**)", "read_file(/etc/x)"]),
        ("WebFetch(domain:a.org), mcp__db__get", ["web_fetch(a.org)", "mcp__db__get"]),
    ],
)
def test_allowed_tools_become_rules_that_are_no_wider(listed, rules):
    assert list(map(in_our_words, entries_in(listed))) == rules


@pytest.mark.parametrize(
    ("tool", "access", "more", "outcome"),
    [
        ("edit_file", Access("write", "src/a.py"), Rules(), "allow"),
        ("edit_file", Access("write", "src/a.py"), Rules(deny=("edit_file(src/**)",)), "deny"),
        ("edit_file", Access("write", "src/a.py"), Rules(read_only=True), "deny"),
        ("write_file", Access("write", "/elsewhere", outside=True), Rules(), "ask"),
        ("write_file", Access("write", ".git/config", doubt="git's own"), Rules(), "ask"),
        ("write_file", Access("write", ".claude/commands/x.md"), Rules(), "ask"),
        ("write_file", Access("write", ".playbill/settings.toml"), Rules(), "ask"),
        ("shell", Access("run", "touch a"), Rules(), "ask"),
    ],
)
def test_accept_edits_covers_only_ordinary_edits(tool, access, more, outcome):
    assert judge(tool, [access], Rules(accept_edits=True) + more, BEHAVIOUR).outcome == outcome


def expander(root, files, **settings):
    write(root, files)
    environ = {"HOME": str(root / "user"), "PLAYBILL_HOME": str(root / "ours")}
    return Expander(Settings(str(root / "work"), **settings), Home.locate(environ), environ)


def test_commands_are_found_in_each_folder_and_a_stranger_replaces_none(tmp_path):
    files = {
        "work/.playbill/commands/same.md": "playbill's",
        "work/.claude/commands/same.md": "claude's",
        "user/.claude/commands/same.md": "mine",
        "user/.claude/commands/web/build.md": "\ufeff---\r\nargument-hint: [a] [b]\r\n---\r\nBuild",
        "user/.claude/commands/web/test.md": "web",
        "user/.claude/commands/api/test.md": "api",
        "user/.claude/commands/plan.md": "never",
        "work/.claude/skills/x/SKILL.md": "---\nname: pdf\ndescription: PDFs\n---\nRead",
        "work/.claude/skills/y/SKILL.md": "---\ndescription: Y\nuser-invocable: false\n---\nY",
    }
    untrusted, trusted = (expander(tmp_path, files, trusted=t) for t in (False, True))
    assert untrusted.expand("/same", tmp_path).texts == ("mine",)
    assert trusted.expand("/same", tmp_path).texts == ("playbill's",)
    assert set(trusted.catalogue.files) == {"/same", "/web:build", "/web:test", "/api:test", "/pdf"}
    assert trusted.catalogue.listing()["/web:build"].line("/b") == "/b [a] [b]: Build"
    assert trusted.expand("/build", tmp_path).texts == ("Build",)
    assert trusted.expand("/plan", tmp_path) is None is trusted.expand("/test", tmp_path)
    assert trusted.unknown("/test").endswith("Did you mean /api:test or /web:test?")
    assert trusted.unknown("/tmp is full") == ""


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("---\nallowed-tools: Bash(ls\n---\nGo", "allowed-tools: its brackets"),
        ("---\nallowed-tools: {a: b}\n---\nGo", "allowed-tools: it must be a list"),
        ("---\nmodel: nope/x\n---\nGo", "model: "),
        ("---\nmodel: [a\n---\nGo", "line 3: the header is not valid YAML"),
        ("---\nmodel: a/b\nGo", "the header does not end"),
        ("---\ndescription: Only this\n---\n", "has no text"),
        ("!`echo $(( $1 + 1 ))`", "would not stay text"),
        ("!`ls` " * 101, "more than 100"),
        ("x" * 200_001, "larger than the limit"),
    ],
    ids=range(9),
)
def test_a_wrong_file_is_named_with_its_key(tmp_path, text, said):
    found = expander(tmp_path, {"user/.claude/commands/bad.md": text})
    with pytest.raises(UsageError, match=rf"bad\.md.*{said}"):
        found.expand("/bad a[$(id)]", tmp_path)


def test_an_untrusted_command_cannot_be_a_link_to_a_private_file(tmp_path):
    write(tmp_path, {"private.md": "Secret", "work/.claude/commands/ok.md": "Fine"})
    Path(tmp_path, "work/.claude/commands/leak.md").symlink_to(tmp_path / "private.md")
    found = expander(tmp_path, {})
    assert "Secret" not in str(found.catalogue.listing())
    with pytest.raises(UsageError, match="links out"):
        found.expand("/leak", tmp_path)


@pytest.mark.parametrize(
    ("own", "model", "chosen"),
    [
        ("anthropic/a", "claude-b", Binding("anthropic/claude-b", "https://gate.test")),
        ("anthropic/a", "openai/b", Binding("openai/b")),
        ("openai/a", "haiku", None),
    ],
)
def test_a_commands_model_keeps_the_endpoint_only_of_its_own_vendor(tmp_path, own, model, chosen):
    files = {"user/.claude/commands/m.md": f"---\nmodel: {model}\n---\nGo"}
    found = expander(tmp_path, files, binding=Binding(own, "https://gate.test"))
    assert found.expand("/m", tmp_path).binding == chosen
    assert bool(found.warnings) == (chosen is None)


@pytest.mark.parametrize(
    ("words", "verdict"),
    [
        ("/reveiw /Review /reviews /hlep /modle /compcat /biuld /web:biuld", "refused"),
        ("/users /posts /health /api /v2 /r /login /quit", "warned"),
        ("/clear /cost /mode /accept-edits /retry /effort", "warned"),
        ("/review /build /help /etc/hosts /tmp users", "silent"),
    ],
)
def test_a_script_is_refused_only_a_near_miss_of_a_command(words, verdict, tmp_path):
    write(tmp_path / ".claude/commands", {"review.md": "Review.", "web/build.md": "Build."})
    run = Settings(str(tmp_path)), Home(tmp_path, tmp_path, ""), {}
    for word in words.split():
        try:
            found = "warned" if vet_scripted(f"{word} is broken", *run) else "silent"
        except Refused:
            found = "refused"
        assert (word, found) == (word, verdict)
