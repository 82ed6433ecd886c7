import threading

from textual.events import Paste

from playbill_actors.runs.options import ProgramInput
from playbill_events.settings import Binding
from tests.support.cli import tool
from tests.support.dashboards import dashboard, piloted
from tests.support.model_server import ModelServer, Reply

FOR_EVER = {"text": "Too late.", "delay": 600}


def texts(cli, type="input.received"):
    return [event["data"]["text"] for event in cli.events(type=type)]


@piloted
async def test_typed_lines_are_sent_whole_and_the_up_arrow_recalls_them(cli):
    async with dashboard(cli, "chat", ["It is **fine**."]) as seat:
        await seat.sees("What shall we work on?", "ready")
        await seat.say("one\\")
        await seat.type("two")
        await seat.press("ctrl+j")
        await seat.say("three")
        await seat.sees("❯ one", "It is fine.")
        assert texts(cli) == ["one\ntwo\nthree"]
        await seat.press("up")
        await seat.sees("│ one", "│ three")


@piloted
async def test_a_reply_shows_while_it_streams_and_input_queues_behind_it(cli):
    pause = threading.Event()
    with ModelServer([Reply("First half and second half.", pause=pause), "Noted."]) as server:
        options = ProgramInput(cli.workspace, {}, Binding("openai/m", server.url), message="go")
        async with dashboard(cli, begin=lambda port: port.start("chat", options)) as seat:
            await seat.sees("First", "Writing", "esc to interrupt")
            await seat.say("and the docs")
            await seat.sees("queued: and the docs")
            assert "second half" not in seat.text
            pause.set()
            await seat.sees("second half.", "❯ and the docs", "Noted.")
            assert "queued:" not in seat.text


@piloted
async def test_escape_ends_the_turn_and_not_the_run(cli):
    async with dashboard(cli, "chat", [FOR_EVER], message="go") as seat:
        await seat.sees("Thinking")
        await seat.type("mind the tests")
        await seat.press("ctrl+s")
        await seat.sees("queued: mind the tests")
        await seat.press("escape")
        await seat.sees("Interrupted.")
        assert cli.events(type="input.received")[0]["data"]["mode"] == "inject"
        assert cli.events(type="turn.cancelled")[0]["data"]["by"] == "dashboard"
        assert not cli.events(type="run.finished")


@piloted
async def test_a_file_is_completed_and_attached_and_commands_reach_the_dispatcher(cli):
    cli.write("src/shopping cart.py", "PRICE = 3\n")
    async with dashboard(cli, "chat", ["Read it."]) as seat:
        await seat.sees("ready")
        await seat.type("see @scart")
        await seat.sees('@"src/shopping cart.py"')
        await seat.press("tab", "enter")
        await seat.sees("+ src/shopping cart.py", "Read it.")
        assert "PRICE = 3" in texts(cli)[0]

        await seat.say("!echo $((6 * 7))")
        await seat.sees("│ 42")
        await seat.type("/he")
        await seat.sees("List these commands")
        await seat.press("enter", "enter")
        await seat.sees("/compact: Summarise")
        await seat.press("shift+tab")
        await seat.sees("plan mode: read-only")


@piloted
async def test_refused_text_goes_back_into_the_input(cli):
    async with dashboard(cli, "chat") as seat:
        await seat.sees("ready")
        await seat.say("/model nonsense")
        await seat.until(lambda: seat.app._notifications)
        await seat.sees("│ /model nonsense")


@piloted
async def test_the_screen_rebuilt_from_the_log_equals_the_live_one(cli):
    cli.write("cart.py", "def total(prices):\n    return sum(prices[1:])\n")
    spent = {"usage": {"input_tokens": 9000, "output_tokens": 50, "cost": 0.02}}
    turns = [
        {"text": "Look **here**."} | spent | tool("update_tasks", tasks=[{"text": "Fix total"}]),
        tool("spawn_agent", prompt="Find the callers"),
        spent | tool("edit_file", path="cart.py", old="prices[1:]", new="prices"),
        tool("shell", command="echo checked"),
        spent | {"text": "# Done\n\n```python\nsum(prices)\n```\n\nAll well."},
    ]
    script = {"pace": 0.01, "turns": turns, "agents": [{"prompt": "callers", "turns": ["None."]}]}

    def cells(seat):
        return [strip.simplify().render(seat.app.console) for strip in seat.cells]

    async with dashboard(cli, "task", script, message="Fix it", yes=True, size=(110, 50)) as seat:
        await seat.sees("1 file changed")
        await seat.press("escape")
        await seat.sees(
            "Finished.", "Fix total", "M cart.py", "✓ Find the callers", "+1 -1", "$0.06"
        )
        live = cells(seat)
    async with dashboard(cli, run=cli.events()[0]["run"], size=(110, 50)) as seat:
        await seat.sees("Finished.")
        await seat.until(lambda: cells(seat) == live)


@piloted
async def test_a_message_resumes_a_run_that_has_stopped(cli):
    cli("run", "chat", "--run-id", "old", "-m", "Hello", "--model", cli.script(["Hi.", "Again."]))
    async with dashboard(cli, run="old") as seat:
        await seat.sees("Hi.", "A message resumes the run")
        await seat.say("more")
        await seat.sees("Resumed.", "❯ more", "Again.")
        assert "Steps" not in seat.text and "Follow-up" not in seat.text


@piloted
async def test_a_huge_paste_with_escapes_shows_as_a_mark_and_is_sent_whole(cli):
    pasted = "\x1b[2Jlog\n" + "x" * 1_000_000
    async with dashboard(cli, "chat", {"turns": ["Got it."], "context_window": 10**9}) as seat:
        await seat.sees("ready")
        seat.app.post_message(Paste(pasted))
        await seat.sees("[paste 1: 1,000,008 characters]")
        await seat.press("enter")
        await seat.sees("❯ \\x1b[2Jlog", "Got it.")
        assert texts(cli) == [pasted]


@piloted
async def test_a_click_unfolds_a_call_and_the_palette_switches_the_theme(cli):
    cli.write("notes.txt", "the fine print\n")
    turns = [tool("read_file", path="notes.txt"), "Read."]
    async with dashboard(cli, "chat", turns, message="go") as seat:
        await seat.sees("Read.")
        assert "the fine print" not in seat.text
        await seat.click("read_file")
        await seat.sees("the fine print")
        await seat.press("ctrl+p")
        await seat.sees("Light theme")
        await seat.type("light")
        await seat.misses("Export")
        await seat.sees("Switch colours")
        await seat.press("enter")
        await seat.until(lambda: not seat.app.current_theme.dark)
        for size in ((20, 6), (200, 60)):
            await seat.pilot.resize_terminal(*size)
        await seat.sees("the fine print", "Usage")


@piloted
async def test_a_later_launch_recalls_what_was_typed_less_files_and_secrets(cli):
    cli.env["SHOP_TOKEN"] = "hunter2-hunter2"
    cli.write("notes.txt", "the fine print\n")
    async with dashboard(cli, "chat", ["Read."]) as seat:
        await seat.sees("ready")
        await seat.say("see @notes.txt with hunter2-hunter2")
        await seat.sees("Read.")
        await seat.say("!echo $((6 * 7))")
        await seat.sees("│ 42")
    async with dashboard(cli, "chat") as seat:
        await seat.until(lambda: seat.app.services.typed)
        await seat.press("up")
        await seat.sees("│ !echo $((6 * 7))")
        await seat.press("up")
        await seat.sees("│ see @notes.txt with [REDACTED:SHOP_TOKEN]")
        assert "fine print" not in seat.text


@piloted
async def test_a_wide_file_is_attached_a_binary_one_refused_and_a_space_escapes_a_command(cli):
    (cli.workspace / "wide.txt").write_text("één", "utf-16")
    (cli.workspace / "a.bin").write_bytes(bytes(9))
    async with dashboard(cli, "chat", [FOR_EVER]) as seat:
        await seat.sees("ready")
        await seat.say(" !important")
        await seat.sees("❯ !important")
        await seat.say("@wide.txt too")
        await seat.sees("queued: @wide.txt too")
        assert "<file" not in seat.text and "\néén\n" in texts(cli)[1]
        await seat.say("@a.bin too")
        await seat.sees("neither text nor a picture", "│ @a.bin too")


@piloted
async def test_a_narrow_chat_tells_each_thing_once_and_keeps_its_width(cli):
    cli.write("a.txt", "one\ntwo\nthree\n")
    turns = [
        tool("update_tasks", tasks=[{"text": "Look about", "status": "in_progress"}]),
        tool("glob", pattern="*.py"),
        tool("read_file", path="a.txt", limit=2),
        tool("spawn_agent", prompt="Find the callers"),
        tool("write_file", path="b.txt", content="new"),
        "[NOTICE] Mind the gap\nDone.",
    ]
    script = {"turns": turns, "agents": [{"prompt": "callers", "turns": ["None."]}]}
    async with dashboard(cli, "chat", script, yes=True, size=(80, 40)) as seat:
        await seat.sees("ready")
        await seat.say("go")
        await seat.sees("1. Look about", "nothing found", "2 lines", "! Mind the gap", "ready")
        await seat.say("/undo")
        await seat.until(lambda: any("Put back" in text for text in texts(cli, "run.noted")))
        await seat.say("/plan")
        await seat.sees("Put back 1 file: b.txt.", "Plan mode is on")
        assert seat.text.count("Put back") == 1 and "Steps" not in seat.text


@piloted
async def test_a_summary_is_announced_so_that_it_is_not_taken_for_a_reply(cli):
    async with dashboard(cli, "chat", ["Hello."], message="Hi") as seat:
        await seat.sees("Hello.", "ready")
        await seat.say("/compact")
        await seat.sees("Summarising the conversation", "Compacted the conversation")


@piloted
async def test_the_welcome_stays_beneath_notices_until_something_is_said(cli):
    async with dashboard(cli, "chat") as seat:
        await seat.sees("ready")
        await seat.press("shift+tab")
        await seat.sees("Plan mode is on", "What shall we work on?")
        await seat.say(r"!printf '%d%%\r' 1 50 100")
        await seat.sees("│ 100%")
        assert "What shall we work on?" not in seat.text


@piloted
async def test_an_agent_that_gives_up_says_why_once(cli):
    async with dashboard(cli, "chat", ["[ABORT] It is unclear."], message="Hi") as seat:
        await seat.sees("✗ It is unclear.", "The agent gave up.")
        assert seat.text.count("unclear") == 1


@piloted
async def test_a_typed_command_says_how_to_stop_it(cli):
    async with dashboard(cli, "chat") as seat:
        await seat.sees("ready")
        await seat.say("!sleep 600")
        await seat.sees("esc to interrupt")
        await seat.press("escape")
        await seat.sees("sleep 600  stopped")


@piloted
async def test_an_item_that_is_a_long_path_is_listed_by_its_end(cli):
    program = cli.write(
        "p.toml", """step = [{ for_each = "['src/shop/billing/tax.py']", run = "true" }]"""
    )
    async with dashboard(cli, program, size=(80, 30)) as seat:
        await seat.sees("[0] …/tax.py")


@piloted
async def test_own_commands_are_completed_modes_are_shown_and_every_footer_fits(cli):
    cli.write(".claude/commands/web/review.md", "---\nargument-hint: PR\n---\nLook at $1 closely")
    async with dashboard(cli, "chat", ["Looked."], size=(80, 24)) as seat:
        await seat.sees("ready")
        await seat.type("/rev")
        await seat.sees("/web:review  PR  Look at $1 closely")
        await seat.press("tab")
        await seat.say("12")
        await seat.sees("Looked.")
        await seat.press("f8")
        await seat.sees("─ accept-edits mode")
        await seat.say("/cots x")
        await seat.sees("Did you mean /cost?")
        assert len(cli.events(type="model.called")) == 1
        for key, word in (("ctrl+t", "Inspect"), ("ctrl+r", "New")):
            await seat.press(key)
            await seat.until(lambda word=word: word in seat.lines[-1])
            await seat.until(lambda: seat.lines[-1].rstrip().endswith("f1 Keys"))
