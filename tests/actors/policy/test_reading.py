"""Policy files, good and bad, and what their rules cover."""

import os
import re
import tomllib
from pathlib import Path

import pytest

from playbill import UsageError
from playbill_actors.policy.applying import under_policy
from playbill_actors.policy.commands import command_refusal
from playbill_actors.policy.reading import read_policy
from playbill_actors.policy.refusals import backend_refusal
from playbill_actors.programs import builtin
from playbill_events.settings import Budget, Hook, Policy, Settings

WHOLE = """\
deny = ["shell(curl *)"]
sandbox = true
models = ["anthropic/*"]
max_calls = 5
max_tokens = 1000
max_cost = 2
timeout = 60.5

[[hook]]
on = "before_tool"
run = "guard"
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_is_read_however_it_was_saved(tmp_path, encoding):
    (path := tmp_path / "p.toml").write_bytes(WHOLE.replace("\n", "\r\n").encode(encoding))
    hook = Hook("before_tool", "guard", source=str(path), owner="policy")
    assert read_policy(path) == Policy(
        str(path), ("shell(curl *)",), True, ("anthropic/*",), Budget(5, 1000, 2.0, 60.5), (hook,)
    )


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("deny = [", "is not valid TOML"),
        ("denny = []", 'unknown key "denny". Did you mean "deny"?'),
        ('allow = ["shell"]', 'unknown key "allow"'),
        ('deny = "shell"', '"deny" must be a list'),
        ('deny = ["shell", "shel(rm *)"]', 'deny 2 is wrong. The rule "shel(rm *)" names no tool'),
        ('deny = ["read_files"]', "names no tool"),
        ('deny = ["Bash"]', "names no tool"),
        ('sandbox = "yes"', '"sandbox" must be true or false'),
        ('models = "openai/*"', '"models" must be a list'),
        ('models = ["gpt-5"]', "model 1 must be BACKEND/NAME"),
        ("max_calls = 0", '"max_calls" must be more than 0'),
        ("max_calls = 1.5", '"max_calls" must be a whole number'),
        ("max_tokens = true", '"max_tokens" must be a whole number'),
        ("max_cost = nan", '"max_cost" must be more than 0'),
        ("timeout = inf", '"timeout" must be more than 0'),
        ('[[hook]]\non = "before"\nrun = "x"', 'hook 1: "on" cannot be "before"'),
        ('[hook]\non = "message"', '"hook" must be tables'),
        ("#" * 300_000, "is larger than the limit"),
    ],
    ids=lambda text: text[:20],
)
def test_a_wrong_file_is_refused_with_its_name_and_the_key(tmp_path, text, said):
    (path := tmp_path / "p.toml").write_text(text)
    with pytest.raises(UsageError) as refused:
        read_policy(path)
    assert str(refused.value).startswith(str(path))
    assert said in str(refused.value)


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (lambda path: None, "No such file"),
        (Path.mkdir, "is a folder"),
        (os.mkfifo, "is not a regular file"),
        (lambda path: path.symlink_to("nowhere"), "a link that leads nowhere"),
        (lambda path: path.symlink_to(path), "Too many levels"),
        (lambda path: path.write_bytes(b"\xff\x00\xfe"), "is not UTF-8"),
    ],
)
def test_a_policy_that_cannot_be_read_is_never_taken_for_none(tmp_path, make, said):
    make(path := tmp_path / "p.toml")
    with pytest.raises(UsageError, match=f"{path}.*{said}.*PLAYBILL_POLICY names"):
        under_policy(Settings(str(tmp_path)), {"PLAYBILL_POLICY": str(path)})


@pytest.mark.parametrize(
    ("rule", "folder", "command", "said"),
    [
        ("shell(rm *)", "", "make test && ls | wc", ""),
        ("shell(rm *)", "", "true; sudo /bin/r''m x", "the deny rule shell(rm *)"),
        ("shell(rm *)", "", "sh -c 'rm x'", "the deny rule shell(rm *)"),
        ("shell(rm *)", "", "$CMD x", "it cannot be checked against"),
        ("shell(rm *)", "", "cat x | sh", "it cannot be checked against"),
        ("shell", "", "# nothing", "the deny rule shell"),
        ("edit_file(a/b/**)", "", "echo > a/b/c", "the deny rule edit_file(a/b/**)"),
        ("edit_file(a/b/**)", "", "echo > a/c; cat < a/b/c", ""),
        ("edit_file(a/b/**)", "a", "echo > b/c", "the deny rule edit_file(a/b/**)"),
        ("edit_file(a/b/**)", "a/b", "echo > c", "the deny rule edit_file(a/b/**)"),
        ("edit_file(a/b/**)", "d", "echo > ../a/b/c", "the deny rule edit_file(a/b/**)"),
        ("edit_file(a/b/**)", "d", "echo > c", ""),
        ("edit_file(a/b/**)", "..", "echo > repo/a/b/c", "the deny rule edit_file(a/b/**)"),
        ("read_file(a)", "a/b", "cat < c", "the deny rule read_file(a)"),
        ("read_file(a)", "", "cat < link/c", "the deny rule read_file(a)"),
        ("read_file(~/x)", "", "cat < ~/x", "the deny rule read_file(~/x)"),
        ("web_fetch", "..", "echo > p.toml", "may not be changed by a run"),
    ],
)
def test_a_rule_holds_for_a_command_wherever_the_run_starts(tmp_path, rule, folder, command, said):
    for name in ("repo/.git", "repo/a/b", "repo/d"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "repo/.git/HEAD").touch()
    (tmp_path / "repo/link").symlink_to("a")
    (path := tmp_path / "p.toml").write_text(f"deny = [{rule!r}]")
    here = (tmp_path / "repo" / folder).resolve()
    policies = under_policy(Settings(str(here)), {"PLAYBILL_POLICY": str(path)}).policies
    refusal = command_refusal(policies, command, here, here, os.environ["HOME"])
    assert (said in refusal and str(path) in refusal) if said else not refusal


@pytest.mark.parametrize(
    ("policy", "model", "said"),
    [
        (Policy("P", models=("openai/gpt-*",)), "openai/gpt-5", ""),
        (Policy("P", models=("openai/*",)), "openai-responses/gpt-5", "It allows only openai/*"),
        (Policy("P", models=()), "ollama/x", "It allows none"),
        (Policy("P", models=("cli/claude/*",)), "cli/claude", "does not allow"),
        (Policy("P", deny=("shell(rm *)",)), "cli/gemini", ""),
        (Policy("P", sandbox=True), "cli/claude", "requires the sandbox"),
        (Policy("P", budget=Budget(cost=1)), "cli/codex/x", ""),
        (Policy("P", budget=Budget(cost=1)), "cli/gemini", "only when its turn is over"),
        (Policy("P", budget=Budget(tokens=1)), "cli/opencode/a/b", "only when its turn is over"),
    ],
)
def test_a_model_must_be_listed_and_a_cli_must_be_one_that_can_be_held(policy, model, said):
    refusal = backend_refusal([Policy("lax"), policy], model)
    assert (said in refusal and "The policy P " in refusal) if said else not refusal


def test_the_built_in_programs_write_their_commands_plainly_enough_for_a_policy(tmp_path):
    def commands(table):
        yield from (table[key] for key in ("run", "until") if key in table)
        for steps in (value for value in table.values() if isinstance(value, list)):
            yield from (text for step in steps if type(step) is dict for text in commands(step))

    files = Path(builtin.__file__).parent.glob("*.toml")
    found = [text for file in files for text in commands(tomllib.loads(file.read_text()))]
    policy = Policy("P", ("shell(git push *)", "shell(curl *)", "shell(rm *)", "edit_file(.env)"))
    assert len(found) >= 15
    for text in found:
        command = re.sub(r"\{%.*?%\}", "", re.sub(r"\{\{.*?\}\}", "x", text))
        assert not command_refusal([policy], command, tmp_path, tmp_path, ""), command
