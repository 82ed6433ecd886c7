import re
import sqlite3
from contextlib import closing

from tests.support.cli import tool
from tests.support.dashboards import dashboard, piloted
from tests.support.made_runs import busy_run, started, store_run


def record_two_edits(cli):
    writes = [tool("write_file", path=f"{name}.txt", content=name) for name in ("early", "late")]
    model = cli.script([*writes, "Wrote both."])
    cli("run", "-m", "Write two files", "--yes", "--model", model, "--run-id", "past")
    return cli.events("past", "tool.finished")[0]["seq"]


async def go_to(seat, seq):
    await seat.press("ctrl+t", "g")
    await seat.sees("The run has events")
    await seat.say(str(seq))
    await seat.sees(f"event {seq} of")


@piloted
async def test_every_pane_and_the_inspector_show_the_chosen_moment(cli):
    seq = record_two_edits(cli)
    async with dashboard(cli, run="past") as seat:
        await seat.sees("Wrote both.", "A late.txt")
        await go_to(seat, seq)
        await seat.sees("tool.finished", "write_file early.txt", "● running")
        assert "late.txt" not in seat.text
        await seat.press("i")
        await seat.sees('"type": "tool.finished"', cli.events("past")[seq - 1]["hash"])
        await seat.press("tab")
        await seat.sees("system ─")
        # Where that line breaks depends on the length of the script's path.
        await seat.until(lambda: re.search(r"1[\s│]+message", seat.text))
        await seat.press("end")
        await seat.sees("user ─", "Write two files")
        await seat.press("escape", "left", "left")
        await seat.sees(f"event {seq - 2} of")
        await seat.press("escape")
        await seat.sees("Wrote both.", "✓ success")
        await seat.click("A late.txt")
        await seat.sees("file 2 of 2", "1 + late")


@piloted
async def test_one_key_forks_from_the_chosen_moment(cli):
    seq = record_two_edits(cli)
    async with dashboard(cli, run="past") as seat:
        await seat.sees("Wrote both.")
        await go_to(seat, seq)
        await seat.press("f")
        await seat.sees("A new run goes on from there")
        await seat.say("Try another way")
        await seat.sees("Forked from past at event", "❯ Try another way", "─ Finished ─")
    assert cli.events(type="run.forked")[0]["data"]["parent_seq"] in (seq, seq + 1)


@piloted
async def test_playing_runs_to_the_end_and_the_bar_follows_the_mouse(cli):
    with cli.store() as store:
        store_run(store, busy_run(3000))
    cli.replays = False
    async with dashboard(cli, run="made") as seat:
        await seat.sees("Aborted", "Steps", "Usage")
        await seat.press("ctrl+t", "home")
        await seat.sees("event 1 of 3,000")
        await seat.press(*["plus"] * 10, "space")
        await seat.sees("event 3,000 of 3,000", "‖ 1024×")
        row = next(at for at, line in enumerate(seat.lines) if "◆" in line)
        await seat.pilot.click(offset=(1, row))
        await seat.sees("event 1 of 3,000")


@piloted
async def test_scrolling_up_reads_the_log_back_to_its_first_entry(cli):
    with cli.store() as store:
        store_run(store, busy_run(500))
    cli.replays = False
    async with dashboard(cli, run="made") as seat:
        await seat.sees("Aborted")
        view = seat.app.screen.query_one("TranscriptView")
        await seat.until(lambda: view.move(-100) or "❯ Upgrade upgrade[0]." in seat.text)
        await seat.sees("more below")
        await seat.until(lambda: view.move(100) or "Aborted" in seat.text)


@piloted
async def test_a_damaged_log_is_reported_and_the_dashboard_stays_up(cli):
    with cli.store() as store:
        store_run(store, [started()])
    cli.replays = False
    with closing(sqlite3.connect(cli.home / "store.db")) as database, database:
        tables = database.execute("SELECT name FROM sqlite_master WHERE sql LIKE '%topic%'")
        database.execute(f"UPDATE {tables.fetchone()[0]} SET topic = 'from.the.future'")
    async with dashboard(cli, run="made") as seat:
        await seat.sees("This run cannot be read", "damaged at event 1")
        await seat.press("ctrl+t", "ctrl+g", "f3", "f5", "escape", "ctrl+r")
        await seat.sees("1 run", "made")


@piloted
async def test_a_run_whose_tail_is_cut_is_shown_as_far_as_it_goes(cli):
    cli("run", "-m", "Go.", "--run-id", "cut", "--model", cli.script(["The sound part."]))
    cli.replays, kept = False, cli.events(type="model.replied")[0]["seq"]
    with closing(sqlite3.connect(cli.home / "store.db")) as database, database:
        database.execute("DELETE FROM events WHERE originator_version > ?", [kept])
    async with dashboard(cli, run="cut") as seat:
        await seat.sees("The sound part.", f"damaged at event {kept + 1}")
