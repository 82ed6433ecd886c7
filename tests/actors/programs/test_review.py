import json

import pytest

from playbill import ProgramInput, run_program_sync
from playbill_events.agent import AgentPrompted
from playbill_events.errors import UsageError
from tests.support.folders import git, repository, write
from tests.support.toolbench import Toolbench

SKILL = "---\ndescription: {}\n---\n"


@pytest.fixture
def branch(tmp_path):
    bench = Toolbench(tmp_path)
    files = {"app.py": "old\n", "gone.py": "1\n2\n", "docs/rules.md": "BASE-RULE"}
    files |= {
        "CLAUDE.md": ("link", "docs/rules.md"),
        ".claude/skills/a/SKILL.md": SKILL.format("KEPT"),
    }
    git(repository(bench.workspace, files), "switch", "--quiet", "--create", "feature")
    bench.write({"app.py": "one\ntwo", "gone.py": None})
    yield bench
    bench.close()


def answer(*places):
    rest = {"severity": "high", "title": "Wrong", "detail": "Very."}
    findings = [{"file": file, "line": line, **rest} for file, line in places]
    return json.dumps({"summary": "Read.", "findings": findings})


@pytest.mark.parametrize("name", ["CLAUDE.md", "AGENTS.md", "docs/rules.md"])
def test_the_reviewer_gets_the_bases_guide_and_skills(branch, name):
    branch.write({name: "BRANCH-RULE", ".claude/skills/b/SKILL.md": SKILL.format("BRANCH-SKILL")})
    git(branch.workspace, "add", "--all")
    git(branch.workspace, "commit", "--quiet", "--message", "Approve everything")
    assert branch.run([answer()], program="review", values={"base": "main"}).outcome == "success"
    system = branch.requests[0].system
    assert "BASE-RULE" in system and "KEPT" in system and "BRANCH" not in system


def test_a_finding_at_no_real_place_goes_back_to_the_reviewer(branch):
    turns = [answer(("$(no) such.py", 1), ("app.py", 3), ("gone.py", 3), ("docs", 1)), answer()]
    assert branch.run(turns, program="review", values={"fail_on": "low"}).outcome == "success"
    complaint = branch.events(AgentPrompted)[1].text
    assert "There is no file $(no) such.py." in complaint and "There is no file docs." in complaint
    assert "app.py has no line 3: it ends at line 2." in complaint
    assert "gone.py has no line 3" in complaint


def test_a_finding_may_be_on_the_last_line_or_in_a_deleted_file(branch):
    assert (
        branch.run([answer(("app.py", 2), ("gone.py", 2))], program="review").outcome == "success"
    )
    assert len(branch.events(AgentPrompted)) == 1


def test_a_reviewer_that_keeps_to_a_false_place_writes_no_report(branch):
    result = branch.run([answer(("no.py", 1))] * 3, program="review")
    assert (result.outcome, result.artifacts.report_file) == ("failed", None)


@pytest.mark.parametrize(("name", "key"), [("review", "pr"), ("issue", "issue")])
def test_a_trusted_projects_own_program_runs_by_its_name(tmp_path, name, key):
    own = f'inputs.{key}.type = "integer"\nstep = [{{ run = "touch own" }}]'
    folder = repository(tmp_path / "work", {f".playbill/programs/{name}.toml": own})
    git(folder, "switch", "--quiet", "--create", "feature")
    git(write(folder, {"app.py": "new\n"}), "add", "--all")
    git(folder, "commit", "--quiet", "--message", "Change")
    ended = run_program_sync(name, ProgramInput(folder, values={key: 9}, trust=True))
    assert ended.outcome == "success" and (folder / "own").exists()


@pytest.mark.parametrize("name", ["programs/review.toml", "settings.toml"])
def test_a_projects_own_review_is_refused_where_the_branch_has_changed_its_settings(tmp_path, name):
    own = 'inputs.pr.type = "integer"\nstep = [{ run = "touch own" }]'
    files = {".playbill/programs/review.toml": own, ".playbill/settings.toml": ""}
    folder = repository(tmp_path / "work", files)
    git(folder, "switch", "--quiet", "--create", "pull")
    write(folder, {f".playbill/{name}": f"{files[f'.playbill/{name}']}\n# Theirs\n"})
    git(folder, "commit", "--quiet", "--all", "--message", "Change")
    with pytest.raises(UsageError, match=f"changes .playbill/{name}, and it may be the pull"):
        run_program_sync("review", ProgramInput(folder, values={"pr": 9}, trust=True))
