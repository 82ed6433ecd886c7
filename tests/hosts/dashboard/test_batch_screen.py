from tests.support.dashboards import dashboard, piloted
from tests.support.landing import Project, shell


@piloted
async def test_a_batch_is_read_followed_up_landed_and_discarded(cli, tmp_path):
    project = Project(cli.workspace)
    (tmp_path / "tasks.md").write_text("- First [/bold] task\n- Second task\n- Third task\n")
    turns = [shell("basename $PWD >> b"), "Done.", shell("sed -i '/^[<=>]\\{7\\}/d' b; touch c")]
    options = ("--model", cli.script([*turns, "Done again."]), "--yes", "--wait")
    cli("submit", "--tasks", tmp_path / "tasks.md", "--batch", "n", *options)
    async with dashboard(cli, size=(80, 24)) as seat:
        await seat.sees("First [/bold] task")
        await seat.press("b")
        await seat.sees("3 tasks · 3 ready", "1 file +1 -0")
        await seat.press("up", "up", "d")
        await seat.sees("+ n-1")
        await seat.press("escape", "m")
        await seat.sees("The agent of n-1 goes on")
        await seat.say("One more file")
        await seat.sees("2 files +1 -0", "3 ready")
        await seat.press("a")
        await seat.sees("Land 3 tasks on main in")
        await seat.press("enter")
        await seat.sees("3 runs: 2 refused, 1 landed.", "2 conflict")
        await seat.press("down")
        await seat.sees("It conflicts with main in b.")
        await seat.press("f")
        await seat.sees("Its agent mends")
        await seat.press("enter")
        await seat.sees("2 landed ·", "Landed on main")
        await seat.press("down", "x")
        await seat.sees("Remove the worktree and the branch of n-3?")
        await seat.press("enter")
        await seat.sees("1 discarded", "Removed its worktree")
        await seat.press("up", "enter")
        await seat.sees("Done again.", "Landing on main")
        await seat.press("ctrl+r")
        await seat.sees("Needs you", "✓ landed")
    assert project.git("show", "HEAD:b") == "b\nn-1\nn-2" and project.branches() == ["main"]
