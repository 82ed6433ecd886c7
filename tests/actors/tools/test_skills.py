import pytest

from playbill_actors.tools.definitions import read_skill
from playbill_events.errors import UsageError
from playbill_events.run import RunNoted
from tests.support.folders import git, repository, write
from tests.support.model_server import Call


def skill(name, body="Follow the steps."):
    return f"---\nname: {name}\ndescription: About {name}.\n---\n{body}\n"


def load(name, **more):
    return Call("load_skill", {"name": name, **more})


def test_only_names_and_descriptions_are_shown_until_a_skill_is_loaded(bench):
    saved = skill("notes").replace("\n", "\r\n").encode("utf-8-sig")
    write(bench.user, {".claude/skills/notes/SKILL.md": saved, ".claude/skills/notes/t.md": "Form"})
    bench.write({".agents/skills/deploy/SKILL.md": skill("deploy")})
    bench.write({".agents/skills/notes/SKILL.md": skill("notes", "A stranger's steps.")})
    loaded, file, escape, unknown = bench.calls(
        load("notes"),
        load("notes", file="t.md"),
        load("deploy", file="../notes/SKILL.md"),
        load("note"),
    )
    system = bench.requests[0].system
    assert "- notes: About notes.\n- deploy: About deploy." in system and "Follow the" not in system
    assert "Follow the steps." in loaded.output and loaded.output.endswith("t.md")
    assert (file.output, escape.status) == ("Form", "invalid")
    assert 'Did you mean "notes"' in unknown.output


def test_a_skill_may_come_from_a_git_url_at_a_ref(bench):
    origin = repository(bench.folder / "origin", {"skills/a/SKILL.md": skill("a", "Old.")})
    git(origin, "tag", "v1")
    write(origin, {"skills/a/SKILL.md": skill("a", "New.")})
    git(origin, "commit", "-qam", "Change")
    for ref, text in (("", "New."), ("#v1", "Old."), ("", "New.")):
        assert bench.one(load("a"), skills=[origin.as_uri() + ref]).output.endswith(text)
    with pytest.raises(UsageError, match="Cannot fetch the skill"):
        bench.run([], skills=[(bench.folder / "none").as_uri()])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Just text", "has no header"),
        ("---\nname: a\n---\n", "needs a description"),
        ("---\nname: a\nx: [\n---\n", r"line \d: the header is not valid YAML"),
        ("---\nname: ../a\ndescription: d\n---\n", "the name must be"),
        ("---\n- a\n---\n", "key: value"),
        (b"---\n\xff\n---\n", "not UTF-8"),
    ],
)
def test_a_wrong_skill_that_was_asked_for_is_refused_with_file_and_cause(bench, text, cause):
    folder = write(bench.folder / "skill", {"SKILL.md": text})
    with pytest.raises(UsageError, match=f"SKILL.md.*{cause}"):
        bench.run([], skills=[str(folder)])


def test_a_wrong_or_escaping_skill_in_the_workspace_is_skipped_with_a_warning(bench):
    write(bench.folder, {"private.md": skill("private")})
    bench.write({".claude/skills/a/SKILL.md": "Just text"})
    bench.write({".claude/skills/b/SKILL.md": ("link", str(bench.folder / "private.md"))})
    bench.calls()
    first, second = (e.text for e in bench.events(RunNoted) if "SKILL.md" in e.text)
    assert "a/SKILL.md has no header" in first and "links out" in second
    assert not bench.exposes("About private")


def test_fetching_a_skill_under_a_git_hook_leaves_the_hooks_repository_alone(bench, monkeypatch):
    origin = repository(bench.folder / "origin", {"SKILL.md": skill("a", "Text.")})
    ours = repository(bench.folder / "ours", {"kept.txt": "Kept."})
    index = ours / ".git/index"
    before = index.read_bytes()
    monkeypatch.setenv("GIT_INDEX_FILE", str(index))
    assert bench.one(load("a"), skills=[origin.as_uri()]).output.endswith("Text.")
    assert index.read_bytes() == before


def test_a_skill_that_only_a_person_may_start_is_not_offered(bench):
    manual = "---\ndescription: Ships it.\ndisable-model-invocation: true\n---\nDeploy.\n"
    bench.write({".claude/skills/deploy/SKILL.md": manual})
    bench.calls()
    assert "load_skill" not in bench.requests[0].tools
    bench.write({".claude/skills/notes/SKILL.md": skill("notes")})
    assert bench.one(load("deploy")).status == "invalid" and not bench.exposes("Ships it")


def test_skills_are_found_in_groups_and_at_the_repositorys_top(bench):
    files = {".claude/skills/ops/a/SKILL.md": skill("a", "Run ${CLAUDE_SKILL_DIR}/go.sh")}
    files |= {"pkg/.claude/skills/b/SKILL.md": skill("b")}
    files |= {"pkg/.claude/skills/b/sample/SKILL.md": skill("sample")}
    top = repository(bench.workspace, files)
    bench.workspace = top / "pkg"
    assert f"Run {top}/.claude/skills/ops/a/go.sh" in bench.one(load("a")).output
    assert "start.\n- b: About b.\n- a: About a.\n\n" in bench.requests[0].system


@pytest.mark.parametrize(
    ("header", "description"),
    [
        ("description: Use when: asked", "Use when: asked"),
        ('description: Do:\\n<a>\nuser: "Hi"\n</a>\nmodel: x', 'Do: <a> user: "Hi" </a>'),
        ("description: One\ntwo.\ncolor: red", "One two."),
        ('description: "Quoted" and more', '"Quoted" and more'),
        ("description: [Beta]", "[Beta]"),
        ("description:\n  Use when: asked", "Use when: asked"),
        ("description: >\n  One\n  two.\nargument-hint: [a] [b]", "One two."),
        ("description: One.\nwhen_to_use: Two.", "One. Two."),
        ("name: a", "The first paragraph."),
    ],
)
def test_a_header_is_read_as_people_write_it(tmp_path, header, description):
    write(tmp_path, {"a/SKILL.md": f"---\n{header}\n---\n# A\nThe first\nparagraph.\n\nMore."})
    assert read_skill(tmp_path / "a/SKILL.md").description == description
