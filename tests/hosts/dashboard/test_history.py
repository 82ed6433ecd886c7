import asyncio

from tests.support.authors import Shop
from tests.support.dashboards import dashboard, piloted
from tests.support.landing import shell


@piloted
async def test_a_hit_of_search_or_blame_opens_the_run_at_its_event(cli, tmp_path):
    shop = Shop(tmp_path / "shop")
    adding = shell("echo '[b]added' >> b") | {"text": "It lacks a line."}
    await asyncio.to_thread(shop.act, "r", adding, shell("echo later"))
    seq = cli.events("r", "tool.started")[0]["seq"]
    async with dashboard(cli) as seat:
        await seat.sees("Do r")
        await seat.press("s")
        await seat.say("zebra")
        await seat.sees('No run has "zebra"')
        await seat.press("ctrl+u")
        await seat.say("[b]ADDED")
        await seat.sees("1 hit in 1 run", "echo '[b]added' >> b")
        await seat.press("enter")
        await seat.sees(f"event {seq} of", "tool.started")
        assert "echo later" not in seat.text
        await seat.press("right")
        await seat.sees(f"event {seq + 1} of")
        await seat.press("ctrl+r", "s")
        await seat.sees("1 hit in 1 run")

        await seat.press("escape", "w")
        await seat.say("missing")
        await seat.sees("Cannot read missing")
        await seat.press("ctrl+u")
        await seat.say(str(shop.folder / "b"))
        await seat.sees("1 of 2 lines by runs", "Said: It lacks a line.", "Allowed by: --yes")
        await seat.press("enter")
        await seat.sees(f"event {seq} of")
