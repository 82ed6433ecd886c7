import shlex
import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from playbill.testing import tool_call
from playbill_actors.config.rule_check import check_rule
from playbill_actors.permissions.judging import judge
from playbill_actors.permissions.shell_syntax import parse_script
from playbill_events.behaviour import BEHAVIOUR
from playbill_events.errors import UsageError
from playbill_events.settings import Rules
from playbill_events.tools import Access


def verdict(command, **rules):
    script = parse_script(command)
    accesses = [Access("run", part, doubt=script.doubt) for part in script.commands or [command]]
    return judge("shell", accesses, Rules(**rules), BEHAVIOUR)


@pytest.mark.parametrize(
    "command",
    [
        "git log",
        "git  'log' --oneline 2>&1",
        "git log >/dev/null 2>/dev/null",
        "git log -1 && git log -2 | git log",
        "git log --grep '$(x); rm y' # rm z",
        "git log \\\n  --stat $BRANCH",
    ],
)
def test_a_pattern_allows_the_command_that_it_names(command):
    assert verdict(command, allow=("shell(git log *)",)).outcome == "allow"


@pytest.mark.parametrize(
    "command",
    [
        *(f"git log{joint}rm x" for joint in (";", "&&", "||", "|", "&", "\n", " |& ")),
        "git log $(git log)",
        "git log `rm x`",
        'git log "${A:-`rm x`}"',
        "git log <(rm x)",
        "git log > out",
        "git log 2>> out",
        "git log >& out",
        "git log < in",
        "git log <<E\n`rm x`\nE",
        "git logs",
        "./git log",
        "GIT_PAGER=x git log",
        "PATH=.; git log",
        "export PATH=.; git log",
        "for PATH in .; do git log; done",
        "git() { rm x; }; git log",
        "git log; (rm x)",
        "git log 'unclosed",
        "git log\r; rm x",
        "git log \\\r\nrm x",
        "git log a#; rm x",
        'git log""\\{',
        "git\\ log",
        "git log \\ #; rm x",
    ],
)
def test_a_pattern_does_not_vouch_for_what_is_added_to_its_command(command):
    assert verdict(command, allow=("shell(git log *)",)).outcome == "ask"


@pytest.mark.parametrize(
    "command",
    [
        *("rm x", "rm", '"r"m x', "r\\m x", "$'\\x72m' x", "/bin/rm x", "A=1 rm x", "r\\\nm x"),
        *("sudo -u me rm x", "env A=1 nice -n 3 rm x", "ls | xargs rm", "time rm x", "! rm x"),
        *("find . -exec rm {} +", "sh -c 'rm x'", "bash -ec \"sh -c 'rm x'\"", "eval 'rm x'"),
        *("echo $(rm x)", "if true; then rm x; fi", ">/dev/null rm x", "trap 'rm x' EXIT"),
        *("timeout 5 sh -c 'ls; rm x'", "env -S 'rm x'", "cat <<E\n$(rm x)\nE"),
        *("git -C app push", "git >/dev/null push", "true && git 2>&1 push origin"),
    ],
)
def test_a_deny_sees_through_quoting_and_wrappers_and_beats_every_grant(command):
    rules = {"deny": ("shell(rm *)", "shell(git push *)"), "allow": ("shell",), "yes": True}
    assert verdict(command, **rules).outcome == "deny"


@pytest.mark.parametrize(
    "command",
    [
        "a <<E 2>&1 | rm x\nE",
        "$A x",
        "$(echo rm) x",
        "echo rm x | sh",
        "/bin/r? x",
        'sh -c "$A"',
        "sudo $A",
        "git $VERB",
    ],
)
def test_yes_does_not_grant_a_command_that_could_hide_a_denied_one(command):
    assert verdict(command, deny=("shell(rm *)", "shell(git push *)"), yes=True).outcome == "ask"
    assert verdict(command, yes=True).outcome == "allow"


@pytest.mark.parametrize(
    "command",
    [
        *("echo rm x", "rmdir x", "echo $HOME > out", "bash build.sh", "[ -f x ] && ls *.py"),
        "cat > a.md <<'E'\nrun `rm x`\nE",
        'git commit -m "Do not push"',
        "cat > a.py <<E\nprint('$HOME')\nE\npython a.py",
        "python - <<'E' | tail -5\nprint(1)\nE",
        "find . -name '*.py' -exec wc -l {} \\; | sort -n",
        'for f in *.py; do echo "$f: ${f%.py}"; done',
        'cd my\\ dir && A="b c" make -j$(nproc) # build',
        "sed -i 's/a/b/' x\n\n# next\ngit diff HEAD~1 -- src/{a,b}.py\n",
        "ls \\\n  -l |\n  awk '{print $1}'",
    ],
)
def test_a_deny_leaves_other_commands_alone(command):
    assert verdict(command, deny=("shell(rm *)", "shell(git push *)"), yes=True).outcome == "allow"


@pytest.mark.parametrize(
    ("command", "outcome"),
    [
        ("cd app && rm -r build", "allow"),
        ("ls; cd 'app' && rm -r build 2>&1 | ls", "allow"),
        ("rm -r build", "ask"),
        ("cd app", "ask"),
        ("rm -r build && cd app", "ask"),
        ("cd app && cd .. && rm -r build", "ask"),
        ("cd app && rm -r build && rm -r src", "ask"),
    ],
)
def test_a_pattern_of_several_commands_allows_them_only_together(command, outcome):
    rules = ("shell(cd app && rm *)", "shell(ls)", "shell(cd ..)")
    assert verdict(command, allow=rules).outcome == outcome


def test_a_lone_star_among_commands_is_refused_and_from_a_template_grants_nothing(cli):
    model = cli.script([tool_call("shell", command="true; touch x"), "Done."])
    cli.write("p.toml", 'step = [{ agent = "Go.", allow = ["shell(true | *)"] }]')
    cli.write(".playbill/settings.toml", 'allow = ["shell(true && *)"]')
    for options in (["--allow", "shell(git | *)", "-C", cli.root], ["--trust"]):
        refusal = cli("run", "-m", "Go.", "--model", model, *options, code=2).stderr
        assert "would allow any command" in refusal
    assert "would allow any command" in cli("check", "p.toml", code=2).stderr
    cli.write(".playbill/settings.toml", 'deny = ["shell(curl * | *)"]')
    cli.write("p.toml", """step = [{ agent = "Go.", allow = ["shell({{ 'true;' }} *)"] }]""")
    cli("run", "p.toml", "--model", model)
    assert cli.events(type="tool.refused") and not (cli.workspace / "x").exists()


@pytest.mark.parametrize(
    ("rule", "value", "tool", "arguments"),
    [
        ("shell({{ inputs.x }} *)", "touch", "shell", {"command": "touch made"}),
        ("shell({{ inputs.x }} {{ inputs.x }}*)", "touch", "shell", {"command": "touch touch"}),
        ("edit_file(./{{ inputs.x | literal }})", "made", "write_file", {"path": "made"}),
        ("edit_file({{ inputs.x }}/**)", "{}", "write_file", {"path": "{}/made"}),
    ],
)
def test_an_empty_value_never_widens_a_rule(cli, rule, value, tool, arguments):
    outside = cli.root.resolve() / "outside"
    arguments = {name: text.format(outside) for name, text in arguments.items()}
    arguments |= {"content": "x"} if tool == "write_file" else {}
    model = cli.script([tool_call(tool, **arguments), "Done."])
    cli.write("p.toml", f'inputs.x.default = ""\nstep = [{{ agent = "Go.", allow = ["{rule}"] }}]')
    cli("run", "p.toml", "--model", model)
    assert cli.events(type="tool.refused") and not cli.events(type="tool.started")
    cli("run", "p.toml", "--model", model, "--set", f"x={value.format(outside)}")
    assert cli.events(type="tool.started") and not cli.events(type="tool.refused")


PIECES = [
    *("ok", "ok", "ok ", "bad", " bad", " ", " ", "\t", ";", "&", "|", "\n", "'", '"', "\\", "#"),
    *("$", "`", "(", ")", "{", "}", "$(", "${", "=", "!", "a", "\\\n", "[", "]", "2>&1", "$'"),
]


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@settings(derandomize=True, max_examples=400, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=7))
def test_bash_runs_nothing_else_in_a_command_that_a_pattern_allows(pieces):
    command = "ok " + "".join(pieces) + " bad"
    if verdict(command, allow=("shell(ok *)",)).outcome == "allow":
        prelude = "PATH=/nowhere; ok() { :; }; command_not_found_handle() { echo RAN >&2; }\n"
        ran = subprocess.run(["bash", "-c", prelude + command], capture_output=True, text=True)
        assert "RAN" not in ran.stderr


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.text("ab *?[]'\"\\$;|&(){}=é", max_size=5), max_size=3))
def test_the_rule_offered_with_a_request_grants_that_request(words):
    command = shlex.join(["tool", *words])
    always = verdict(command).always
    for rule in always:
        check_rule(rule, allowing=True)
    assert not always or verdict(command, allow=always).outcome == "allow"
    assert verdict("other", allow=always).outcome == "ask"
    assert verdict(f"{command} more", allow=always).outcome == "ask"


@pytest.mark.parametrize(
    ("rule", "path", "allows", "denies"),
    [
        ("edit_file(src/**)", "src/a/b.py", True, True),
        ("write_file(src)", "src/a.py", True, True),
        ("edit_file(./src/)", "src/a.py", True, True),
        ("edit_file(src/**)", "lib/src/a.py", False, False),
        ("edit_file(src/*.py)", "src/a/b.py", False, False),
        ("edit_file(*.{md,txt})", "docs/a.md", True, True),
        ("edit_file(a.py)", "lib/a.py", False, True),
        ("edit_file(src/**)", "SRC/a.py", False, True),
        ("edit_file(app/[id].tsx)", "app/[id].tsx", True, True),
        ("edit_file(**)", "/etc/motd", False, True),
        ("edit_file(/etc/**)", "/etc/motd", True, True),
        ("read_file(src/**)", "src/a.py", False, False),
        ("shell(src/*)", "src/a.py", False, False),
    ],
)
def test_path_patterns_cover_both_tools_that_write(rule, path, allows, denies):
    access = [Access("write", path, path.startswith("/"))]
    for tool in ("write_file", "edit_file"):
        assert (judge(tool, access, Rules(allow=(rule,)), BEHAVIOUR).outcome == "allow") == allows
        assert (
            judge(tool, access, Rules(deny=(rule,), yes=True), BEHAVIOUR).outcome == "deny"
        ) == denies


def test_read_only_mode_beats_rules_and_yes_but_lets_reads_through():
    rules = Rules(allow=("*",), yes=True, read_only=True)
    for tool, kind in (("edit_file", "write"), ("shell", "run"), ("mcp__a__b", "use")):
        assert judge(tool, [Access(kind, "x")], rules, BEHAVIOUR).by == "read-only"
    assert judge("read_file", [Access("read", "x")], rules, BEHAVIOUR).outcome == "free"


def test_a_bare_deny_stops_a_tool_that_needs_no_permission():
    assert judge("spawn_agent", [], Rules(deny=("spawn_agent",)), BEHAVIOUR).outcome == "deny"


def test_a_server_rule_covers_that_servers_tools_only():
    rules = Rules(allow=("mcp__git",))
    assert judge("mcp__git__log", [Access("use")], rules, BEHAVIOUR).outcome == "allow"
    assert judge("mcp__github__log", [Access("use")], rules, BEHAVIOUR).outcome == "ask"


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("shel(ls)", 'Did you mean "shell"'),
        ("shell(ls", "not valid"),
        ("shell()", "not valid"),
        ("", "not valid"),
        ("ask(x)", "cannot take a pattern"),
    ],
)
def test_a_rule_that_could_never_match_is_refused(rule, message):
    with pytest.raises(UsageError, match=message):
        check_rule(rule)


@pytest.mark.parametrize(
    ("access", "rule"),
    [
        (Access("run", "python3 -m pytest -k a"), "shell(python3 -m pytest *)"),
        (Access("run", "uv run pytest tests"), "shell(uv run pytest *)"),
        (Access("run", ".venv/bin/mypy src"), "shell(.venv/bin/mypy *)"),
        (Access("run", "python -m pytestx a"), "shell(python -m pytestx a)"),
        (Access("write", "src/shop/cart.py"), "edit_file(src/shop/**)"),
        (Access("write", "app/[id]/page.tsx"), "edit_file(app/[id]/**)"),
        (Access("write", "setup.py"), "edit_file(setup.py)"),
        (Access("write", ".github/workflows/ci.yml"), "edit_file(.github/workflows/ci.yml)"),
        (Access("write", "/etc/motd", outside=True), "edit_file(/etc/motd)"),
    ],
)
def test_always_is_wider_than_the_call_only_for_test_runners_and_source_folders(access, rule):
    tool = "shell" if access.kind == "run" else "edit_file"
    assert judge(tool, [access], Rules(), BEHAVIOUR).always == (rule,)
    assert judge(tool, [access], Rules(allow=(rule,)), BEHAVIOUR).outcome == "allow"
