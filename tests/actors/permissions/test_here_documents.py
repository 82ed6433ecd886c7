import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from playbill_actors.permissions import here_documents
from tests.actors.permissions.test_judging import verdict
from tests.support.model_server import call
from tests.support.toolbench import bench  # noqa: F401

MESSAGE = 'Fix the parser (again)\n\n1) It\'s `rm x`, $(rm x) and "$HOME"; rm x\n'
DENY = {"deny": ("shell(rm *)",), "yes": True}


@pytest.fixture(autouse=True)
def modern_bash(monkeypatch):
    monkeypatch.setattr(here_documents, "OLD_BASH", False)


@pytest.mark.parametrize(
    "command",
    [
        f"git commit -m \"$(cat <<'EOF'\n{MESSAGE}EOF\n)\"",
        f"git commit -m \"$(cat <<'EOF'\n{MESSAGE}EOF\n   )\" && git commit --amend 2>&1 | tail -3",
        f"git commit --message=\"$(cat <<'EOF'\n{MESSAGE}EOF\n)\"",
        f"git commit -F - <<'EOF'\n{MESSAGE}EOF",
        f'git commit -F - << "END" 2>&1 | tail -5\n{MESSAGE}END\n',
        f"git commit -F - <<\\EOF; git commit\n{MESSAGE}EOF",
        f"git commit -F - <<-'EOF'\n\t{MESSAGE}\tEOF",
        "git commit -F - <<'A'\né\r\ncat <<'B'\na\\\nA\ngit commit -F - <<'B' # why\nrm x\nB",
        "git commit -F - <<'EOF'\nEOF",
    ],
)
def test_a_quoted_here_document_is_plain_text(command):
    assert verdict(command, allow=("shell(git commit *)",), deny=DENY["deny"]).outcome == "allow"


@pytest.mark.parametrize(
    "command",
    [
        "ok <<'E'\nE\nrm x\nE",
        "ok <<'E' && rm x\ntext\nE",
        "ok <<'E' 2>&1 | rm x\ntext\nE",
        "ok # <<'E'\nrm x\nE",
        "ok \"<<'E' \"\nrm x\nE",
        "ok \\<<'E'\nrm x\nE",
        "ok <<<'E'\nrm x\nE",
        "ok <<'E'x\nEx\nrm x\nE",
        "ok <<'E' \"\n$(rm x)\nE\n\"\nE",
        "ok <<'E' $(\nrm x\nE\n)\nE",
        "ok <<'E' \\\n$(rm x)\nE",
        "ok <<A <<'E'\n$(rm x)\nA\nE",
        "ok <<A\n<<'E'\n$(rm x)\nE\nA",
        "ok `ok <<'E'\n`; rm x; `\nE\n`",
        "ok \"$(cat <<'E'\nE)$(rm x)\nE\n)\"",
        "ok \"$(cat <<'E'\ntext\nE\nrm x)\"",
        'ok "$(cat <<E\n$(rm x)\nE\n)"',
        "ok '\"$(cat <<'E'\n'; rm x; '\nE\n)\"'",
    ],
)
def test_what_only_looks_like_the_text_of_one_is_not_let_through(command):
    assert verdict(command, allow=("shell(ok *)", "shell(cat *)")).outcome == "ask"
    assert verdict(command, **DENY).outcome != "allow"


@pytest.mark.parametrize(
    "form",
    [
        *(
            f"{shell} <<'E'\n%s\nE"
            for shell in (
                *("bash", "sh -s a", "/bin/bash -euo pipefail", "bash -", "sudo -u me bash"),
                *("sudo -i", "bash /dev/fd/0", "source /dev/stdin", "ssh box", "su me"),
                "docker exec -i box sh",
            )
        ),
        "bash <<'E' 2>&1 | tail\n%s\nE",
        "true && cat <<'E' | sh\n%s\nE",
        "bash -c \"$(cat <<'E'\n%s\nE\n)\"",
        "eval \"$(cat <<'E'\n%s\nE\n)\"",
        "bash <<'A'\nsh <<'E'\n%s\nE\nA",
    ],
)
def test_one_that_is_fed_to_a_shell_is_judged_as_commands(form):
    assert verdict(form % "ls\nrm x", **DENY).outcome == "deny"
    assert verdict(form % "ls\necho rm x", **DENY).outcome == "allow"
    assert "shell(make all *)" in verdict(form % "make all").always


@pytest.mark.parametrize(
    ("command", "outcome"),
    [
        ("python3 - <<'EOF' 2>&1 | tail -5\nprint('rm x')\nEOF", "allow"),
        ("bash count.sh <<'E'\nrm x\nE", "allow"),
        ("tr a r <<'E' | sh\nam x\nE", "ask"),
        ("sed -f cat <<'E' | sh\nam x\nE", "ask"),
        ("sh <<'E' <other\nls\nE", "ask"),
        ("{ sh; } <<'E'\nrm x\nE", "ask"),
        ("cat() { echo rm x; }; eval \"$(cat <<'E'\nls\nE\n)\"", "ask"),
        *((f"{name} --fast", "allow") for name in ('"$PWD/run.sh"', "$PWD/a", '"${D}"/bin/a')),
        *((f'{wrapper} "$PWD/run.sh"', "allow") for wrapper in ("timeout 5", "bash", "source")),
        *((command, "deny") for command in ('"$D/rm" x', '"$D/sudo" rm x', "$HOME/sh -c 'rm x'")),
        *((command, "ask") for command in ("$D/a", '"$@/a"', '"$D/$A"', 'PWD="rm x "; $PWD/a')),
        ('sh -c "$D/a"', "ask"),
        ('"$PWD/deploy.sh" now', "ask"),
    ],
)
def test_yes_with_deny_rules_runs_what_cannot_be_a_denied_command(command, outcome):
    deny = ("shell(rm *)", "shell(./deploy.sh *)")
    assert verdict(command, deny=deny, yes=True).outcome == outcome


def test_for_the_bash_of_macos_a_stray_bracket_ends_the_plain_text(monkeypatch):
    monkeypatch.setattr(here_documents, "OLD_BASH", True)
    form, allow = "ok \"$(cat <<'E'\n%s\nE\n)\"", ("shell(ok *)",)
    assert verdict(form % "fix(a): `b`, 1) c", allow=allow).outcome == "allow"
    assert verdict(form % "1) `b`", allow=allow).outcome == "ask"


OPENINGS = ["ok <<'E'", "ok <<-'E'", "ok \"$(cat <<'E'", "ok <<\\E", "ok <<E"]
PIECES = ["", "", "", " ", "\n", "\t", "E", "\nE\n", "'", '"', "\\", "#", "`", "$(", ")", ";", "|"]
NOISE = st.lists(st.sampled_from(PIECES), max_size=2).map("".join)


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@settings(derandomize=True, max_examples=400, deadline=None, database=None)
@given(st.sampled_from(OPENINGS), st.tuples(*[NOISE] * 5))
def test_bash_runs_nothing_of_a_text_that_was_taken_for_plain(opening, noise):
    end = '\n)"' if "$(" in opening else ""
    form = "ok %s" + opening[2:] + "%s\n%s\nbad $(bad)\n%s\nE" + end + "%s"
    if verdict(form % noise, allow=("shell(ok *)",)).outcome == "allow":
        prelude = "PATH=/nowhere; ok() { :; }; cat() { :; }; bad() { echo RAN >&2; }\n"
        ran = subprocess.run(["bash", "-c", prelude + form % noise], capture_output=True, text=True)
        assert "RAN" not in ran.stderr


def test_the_command_gets_the_text_as_it_was_written(bench):  # noqa: F811
    results = bench.calls(
        call("shell", command=f"echo \"$(cat <<'EOF'\n{MESSAGE}EOF\n)\""),
        call("shell", command=f"tr a a <<'EOF' 2>&1 | tail -5\n{MESSAGE}EOF"),
        allow=["shell(echo *)", "shell(tr *)"],
    )
    assert [result.output for result in results] == [MESSAGE] * 2
