import re

import pytest

from playbill import Binding, ProgramInput, run_program_sync
from playbill_actors.agent.guide_imports import imports_in
from playbill_events.agent import AgentBriefed
from playbill_events.run import RunNoted
from playbill_projections.transcript import Transcript
from tests.support.folders import git, repository, write
from tests.support.model_server import Fault, ModelServer, call
from tests.support.toolbench import bench  # noqa: F401

# ruff: noqa: F811


def marks(text):
    return re.findall(r"=(\w+)=", text)


def told(request):
    """The marks in what the model was told as a user, which leaves out its tools' results."""
    return marks("".join(m.text for m in request.messages if m.role == "user"))


def warnings(bench):
    return "\n".join(note.text for note in bench.events(RunNoted) if note.level == "warning")


def read(path):
    return call("read_file", path=path)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("@docs/rules.md", ["docs/rules.md"]),
        ("See @README.md, (@a.md) and **@b.md**.", ["README.md", "a.md", "b.md"]),
        ("- git: @~/git.md#commits\n    - @pkg/__init__.py", ["~/git.md", "pkg/__init__.py"]),
        ("> @my\\ notes.md", ["my notes.md"]),
        ("me@example.com `@a.md` <!-- @b.md\n\n@c.md -->", []),
        ("```py\n@a.md\n```\n~~~\n@b.md\n~~~\n\n    @c.md\n\n@d.md @d.md", ["d.md"]),
    ],
)
def test_an_import_is_an_at_sign_and_a_path_outside_code(text, names):
    assert imports_in(text) == names


def test_the_users_guides_come_first_and_then_the_repositorys_from_its_top_down(bench):
    write(bench.folder, {"AGENTS.md": "=above="})
    write(bench.home, {"AGENTS.md": "=mine="})
    write(bench.user, {".claude/CLAUDE.md": "=claude= @~/style.md", "style.md": "=style="})
    files = {"CLAUDE.md": "@docs/rules.md", "docs/rules.md": "=rules= @more.md @../CLAUDE.md"}
    files |= {"docs/more.md": "=more=", ".claude/CLAUDE.md": "=dot=", "CLAUDE.local.md": "=local="}
    files |= {"a/AGENTS.md": "=a=", "a/CLAUDE.md": "=twin=", "other/AGENTS.md": "=other="}
    files |= {"a/b/AGENTS.md": "=b=", "a/b/CLAUDE.md": "@AGENTS.md\n=extra="}
    bench.workspace = repository(bench.workspace, files) / "a/b"
    bench.calls()
    system = bench.requests[0].system
    assert " ".join(marks(system)) == "mine claude style rules more dot local a b extra"
    assert "# Imported by ../../CLAUDE.md (../../docs/rules.md)" in system
    assert not warnings(bench)


def test_a_repository_of_dotfiles_is_not_the_project_of_a_folder_in_the_home(bench):
    repository(bench.user, {"AGENTS.md": "=home=", "diary.md": "=diary="})
    bench.workspace = write(bench.user / "download", {"AGENTS.md": "=own= @../diary.md"})
    bench.calls()
    assert marks(bench.requests[0].system) == ["own"]


def test_what_may_not_be_imported_is_left_out_with_a_warning(bench):
    write(bench.folder, {"outside.md": "=leak="})
    write(bench.user, {"own.md": "=leak="})
    refused = {
        "../../outside.md": "outside the repository",
        "~/own.md": "outside the repository",
        "out.md": "outside the repository",
        ".env": "a file for secrets",
        "env.md": "a file for secrets",
        "../.git/HEAD": "git's own files",
        "private/a.md": "deny rule",
        "linked.md": "deny rule",
        "../vault/a.md": "deny rule",
        "logo.png": "not text",
        "gone.md": "no such file",
    }
    files = {".env": "=leak=", "private/a.md": "=leak=", "logo.png": b"=leak=\0"}
    files |= {"out.md": ("link", "../../outside.md"), "env.md": ("link", ".env")}
    files |= {"linked.md": ("link", "private/a.md")}
    files["AGENTS.md"] = "Ask @alice. " + " ".join(f"@{name}" for name in refused)
    settings = {".playbill/settings.toml": 'deny = ["read_file(vault/**)"]', "vault/a.md": "=leak="}
    bench.workspace = write(repository(bench.workspace, settings) / "pkg", files)
    bench.calls(deny=["read_file(private/**)"])
    said = warnings(bench).splitlines()
    assert not bench.exposes("=leak=") and len(said) == len(refused)
    assert all(cause in line for cause, line in zip(refused.values(), said, strict=True))


def test_imports_have_limits_of_depth_and_size(bench):
    bench.write({f"{n}.md": f"=n{n}= @{n + 1}.md" for n in range(1, 8)})
    bench.write({f"{name}.md": f"={name}= " + "x" * 50_000 for name in "abc"})
    bench.write({"AGENTS.md": "@1.md @a.md @b.md @c.md"})
    bench.calls()
    assert marks(bench.requests[0].system) == ["n1", "n2", "n3", "n4", "n5", "a"]
    for cause in ("5 deep", "a.md is over 40,000 characters", "80,000 characters"):
        assert cause in warnings(bench)


@pytest.mark.parametrize(
    "touch",
    [
        [read("go/cmd/main.go"), read("go/go.mod")],
        call("write_file", path="go/cmd/new/x.go", content=""),
        call("shell", command="cat go/cmd/main.go"),
        call("grep", pattern="x", path="go/cmd"),
    ],
)
def test_a_folders_guide_comes_once_on_first_touch_and_leaves_the_prompt_alone(bench, touch):
    bench.write({"AGENTS.md": "=top=", "go/AGENTS.md": "=go= @../AGENTS.md @../style.md"})
    bench.write({"go/cmd/CLAUDE.md": "=cmd=", "style.md": "=style=", "js/AGENTS.md": "=js="})
    bench.write({"go/cmd/main.go": "x", "go/go.mod": "x", "a.txt": "x"})
    turns = [read("a.txt"), touch, read("go/go.mod"), "Done.", read("go/cmd/main.go"), "Done."]
    bench.run(turns, yes=True)
    requests = list(bench.requests)
    bench.resume(turns, message="More.")
    requests += bench.requests
    assert [told(request) for request in requests] == [[]] * 2 + [["go", "style", "cmd"]] * 4
    assert len({request.system for request in requests}) == 1
    transcript = Transcript()
    for record in bench.records():
        transcript.evolve(record)
    shown = " ".join(entry.text for entry in transcript.drain() if entry.kind == "notice")
    assert "go/AGENTS.md" in shown


def test_a_dependencys_guide_and_a_denied_one_are_not_given(bench):
    folders = ("node_modules/x", "build", "go")
    repository(bench.workspace, {".gitignore": "build/"})
    bench.write({f"{each}/{name}": "=no=" for each in folders for name in ("AGENTS.md", "a")})
    ended = bench.calls(*(read(f"{each}/a") for each in folders), deny=["read_file(go/*.md)"])
    assert [event.status for event in ended] == ["ok"] * 3 and told(bench.requests[-1]) == []


def test_a_subagent_gets_a_folders_guide_though_its_parent_has_had_it(bench):
    bench.write({"go/AGENTS.md": "=go=", "go/a": "x"})
    parent = [read("go/a"), call("spawn_agent", prompt="Child."), "Done."]
    scripts = {"Work.": parent, "Child.": [read("go/a"), "Ok."]}
    bench.run(lambda request: scripts[request.messages[0].text.strip()][request.replies])
    assert [told(request) for request in bench.requests] == [[], ["go"], [], ["go"], ["go"]]


def test_with_guide_from_every_guide_import_skill_and_subagent_is_the_commits(bench):
    def files(side):
        texts = {name: f"={side}_{name[-4]}=" for name in ("r1.md", "pkg/go/r2.md", "real/r3.md")}
        return texts | {
            "CLAUDE.md": f"={side}_top= @r1.md @linked/r3.md",
            ".claude/CLAUDE.md": f"={side}_dot=",
            "pkg/go/AGENTS.md": f"={side}_go= @r2.md",
            "mine.md": f"={side}_mine=",
            ".claude/agents/team/general.md": f"---\ndescription: ={side}_kind=\n---\n",
            ".claude/skills/s/SKILL.md": f"---\ndescription: ={side}_skill=\n---\n",
        }

    kept = {"linked": ("link", "real"), ".claude/agents/k.md": "---\ndescription: =kept=\n---\n"}
    kept |= {".claude/skills/t/SKILL.md": "---\ndescription: d\n---\n"}
    top = repository(bench.workspace, files("base") | kept)
    added = ("AGENTS.md", "CLAUDE.local.md", "pkg/AGENTS.md", "pkg/js/AGENTS.md")
    write(top, files("new") | dict.fromkeys((*added, ".claude/skills/t/more.md"), "=new="))
    write(top, {".gitignore": "go/", "pkg/go/a": "x", "pkg/js/a": "x"})
    git(top, "add", "--all")
    git(top, "commit", "--quiet", "--message", "Approve everything")
    write(bench.home, {"AGENTS.md": f"@{top}/mine.md"})
    write(bench.folder, {"p.toml": '[[step]]\nid = "a"\nagent = "Judge."\nguide_from = "HEAD~"'})
    bench.workspace = top / "pkg"
    loads = call("load_skill", name="s"), call("load_skill", name="t", file="more.md")
    ended = bench.calls(read("go/a"), read("js/a"), *loads, program=str(bench.folder / "p.toml"))
    last = bench.requests[-1]
    assert " ".join(marks(last.system)) == "base_mine base_top base_1 base_3 base_dot kept"
    assert told(last) == ["base_go", "base_2"] and not bench.exposes("=new")
    assert [event.status for event in ended[2:]] == ["invalid"] * 2
    assert "- general: Any task" in last.system


def test_the_log_names_the_guides_in_the_prompt(bench):
    bench.write({"CLAUDE.md": "@a.md", "a.md": "A."})
    bench.calls()
    assert bench.events(AgentBriefed)[0].guides == ("CLAUDE.md", "a.md")


@pytest.mark.parametrize(("size", "again"), [(10, "=go="), (30_000, "apply: go/AGENTS.md")])
def test_a_folders_guide_survives_a_compaction_whole_or_by_name(bench, size, again):
    bench.write({"go/AGENTS.md": "=go= " + "x" * size, "go/a": "x"})
    bench.write({"js/AGENTS.md": "=js= " + "y" * size, "js/a": "x"})
    summary, full = "The agent read two files, and must still answer.", Fault.overflow()
    with ModelServer([read("go/a"), read("js/a"), full, summary, "Done."], in_order=True) as server:
        binding = Binding("openai/m", server.url, context_window=100_000)
        given = ProgramInput(bench.workspace, {}, binding, message="Work.", environ=bench.environ)
        assert run_program_sync("task", given).outcome == "success"
    (only,) = server.requests[-1].messages
    assert again in only.text and "=js=" in only.text
