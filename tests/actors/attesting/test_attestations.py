"""An attestation lists a check as passed only if it ran on exactly the attested tree."""

import base64
import json
import shutil
import subprocess

import pytest

from playbill import Binding, ProgramInput, run_program_sync
from playbill_actors.attesting.judging import judge
from playbill_actors.attesting.making import attest
from playbill_actors.attesting.notes import NOTES, attach_note
from playbill_events.evidence import StoredHistory
from tests.support.cli import Cli, tool
from tests.support.folders import git, write
from tests.support.landing import Project, killing_git, shell

pytestmark = pytest.mark.slow


@pytest.fixture
def project(clean_environment, tmp_path):
    return Project(tmp_path / "work")


def attested(project, name):
    with project.runs([name]) as (store, [info]):
        return attest(StoredHistory(store, info), project.home, project.folder)


def noted(project, name, revision):
    with project.runs([name]) as (store, [info]):
        commit = project.git("rev-parse", revision)
        return attach_note(store, info, project.home, project.folder, commit)


def judged(project, revision="HEAD"):
    return judge(project.folder, revision, None, (), None)


def said(predicate):
    """Each check's command, with `passed`, `failed` or why it does not count."""
    counted = {c.command: word for word in ("passed", "failed") for c in getattr(predicate, word)}
    return counted | {check.command: check.because for check in predicate.uncounted}


def commit_all(project):
    project.git("add", "--all")
    project.git("commit", "--quiet", "--allow-empty", "--message", "All")
    return project.git("rev-parse", "HEAD^{tree}")


def program(project, text, name="r", **options):
    write(project.folder.parent, {f"{name}.toml": text})
    given = ProgramInput(project.folder, run_id=name, yes=True, **options)
    return run_program_sync(str(project.folder.with_name(f"{name}.toml")), given)


def test_a_reviewer_verifies_a_landed_commit_with_nothing_but_a_clone(cli, project, tmp_path):
    project.run("r", "echo run >> a", until="grep -q run a")
    project.commit({"b": "moved on\n"})
    cli("land", "r")
    key = write(tmp_path, {"signer.pub": cli("key").stdout}) / "signer.pub"
    reviewer = Cli(tmp_path / "reviewer", tmp_path / "reviewer" / "home")
    git(reviewer.workspace, "clone", "--quiet", project.folder, ".")

    assert f"git fetch origin {NOTES}" in reviewer("verify", "--commit", "HEAD", code=1).stdout
    git(reviewer.workspace, "fetch", "--quiet", "origin", f"{NOTES}:{NOTES}")
    told = reviewer("verify", "--commit", "HEAD").stdout
    assert "Passed in a clone of the commit: grep -q run a" in told and "not pinned" in told
    assert "Allowed by --yes: 1 call" in told and not reviewer.home.exists()
    result = json.loads(reviewer("verify", "--commit", "main", "--key", key, "--json").stdout)
    assert result["signer"]["pinned"] and result["tree"] == project.git("rev-parse", "HEAD^{tree}")
    log, [model] = result["predicate"]["log"], result["predicate"]["models"]
    assert cli.events("r")[log["events"] - 1]["hash"] == log["head"] and "script" in model

    write(tmp_path, {"other.pub": reviewer("key").stdout})
    told = reviewer("verify", "--commit", "HEAD", "--key", tmp_path / "other.pub", code=1).stdout
    assert "not a pinned key" in told and "Passed" not in told
    assert "has no commit" in reviewer("verify", "--commit", "--all", code=2).stderr


def test_a_file_verifies_for_its_tree_and_for_no_other(cli, project, tmp_path):
    project.run(
        "r", "echo run >> a && mkdir -p a.d/e && touch a.d/e/f", until="true", worktree=False
    )
    file = tmp_path / "r.intoto.json"
    cli("export", "r", "-o", file)
    assert "its files differ" in cli("verify", file, "--commit", "HEAD", code=1).stdout
    commit_all(project)
    cli("verify", file, "--commit", "HEAD")
    assert "add --commit" in cli("verify", file, code=2).stderr

    envelope = json.loads(file.read_text())
    file.write_text(json.dumps(envelope, indent=2), "utf-16", newline="\r\n")
    assert not judge(project.folder, "HEAD", file, (), None).problem
    for change in ({"b": "c\n"}, {"b": ("executable", "b\n")}, {"b": "b\n", "empty": ""}):
        project.commit(change)
        assert "differ" in judge(project.folder, "HEAD", file, (), None).problem

    forged = base64.b64decode(envelope["payload"]).replace(b'"true"', b'"make test"')
    file.write_text(json.dumps(envelope | {"payload": base64.b64encode(forged).decode()}))
    assert "signature" in judge(project.folder, "HEAD~3", file, (), None).problem
    file.write_text('{"payload": 1}')
    assert "not an attestation" in cli("verify", file, "--commit", "HEAD", code=2).stderr


@pytest.mark.skipif(not shutil.which("cosign"), reason="needs cosign")
def test_cosign_accepts_the_envelope_for_that_tree_alone(cli, project, tmp_path):
    project.run("r", "touch c", until="true")
    file, key = tmp_path / "r.intoto.json", tmp_path / "signer.pub"
    cli("export", "r", "-o", file)
    key.write_text(cli("key").stdout)

    def cosign(revision):
        asked = ["--key", key, "--signature", file, "--type", "urn:playbill:checks:v1"]
        write(tmp_path, {"tree": git(project.folder, "cat-file", "tree", revision)})
        command = ["cosign", "verify-blob-attestation", *asked, "--insecure-ignore-tlog"]
        return subprocess.run(
            [*command, "--offline", tmp_path / "tree"], capture_output=True, text=True
        )

    assert "Verified OK" in (done := cosign("playbill/r^{tree}")).stderr and not done.returncode
    assert "no matching subject" in cosign("main^{tree}").stderr


@pytest.mark.parametrize(
    ("before", "command", "until", "verdict"),
    [
        ({"mine": "x\n", "b": None}, "ln -s a link && chmod +x a", "true", "passed"),
        ({}, "touch c", "touch report.log", "passed"),
        ({}, "printf 'x\\r\\n' > c && echo 'c text' > .gitattributes", "true", "passed"),
        ({}, "touch c", "echo formatted >> a", "files changed while it ran"),
        ({}, "touch c", "touch coverage.xml", "files changed while it ran"),
        ({}, "touch c", "false", "failed"),
    ],
)
def test_the_tree_of_a_checkout_is_what_git_would_commit(project, before, command, until, verdict):
    write(project.folder, before)
    project.run("r", command, "Again.", "Again.", until=until, worktree=False)
    made = attested(project, "r")
    assert (made.tree, said(made.predicate)) == (commit_all(project), {until: verdict})
    assert noted(project, "r", "HEAD") == made


def test_an_ignored_file_that_the_agent_edited_is_no_part_of_the_tree(project):
    turns = [tool("write_file", path="debug.log", content="x"), shell("touch c"), "Done."]
    given = ProgramInput(
        project.folder,
        binding=Binding(project.model("r", turns)),
        message="Go",
        run_id="r",
        yes=True,
        until="true",
    )
    run_program_sync("task", given)
    made = attested(project, "r")
    assert (made.tree, said(made.predicate)) == (commit_all(project), {"true": "passed"})


def test_a_check_before_the_last_change_is_not_listed_as_passed(cli, project):
    steps = '[[step]]\nrun = "touch c"\nuntil = "test -e c"\n[[step]]\nrun = "touch d"\n'
    program(project, steps + '[[step]]\nid = "ship"\ngate = "Ship?"\nrequired = true\n')
    cli("answer", "r", "ship=true", "--by", "ada", "--evidence", "https://example.com/7")
    cli("resume", "r")
    done = cli("export", "r", "-o", "../r.intoto.json")
    assert "files changed after it: test -e c" in done.stderr
    commit_all(project)
    told = cli("verify", "../r.intoto.json", "--commit", "HEAD", code=1).stdout
    assert "no check passed" in told and "Approved by ada [https://example.com/7]" in told


def test_a_persons_edit_is_covered_only_by_a_later_check(project):
    project.run("r", "touch c", "Looked.", until="true")
    assert said(noted(project, "r", "playbill/r").predicate) == {"true": "passed"}
    project.commit({"a": "by hand\n"}, project.worktree("r"))
    made = noted(project, "r", "playbill/r")
    assert said(made.predicate) == {"true": "it ran on files that differ in a"}
    assert "no check passed" in judged(project, "playbill/r").problem

    run_program_sync(None, ProgramInput(resume="r", message="Look", until=":"))
    made = noted(project, "r", "playbill/r")
    assert said(made.predicate) == {"true": "files changed after it", ":": "passed"}
    assert len(project.git("notes", f"--ref={NOTES}", "show", "playbill/r").split("\n")) == 1


@pytest.mark.parametrize(
    ("command", "setup", "because"),
    [
        ("echo machine x > .netrc", None, "it ran with .netrc, whose content the log does not"),
        ("touch c", "echo installed >> b", "it ran on files that differ in b"),
    ],
)
def test_a_file_that_the_commit_lacks_keeps_a_check_from_counting(project, command, setup, because):
    project.run("r", f"touch d && {command}", until="true", setup=setup)
    made = attested(project, "r")
    assert made.tree == project.git("rev-parse", "playbill/r^{tree}")
    assert said(made.predicate)["true"].startswith(because)


@pytest.mark.parametrize("outside", ["true", "echo x >> ../b", "touch ../new"])
def test_a_check_in_a_subfolder_counts_if_all_around_it_was_committed(project, outside):
    project.commit({"web/page": "old\n"})
    folder = project.folder / "web"
    project.run("r", f"echo new > page && {outside}", until="true", worktree=False, folder=folder)
    project.git("commit", "--quiet", "--message", "Page", "web")
    made = attested(project, "r")
    assert made.tree == project.git("rev-parse", "HEAD^{tree}")
    unknown = "the files outside web/ are not known to be committed"
    assert said(made.predicate) == {"true": "passed" if outside == "true" else unknown}


def test_a_landing_counts_no_check_that_saw_or_made_altered_files(project):
    rewrite = "test -e .git/HEAD && echo x >> a; true"
    checks = ("touch litter; rm litter", rewrite, "true")
    steps = "".join(f"[[step]]\nrun = 'touch c'\nuntil = '{check}'\n" for check in checks)
    program(project, steps, worktree=True)
    project.commit({"b": "moved on\n"})
    assert project.land("r")[0].outcome == "landed"
    found = said(judged(project).predicate)
    assert [found[check] for check in checks] == [
        "passed",
        *["a command changed a in the clone"] * 2,
    ]


def test_a_check_in_a_copy_counts_only_once_it_has_run_on_the_merged_files(project):
    project.run("r", "touch c", until="test -e c", best_of=2)
    assert said(attested(project, "r").predicate) == {
        "test -e c": "it ran in a copy of the workspace"
    }
    project.land("r")
    assert said(judged(project).predicate) == {"test -e c": "passed"}


def test_a_later_failure_on_the_same_tree_replaces_a_pass(project, tmp_path):
    project.run("r", "touch c", until=f"test ! -e {tmp_path / 'broken'}")
    (tmp_path / "broken").touch()
    assert project.land("r")[0].obstacle == "check"
    assert [*said(attested(project, "r").predicate).values()] == ["failed"]


@pytest.mark.parametrize(("words", "when"), [("merge", "after"), ("--file=-", "before")])
def test_a_killed_landing_gets_its_note_when_landed_again(cli, project, tmp_path, words, when):
    project.run("r", "touch c", until="test -e c")
    cli("land", "r", env=killing_git(tmp_path, words, when), code=-9)
    project.commit({"b": "moved on\n"})
    assert project.land("r")[0].outcome == "already"
    assert [check.where for check in judged(project, "HEAD~").predicate.passed] == ["clone"]
    assert "no attestation" in judged(project).problem


def test_a_fork_keeps_a_check_only_until_it_changes_a_file(cli, project):
    project.run("r", "touch c", shell("touch d"), "Done.", until="test -e c")
    end = cli.events("r")[-1]["seq"]
    cli("fork", "r", "--at", end, "--run-id", "same")
    cli("fork", "r", "--at", end, "--run-id", "other", "-m", "More", "--until", "true")
    assert said(attested(project, "same").predicate) == {"test -e c": "passed"}
    assert said(attested(project, "other").predicate) == {
        "test -e c": "files changed after it",
        "true": "passed",
    }


def test_our_key_does_not_vouch_for_a_strangers_checks(cli, project, tmp_path):
    project.run("r", "touch c", until="true")
    cli("export", "r", "-o", bundle := tmp_path / "r.zip")
    assert not cli("export", bundle, "--format", "attestation").stderr
    other = Cli(tmp_path, tmp_path / "other")
    other("import", bundle)
    for source in (bundle, "r"):
        told = other("export", source, "--format", "attestation").stderr
        assert "a bundle that another key signed: true" in told
    told = other("export", "r", "--format", "attestation", cwd=tmp_path, code=2).stderr
    assert "Name one with -C" in told
