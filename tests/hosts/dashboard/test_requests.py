import json
import threading
from functools import partial

import pytest
import trio

from tests.support.cli import tool
from tests.support.dashboards import dashboard, options_for, piloted

GATED = """
outro = "Shipped **{{ steps.name.answers.version }}**."
[[step]]
id = "name"
ask = [{ id = "version", prompt = "Which version?" }]
[[step]]
id = "ship"
gate = "Push the branch?"
required = true
"""


def data(cli, type):
    return [event["data"] for event in cli.events(type=type)]


@piloted
async def test_a_permission_shows_the_diff_and_is_granted_once_always_or_denied(cli):
    cart = cli.write("cart.py", "price = 1\n")
    edit, touch = tool("edit_file", path="cart.py", old="1", new="2"), partial(tool, "shell")
    turns = [
        edit,
        touch(command="touch a"),
        touch(command="touch a"),
        touch(command="rm a"),
        "Done.",
    ]
    async with dashboard(cli, "chat", turns, message="go") as seat:
        await seat.sees("Permission", "1 - price = 1", "1 + price = 2")
        assert cart.read_text() == "price = 1\n"
        await seat.press("y")
        await seat.sees("Always allow in this project: shell(touch")
        await seat.press("a")
        await seat.sees("Allow this command?", "rm a", "shell(rm a)", "Allow once")
        await seat.press("r")
        await seat.say("keep a")
        await seat.sees("Done.", "denied")
    assert (cart.read_text(), (cli.workspace / "a").exists()) == ("price = 2\n", True)
    assert len(data(cli, "request.opened")) == 3
    assert "keep a" in data(cli, "tool.refused")[0]["output"]
    async with dashboard(cli, "task", [touch(command="touch a"), "Unasked."], message="go") as seat:
        await seat.sees("Unasked.")


@piloted
async def test_the_end_of_a_long_command_is_announced_and_can_be_read(cli):
    command = "touch a" + "\n" * 40 + "touch " + "b" * 3000 + " the-end"
    async with dashboard(cli, "chat", [tool("shell", command=command)], message="go") as seat:
        await seat.sees("pgdn shows the rest")
        await seat.press(*["pagedown"] * 8)
        await seat.until(lambda: "the-end" in seat.text.partition("Permission")[2])


@piloted
async def test_typing_cannot_answer_a_request_that_arrives_meanwhile(cli, monkeypatch):
    monkeypatch.setattr("playbill_hosts.dashboard.prompter.TYPING_PAUSE", 600)
    async with dashboard(cli, "chat", [tool("shell", command="touch a")]) as seat:
        await seat.sees("ready")
        await seat.type("any day")
        cli("send", "last", "go")
        await seat.sees("f2 to answer")
        await seat.type(" yay")
        await seat.sees("any day yay")
        assert not data(cli, "request.answered")
        await seat.press("f2")
        await seat.sees("Allow once")
        cli("answer", "last", "req-1=false")
        await seat.misses("Allow once")


@piloted
async def test_each_kind_of_question_is_answered_and_a_secret_is_never_shown(cli):
    questions = [
        {"id": "round", "prompt": "Round how?", "kind": "single", "options": ["up", "[/down]"]},
        {
            "id": "money",
            "prompt": "Which money?",
            "kind": "multi",
            "options": ["EUR", "USD", "JPY"],
        },
        {"id": "key", "prompt": "The key?", "sensitive": True},
    ]
    async with dashboard(
        cli, "chat", [tool("ask", questions=questions), "Thanks."], message="go"
    ) as seat:
        await seat.sees("Question 1 of 3")
        await seat.press("enter")
        await seat.sees("Question 2 of 3")
        await seat.press("shift+tab")
        await seat.sees("Question 1 of 3")
        await seat.press("down", "enter")
        await seat.sees("Question 2 of 3")
        await seat.press("space", "down", "down", "space")
        await seat.sees("[x] EUR", "[ ] USD", "[x] JPY")
        await seat.press("enter")
        await seat.sees("Question 3 of 3")
        await seat.type("opensesame")
        await seat.sees("••••••••••")
        await seat.press("enter")
        await seat.sees("Thanks.")
        assert "opensesame" not in seat.text + json.dumps(cli.events())
    values = data(cli, "request.answered")[0]["values"]
    assert (values["round"], values["money"]) == ("[/down]", ["EUR", "JPY"])


@piloted
async def test_the_dashboard_takes_over_an_open_question_and_goes_on_to_the_outro(cli):
    leave = threading.Event()

    class First:
        name = "first"

        async def serve(self, link):
            await trio.to_thread.run_sync(leave.wait, abandon_on_cancel=True)

    def begin(port):
        return port.start(cli.write("gated.toml", GATED), options_for(cli, []), ahead=[First()])

    async with dashboard(cli, begin=begin) as seat:
        await seat.sees("Which version?", "another frontend is answering")
        assert "Your answer" not in seat.text
        leave.set()
        await seat.sees("Your answer")
        await seat.say("1.2")
        await seat.sees("Gate", "Push the branch?", "Approve")
        await seat.press("y")
        await seat.sees("─ Finished ─", "Shipped 1.2.")
    assert [answer["by"] for answer in data(cli, "request.answered")] == ["dashboard"] * 2


@pytest.mark.parametrize(("shown", "key"), [("poor", "f5"), (None, "r")])
@piloted
async def test_a_spent_budget_is_raised_from_the_dashboard(cli, shown, key):
    model = cli.script([tool("glob", pattern="*"), "All done."])
    cli("run", "-m", "go", "--model", model, "--max-calls", "1", "--run-id", "poor", code=3)
    async with dashboard(cli, run=shown) as seat:
        await seat.sees("poor", "waiting")
        await seat.press(key)
        await seat.sees("larger budget")
        await seat.say("many")
        await seat.sees("Give a number above 0")
        await seat.press("ctrl+u")
        await seat.say("5")
        await seat.sees("All done.")


@piloted
async def test_the_outro_of_a_spent_budget_leads_to_a_larger_one(cli):
    turns = [tool("glob", pattern="*"), "All done."]
    async with dashboard(cli, "task", turns, message="go", max_calls=1) as seat:
        await seat.sees("f5 resumes it with a larger budget.")
        await seat.press("f5")
        await seat.sees("Calls")
        await seat.say("5")
        await seat.sees("All done.")


@piloted
async def test_above_a_dialog_on_a_small_screen_the_usage_gives_way_to_the_steps(cli):
    program = cli.write("p.toml", 'step = [{ agent = "Go." }, { id = "ship", gate = "Ship?" }]')
    async with dashboard(cli, program, ["Done."], size=(80, 20)) as seat:
        await seat.sees("Approve", "? ship")
        await seat.misses("Usage")
        await seat.press("escape")
        await seat.sees("Usage")


@piloted
async def test_a_parked_permission_is_answered_and_the_ending_lists_what_went_unmet(cli):
    turns = [tool("shell", command="rm a"), tool("shell", command="touch b"), "Done."]
    options = ("--model", cli.script(turns), "--run-id", "r", "--deny", "shell(rm *)")
    cli("run", "-m", "Go.", *options, "--when-asked", "wait", code=3)
    async with dashboard(cli, run="r") as seat:
        await seat.sees("Permission", "touch b")
        await seat.press("y")
        await seat.sees("Finished", "Denied by a rule: shell(rm a)")
    assert (cli.workspace / "b").exists()
    async with dashboard(cli, run="r") as seat:
        await seat.sees("Unmet: Denied by a rule: shell(rm a)")


@piloted
async def test_the_rule_of_always_can_be_edited(cli):
    turns = [tool("shell", command="touch a"), tool("shell", command="touch b"), "Done."]
    async with dashboard(cli, "chat", turns, message="go") as seat:
        await seat.sees("edit the rule first")
        await seat.press("e", *["backspace"] * 2, "enter")
        await seat.sees("is not valid")
        await seat.say("*)")
        await seat.sees("Done.")
    assert len(data(cli, "request.opened")) == 1 and (cli.workspace / "b").exists()
