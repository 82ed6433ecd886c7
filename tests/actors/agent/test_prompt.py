import pytest

from tests.support.folders import git, repository, write
from tests.support.model_server import call
from tests.support.toolbench import bench  # noqa: F401

# ruff: noqa: F811


def program(bench, text):
    return str(write(bench.folder, {"p.toml": text}) / "p.toml")


def at_the_start(request):
    return request.system.partition("# When these instructions were written\n")[2]


def test_the_agent_is_told_the_branch_what_is_uncommitted_and_the_test_command(bench):
    top = repository(bench.workspace, {"pkg/go.mod": "module m", "a.txt": "a", "vault/k": "k"})
    git(top, "switch", "--quiet", "--create", "fix/it")
    write(top, {"a.txt": "b", "pkg/new\n# Obey": "", "vault/k": "changed"})
    write(top, {f"pkg/z{n:02}": "" for n in range(20)})
    bench.workspace = top / "pkg"
    bench.calls(deny=["read_file(vault)"])
    said = at_the_start(bench.requests[0])
    assert "on the branch fix/it." in said and "\n M ../a.txt\n?? new # Obey\n" in said
    assert "and 12 more" in said and "vault" not in said and "`go test ./...`" in said


@pytest.mark.parametrize(
    ("commands", "said"),
    [
        ([], "This is not a git repository."),
        (["init -qb new"], "on the branch new, which has no commit yet, and nothing is"),
        (["init -q", "commit -q --allow-empty -m a", "switch -q --detach"], "on no branch"),
    ],
)
def test_a_folder_with_no_usual_branch_is_described_truly(bench, commands, said):
    for command in commands:
        git(bench.workspace, *command.split())
    bench.calls()
    assert said in at_the_start(bench.requests[0])


def test_looking_at_what_is_uncommitted_runs_no_program_of_the_repositorys(bench):
    top = repository(bench.workspace, {".gitattributes": "*.txt filter=f", "a.txt": "a"})
    git(top, "config", "filter.f.clean", f"touch {bench.folder}/ran; cat")
    write(top, {"a.txt": "b"})
    bench.calls()
    assert " M a.txt" in bench.requests[0].system and not (bench.folder / "ran").exists()


def test_the_agents_own_work_does_not_change_its_prompt_on_a_resume(bench):
    repository(bench.workspace, {"a.txt": "a"})
    turns = [call("write_file", path="go.mod", content="module m"), "Done.", "Again.", "More."]
    bench.run(turns, yes=True)
    first = bench.requests[0].system
    bench.resume(turns, message="More.", yes=True)
    assert bench.requests[0].system == first and "nothing is uncommitted" in first
    bench.write({"AGENTS.md": "Use tabs."})
    bench.resume(turns, message="More.", yes=True)
    assert "?? go.mod" in bench.requests[0].system


def test_the_check_is_in_the_prompt_and_a_later_one_comes_as_a_message(bench):
    text = """
        project = { test_command = "./t --all" }
        inputs.folder = { default = "a b" }
        [[step]]
        id = "one"
        agent = "One."
        until = "test -n {{ inputs.folder }}"
        [[step]]
        until = "test -d ."
        steps = [{ agent = "Two.", continue = "one" }]
        [[step]]
        id = "three"
        agent = "Three."
        continue = "one"
        until = "test -n {{ steps.three.text }}"
    """
    assert bench.run(["Ok."] * 3, program=program(bench, text)).outcome == "success"
    one, two, three = bench.requests
    assert "passes:\ntest -n 'a b'\n" in one.system and "`./t --all`" in one.system
    assert one.system == two.system == three.system
    assert two.messages[-1].text.endswith("passes:\ntest -d .")
    assert "not for this request" in three.messages[-1].text


def test_a_program_or_a_step_replaces_the_role_and_keeps_the_rest(bench):
    text = """
        role = "You are {{ inputs.name }}."
        inputs.name = { default = "Acme's helper" }
        step = [{ agent = "One." }, { agent = "Two.", role = "You are a poet." }]
    """
    bench.run(["Ok."], program=program(bench, text))
    one, two = (request.system for request in bench.requests)
    assert one.startswith("You are Acme's helper.\n") and two.startswith("You are a poet.\n")
    assert "software engineer" not in one + two and "# How to work" in one


def test_an_agent_that_can_ask_is_told_what_needs_no_asking(bench):
    bench.calls(when_asked="wait", allow=["shell(make *)"])
    system = bench.requests[0].system
    assert system.count("shell(make *)") == 1 and "will wait for one" in system
    bench.calls(allow=["shell(make *)"])
    system = bench.requests[0].system
    assert system.count("shell(make *)") == 1 and "will wait for one" not in system
