import json
import re
import shutil
import subprocess
import sys
from importlib.resources import files

import pytest

from playbill import UsageError
from playbill.testing import tool_call
from tests.support.folders import git, repository, snapshot
from tests.support.programs import data_of

DEMO = files("playbill_hosts.cli") / "demo_sample"
FINDING = {
    "severity": "high",
    "file": "my app.py",
    "line": 1,
    "title": 'Divides by "zero" <script>',
    "detail": "For `x = 0`.\nSee ![this](x).",
    "fix": "Give {0}.",
}


def put(path, content):
    return tool_call("write_file", path=path, content=content)


def test_fix_tests_detects_the_command_and_goes_by_its_exit_code(bench):
    shutil.copytree(DEMO / "project", bench.workspace, dirs_exist_ok=True)
    bench.script(json.loads((DEMO / "script.json").read_text())["turns"])
    take = bench.run("fix-tests")
    assert [done["exit_code"] for done in data_of(take, "command.finished")] == [0, 1, 1, 0]
    assert (take.outcome, take.result.snapshot.changed_files) == ("success", ("invoice/money.py",))


def test_fix_tests_lets_the_agent_run_the_tests_but_neither_edit_them_nor_run_anything_else(bench):
    bench.write({"tests/run.sh": "exit 1"})
    commands = [tool_call("shell", command=text) for text in ("sh tests/run.sh", "touch x")]
    bench.script([*commands, put("tests/run.sh", "exit 0"), "Fixed!"])
    take = bench.run("fix-tests", values={"test": "sh tests/run.sh", "attempts": "1"})
    assert [made["granted"] for made in data_of(take, "permission.decided")] == [True, False, False]
    assert take.outcome == "failed"


def test_fix_tests_may_be_allowed_to_edit_the_tests(bench):
    bench.write({"tests/run.sh": "exit 1"})
    bench.script([put("tests/run.sh", "exit 0"), "Fixed."])
    take = bench.run("fix-tests", values={"test": "sh tests/run.sh", "protect": ""})
    assert take.outcome == "success"


def test_fix_tests_calls_no_model_when_the_tests_pass(bench):
    take = bench.run("fix-tests", values={"test": "true"})
    assert (take.outcome, take.steps["fix"]) == ("success", "skipped")


def test_fix_tests_with_nothing_to_detect_names_the_flag(bench):
    with pytest.raises(UsageError, match="could not be detected.*--set test="):
        bench.run("fix-tests")


@pytest.mark.parametrize(
    ("program", "values"),
    [
        ("fix-tests", {"test": "no-such-tool -q"}),
        ("implement", {"test": "no-such-tool", "message": "Build."}),
        ("migrate", {"verify": "no-such-tool $FILE", "message": "Go.", "files": "*"}),
    ],
)
def test_a_check_that_is_not_installed_costs_no_model_call(bench, program, values):
    take = bench.run(program, values=values)
    assert (take.outcome, take.result.snapshot.calls) == ("failed", 0)
    assert "is not installed" in take.result.failure.message


def test_task_starts_without_the_template_and_schema_libraries(cli):
    code = (
        "import sys; from playbill import *; "
        f"binding = Binding({cli.script(['Hi.'])!r});"
        "orders = ProgramInput('.', binding=binding, message='{{ 7*7 }}');"
        "assert run_program_sync('task', orders).outputs == {'text': 'Hi.'};"
        "print({'jinja2', 'jsonschema'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", code], cwd=cli.workspace, capture_output=True)
    assert done.stdout == b"set()\n", done.stderr
    assert cli.events(type="agent.prompted")[0]["data"]["text"] == "{{ 7*7 }}"


@pytest.fixture
def branch(bench):
    repository(bench.workspace, {"my app.py": "old\n"})
    git(bench.workspace, "switch", "--quiet", "--create", "feature")
    bench.write({"my app.py": "1 / x\n"})
    git(bench.workspace, "commit", "--quiet", "--all", "--message", "Divide")
    bench.write({"untracked.py": "brand new\n"})
    return bench


@pytest.mark.parametrize(("fail_on", "outcome"), [("critical", "success"), ("medium", "failed")])
def test_review_reports_its_findings_and_fails_at_a_severity(branch, fail_on, outcome):
    before = snapshot(branch.workspace)
    branch.script([put("x", ""), json.dumps({"summary": "One fault.", "findings": [FINDING]})])
    take = branch.run("review", values={"fail_on": fail_on}, yes=True)
    assert (take.outcome, snapshot(branch.workspace)) == (outcome, before)
    assert "+1 / x" in take.prompts["review"][0] and "+brand new" in take.prompts["review"][0]
    report = take.result.artifacts.report_file
    assert '## High: Divides by "zero" \\<script>' in report.read_text()
    assert "For `x = 0`.\nSee !\\[this](x)." in report.read_text()
    [result] = json.loads(report.with_name("review.sarif").read_text())["runs"][0]["results"]
    assert result["level"] == "error" and result["message"]["text"].startswith(FINDING["title"])
    assert result["message"]["text"].endswith("Give {{0}}."), "a lone brace begins a placeholder"
    [ending] = data_of(take, "program.finished")
    assert (ending["outro"] or ending["reason"]).endswith(f"{FINDING['title']} (`my app.py:1`)")
    assert result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "my%20app.py"


def test_review_of_no_change_calls_no_model_and_writes_an_empty_result(bench):
    repository(bench.workspace, {"a": ""})
    take = bench.run("review", values={"base": "main", "sarif": "out.sarif", "fail_on": "low"})
    assert (take.outcome, take.outputs["findings"]) == ("success", [])
    assert json.loads(bench.read("out.sarif"))["runs"][0]["results"] == []


def test_a_review_that_did_not_take_place_writes_no_clean_report(branch):
    branch.script([{"error": "auth"}])
    take = branch.run("review")
    assert (take.outcome, take.result.artifacts.report_file) == ("failed", None)


@pytest.mark.parametrize("base", ["mian", "--output=x"])
def test_review_names_a_wrong_base(branch, base):
    take = branch.run("review", values={"base": base})
    assert f"The base {base} shares no history" in take.failure.message


def test_implement_revises_until_the_reviewer_approves(bench):
    repository(bench.workspace, {"app": "none\n"})

    def verdict(*problems):
        return json.dumps({"approved": not problems, "summary": "Read.", "problems": problems})

    bench.script(
        {
            "round/build": [put("app", "draft\n"), "Built.", put("app", "final\n"), "Revised."],
            "round/review": [verdict("app is a draft"), verdict()],
        }
    )
    take = bench.run("implement", message="Build the app.", values={"reviewer": "anthropic/other"})
    assert (take.outputs["rounds"], bench.read("app")) == (2, "final\n")
    assert "- app is a draft" in take.prompts["round/build"][1]
    assert "+draft" in take.prompts["round/review"][0]


def test_implement_refuses_a_wrong_reviewer_before_it_builds(bench):
    with pytest.raises(UsageError, match="There is no back end"):
        bench.run("implement", message="Build.", values={"reviewer": "antropic/x"})


def test_audit_returns_an_answer_whose_evidence_is_not_in_the_file(bench):
    checklist = "\ufeff# Ours\r\n\r\n- [ ] Debug is\r\n  off.\r\n- There is a licence.\r\n"
    bench.write({"list.md": checklist, "app.py": "DEBUG = True\n"})

    def answer(status, **evidence):
        return json.dumps(
            {"status": status, "reason": "So.", "evidence": [{"note": "n", **evidence}]}
        )

    quotes = [("pass", "DEBUG = False"), ("fail", "DEBUG = True")]
    bench.script(
        {
            "check[0]": [answer(status, file="app.py", quote=quote) for status, quote in quotes],
            "check[1]": [answer("not_applicable")],
        }
    )
    take = bench.run("audit", values={"checklist": "list.md", "strict": "yes"})
    assert "Not found in app.py: DEBUG = False" in take.prompts["check[0]"][1]
    report = take.result.artifacts.report_file.read_text()
    assert "## Fail: Debug is off." in report and "## Not applicable: There is a licence." in report
    assert take.failure.step == "verdict"
    assert take.failure.message == "Items of the checklist fail.\n- Debug is off."


@pytest.mark.parametrize("worktree", [False, True])
def test_migrate_verifies_each_file_and_reports_those_that_fail(bench, worktree):
    names = ["src/[id] a.js", "src/b.js"]
    repository(bench.workspace, dict.fromkeys([*names, "other.js"], "var x\n"))
    wrong = [put("other.js", "let x\n"), "Done."]
    bench.script({"migrate[0]": [put(names[0], "let x\n"), "Done."], "migrate[1]": wrong})
    values = {
        "files": "src/*.js",
        "verify": 'grep let "$FILE"',
        "attempts": 1,
        "worktree": worktree,
    }
    take = bench.run("migrate", message="Use let.", values=values)
    assert (take.failure.step, take.result.snapshot.changed_files) == ("migrate[1]", (names[0],))
    assert "| src/b.js | failed | 1 |" in take.result.artifacts.report_file.read_text()
    bench.script({"migrate[1]": [*wrong, put(names[1], "let x\n"), "Done."]})
    assert "failed" not in bench.resume().result.artifacts.report_file.read_text()


def test_migrate_says_so_when_no_file_matches(bench):
    take = bench.run("migrate", message="x", values={"files": "*.js", "verify": "true"})
    assert "No file matches *.js." in take.failure.message


def test_integrate_asks_for_the_missing_keys_and_the_model_never_sees_them(bench):
    bench.write({"skill/SKILL.md": "Write acme.conf. {{ 7*7 }}", ".env": "ACME_HOST=here\n"})
    store = tool_call("set_env", values={"ACME_KEY": "[REDACTED:ACME_KEY]"})
    bench.script([store, put("acme.conf", ""), "Added acme.conf."])
    values = {"skill": "skill", "keys": "ACME_HOST, ACME_KEY", "verify": "test -e acme.conf"}
    waiting = bench.run("integrate", values=values, answers={"confirm": True})
    assert [q.id for q in waiting.result.snapshot.pending[0].questions] == ["ACME_KEY"]
    take = bench.resume(answers={"ACME_KEY": "hunter2-hunter2"})
    assert take.outcome == "success", take.failure
    assert "ACME_KEY=hunter2-hunter2" in bench.read(".env")
    assert "hunter2" not in json.dumps([event.data for event in take.events])
    assert "Write acme.conf. {{ 7*7 }}" in take.prompts["install"][0]
    assert "- acme.conf" in take.result.artifacts.report_file.read_text()


def test_integrate_changes_nothing_if_it_is_declined(bench):
    bench.write({"SKILL.md": "Do it."})
    take = bench.run("integrate", values={"skill": "SKILL.md"}, answers={"confirm": False})
    assert (take.outcome, take.prompts) == ("aborted", {})


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"scripts": {"test": "jest",}}', "is not valid JSON: .*line 1"),
        ("[]", "must be an object"),
    ],
)
def test_a_broken_package_json_is_named_where_a_test_command_is_wanted(bench, content, cause):
    bench.write({"package.json": content})
    said = rf"package.json {cause}.*\. No test command is taken from it until you mend it\.$"
    with pytest.raises(UsageError, match=rf"--set test=VALUE\. {said}"):
        bench.run("fix-tests")
    take = bench.play('step = [{ run = "echo {{ project.test_command }}" }]')
    assert [bool(re.match(said, each["text"])) for each in data_of(take, "run.noted")] == [True]
