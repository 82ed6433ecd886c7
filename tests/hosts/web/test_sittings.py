"""Whole sittings in one tab of real Chromium. What one action leaves behind, the next one meets."""

import json
import re
import signal
import threading

from playbill_events import agent, run, tools
from playbill_events.base import HOST
from playbill_events.messages import AssistantMessage, ToolCall
from playbill_events.settings import AgentSpec
from tests.support.browser import SIZES, Tab
from tests.support.cli import PATIENCE, tool, until
from tests.support.dashboards import Terminal
from tests.support.folders import repository
from tests.support.made_runs import short_run, started, store_run
from tests.support.model_server import Fault, ModelServer, Reply, call
from tests.support.ports import Served, collect, model_options

KEY = "-----BEGIN KEY-----\nfirst line of it\nsecond line of it\n-----END KEY-----"
# The page's own timers fire in order however slow it is, so no gap outlasts that of its guard.
FOUR_TAPS = """async ([x, y]) => {
    for (let taps = 0; taps < 4; taps++) {
        const gap = new Promise((done) => setTimeout(done, 300));
        document.elementFromPoint(x, y).click();
        await gap;
    }
}"""
FAN_OUT = """
[[step]]
id = "deploy"
for_each = ["europe", "america"]
parallel = 2
steps = [{ id = "ship", gate = "Ship it?", required = true }]
"""
WIDE = """
[[step]]
id = "write"
run = "for n in $(seq 30); do seq 40 | sed 's/.*/value_& = &/' > file$n.py; done"

[[step]]
id = "ship"
gate = "Push the branch?"
required = true

[[step]]
id = "push"
run = "touch ../pushed"
"""
LOGIN = """
[[step]]
id = "login"
ask = [{ id = "user", prompt = "User?" }, { id = "key", prompt = "Key?", sensitive = true }]

[[step]]
run = "printf %s {{ steps.login.answers.key }} > ../key"
"""


def texts_sent(cli, name):
    received = cli.events(name, "input.received")
    return [each["data"]["typed"] for each in received if each["data"]["source"] == "web"]


def test_a_conversation_with_an_http_back_end_loses_nothing_and_repeats_nothing(cli, tab):
    repository(cli.workspace, {"README.md": "Our invoices round down.\n"})
    thinking = threading.Event()
    helper = call("spawn_agent", prompt="Count the invoices")
    turns = [
        Reply("One line.\nAnother line.", hold=thinking),
        *(helper, call("shell", command="touch counted"), "Three.", "There are three."),
        *(f"Reply {number}." for number in range(4)),
    ]
    refusal = Fault(403, "The model is not available in your region.")
    with ModelServer(lambda request: turns.pop(0) if turns else refusal) as server:
        served = Served(cli, *model_options(cli, server))
        tab.goto(f"{served.url}#/new")
        tab.get_by_label("Message").fill("Explain @README.md")
        tab.reload()
        tab.button("Start").wait_for()
        tab.audit("start")
        tab.press("Start")
        tab.has(".doing", re.compile(r"Thinking.*1 s"))
        tab.audit("thinking")
        thinking.set()
        tab.has(".prose p:has(br)", "Another line.")
        assert "Our invoices round down." in server.requests[0].last
        tab.has(".badge", "idle")
        tab.has(".row:has([aria-label=idle])", "Explain @README.md")
        name = cli.show()["id"]

        tab.say("Count them")
        tab.has(".command", "Taken")
        tab.has(".request h2", "subagent: Count the invoices")
        tab.audit("permission")
        tab.press("Allow")
        tab.has(".call", re.compile("touch counted.*allowed by web"))
        tab.sees("There are three.")

        tab.say("!sleep 600")
        tab.has(".doing", "sleep 600")
        tab.press("Cancel turn")
        tab.has(".call", re.compile("sleep 600.*stopped"))

        for number in range(2):
            tab.press("End")
            tab.has(".badge", "success")
            tab.say(f"Again {number}")
            tab.sees(f"Reply {number}.")
            tab.say("!sleep 601")
            tab.has(".doing", "sleep 601")
            tab.press("Stop")
            tab.press("Resume")
            tab.has(".badge", "idle")

        # The server takes a message, and its answer is lost. Then one never reaches it.
        tab.route("**/command", lambda route: (route.fetch(), route.abort()), times=1)
        tab.say("Only once")
        tab.has(".command.failed", "Only once")
        tab.sees("Reply 2.")
        tab.audit("failed-command")
        tab.press("Send again")
        tab.has(".command.taken", "Only once")
        tab.route("**/command", lambda route: route.abort(), times=1)
        tab.say("Not lost")
        tab.has(".command.failed", "Not lost")
        tab.locator(".composer textarea").fill("Half a thought")
        tab.reload()
        tab.press("Send again")
        tab.sees("Reply 3.")
        tab.open("new")
        tab.locator(".row").first.click()
        assert tab.locator(".composer textarea").input_value() == "Half a thought"

        tab.press("Send")
        tab.has(".notice.error")
        tab.has(".badge", re.compile("idle|failed"))
    assert tab.locator(".transcript").inner_text().count("not available in your region") == 1
    said = ["Count them", "Again 0", "Again 1", "Only once", "Not lost", "Half a thought"]
    assert texts_sent(cli, name) == said


def test_an_approval_covers_one_card_and_all_that_it_showed(cli, tab):
    repository(cli.workspace, {"schema.sql": "-- a comment\nselect 1;\n"})
    for name, text in {"fan": FAN_OUT, "wide": WIDE}.items():
        (cli.root / f"{name}.toml").write_text(text)
    cli("run", cli.root / "fan.toml", "--run-id", "fan", code=3)
    served = Served(cli)
    tab.goto(served.url)
    other = Tab(tab.context.new_page())
    tab.locator(".row", has_text="Ship it?").click()
    other.goto(f"http://{served.host}/#/runs/fan/requests/req-2")
    other.has(".request:focus", "america")
    assert [each.inner_text() for each in tab.locator(".request h2 span").all()] == [
        "ship · europe",
        "ship · america",
    ]
    tab.bring_to_front()
    tab.audit("two-gates")

    # The footer grows upwards, so the card above takes the place of the lower one.
    tab.button("Approve").last.click(trial=True)
    box = tab.button("Approve").last.bounding_box()
    tab.evaluate(FOUR_TAPS, [box["x"] + 5, box["y"] + 5])
    tab.lacks(".request", "america")
    assert [e["data"]["id"] for e in cli.events("fan", "request.answered")] == ["req-2"]
    other.sees("Already answered: yes (web).")
    other.reload()
    other.sees("Already answered: yes (web).")
    other.close()

    tab.locator(".row").first.click()
    tab.reload()
    tab.has(".request:focus")
    tab.tab_to("Approve", most=3)
    tab.has(".answers[aria-disabled=false]")
    tab.keyboard.press("Enter")
    tab.has(".badge", "success")

    cli.write("schema.sql", "select 2;\n")
    cli("run", cli.root / "wide.toml", "--run-id", "wide", code=3)
    tab.set_viewport_size(SIZES["phone"])
    tab.open("")
    tab.sees("Push the branch?")
    tab.audit("list")
    tab.locator(".row", has_text="Push the branch?").click()
    tab.sees("31 files")
    tab.sees("Not changed by the run alone: schema.sql.")
    assert tab.button("Approve").bounding_box()["y"] < 740 - 44
    tab.audit("wide-gate")
    tab.locator(".request").get_by_role("button", name="schema.sql").click()
    assert tab.locator("dialog").bounding_box() == {"x": 0, "y": 0, **SIZES["phone"]}
    tab.has("dialog .line.removed", "-- a comment")
    tab.has("dialog .line.added mark", "2")
    tab.press("Fold all")
    tab.locator("dialog summary", has_text="schema.sql").click()
    tab.audit("review")
    tab.keyboard.press("Escape")

    cli.write("late.txt", "slipped in\n")
    tab.press("Approve")
    tab.sees("32 files")
    tab.sees("since ship was approved, so it opens again")
    assert not (cli.root / "pushed").exists()
    tab.press("Approve")
    tab.has(".badge", "success")
    assert (cli.root / "pushed").exists()


def test_whatever_a_run_can_ask_is_answered_parked_crashed_or_live_elsewhere(cli, tab):
    look, login = tool("glob", pattern="*"), cli.write("login.toml", LOGIN)
    model = cli.script([look, look, "Looked enough."])
    for name in ("raised", "dropped"):
        cli("run", "-m", name, "--model", model, "--max-calls", 1, "--run-id", name, code=3)
    touches = cli.script([tool("shell", command="touch a")] * 2 + ["Touched twice."])
    live = {
        "allowed": ("task", "-m", "Touch", "--model", touches),
        "crashed": (login,),
        "elsewhere": (login,),
    }
    processes = {name: cli.start("stdio", *more, "--run-id", name) for name, more in live.items()}
    for name, process in processes.items():
        collect(process.stdout, [])
        cli.wait_for("request.opened", name)
        if name != "elsewhere":
            process.kill()
    tab.goto(Served(cli).url)
    tab.has("h2", "Needs you")
    until(lambda: tab.locator(".row:has([aria-label=waiting])").count() == 5)

    tab.open("runs/raised")
    tab.get_by_label("New limit, in model calls").fill("1")
    tab.audit("budget")
    tab.press("Raise and go on")
    tab.has(".command.failed", "Give a larger number.")
    tab.get_by_label("New limit, in model calls").fill("5")
    tab.press("Raise and go on")
    tab.sees("Looked enough.")
    tab.lacks(".command.failed")
    assert cli.show("raised")["settings"]["budget"]["calls"] == 5
    tab.open("runs/dropped")
    tab.press("Stop the run")
    tab.has(".badge", "aborted")

    tab.open("runs/allowed")
    tab.sees("The process that ran this has gone.")
    tab.press("Always allow")
    tab.sees("Touched twice.")
    assert cli.show("allowed")["settings"]["rules"]["allow"] == ["shell(touch a)"]

    def log_in():
        tab.get_by_label("Key?").focus()
        tab.keyboard.insert_text(KEY)
        assert "first line" not in tab.evaluate("JSON.stringify([localStorage, sessionStorage])")
        tab.press("Answer")
        tab.has(".badge", "success")
        assert (cli.root / "key").read_text() == KEY
        (cli.root / "key").unlink()

    tab.open("runs/crashed")
    tab.get_by_label("User?").fill("ann")
    tab.get_by_label("Key?").fill("first line")
    tab.audit("questions")
    tab.reload()
    assert [tab.get_by_label(each).input_value() for each in ("User?", "Key?")] == ["ann", ""]
    log_in()
    assert tab.locator(".asked > *").all_inner_texts()[:3] == ["User?", "ann (web)", "Key?"]

    tab.open("runs/elsewhere")
    tab.sees("it cannot reach the process that has this run")
    assert tab.locator("textarea.secret").count() == 0
    tab.press("Take the run over")
    tab.get_by_label("User?").fill("bob")
    log_in()
    processes["elsewhere"].wait(PATIENCE)
    assert "first line" not in json.dumps(cli.events("crashed") + cli.events("elsewhere"))
    tab.lacks("h2", "Needs you")

    tab.open("new")
    tab.get_by_label("Program").select_option("fix-tests")
    assert tab.get_by_label("protect").get_attribute("placeholder").startswith("test, tests, ")
    tab.get_by_label("attempts").fill("0")
    assert tab.get_by_label("attempts").evaluate("box => box.validity.rangeUnderflow")
    tab.get_by_label("attempts").fill("2")
    tab.press("Start")
    tab.has(".problem", "could not be detected. Fill it in")


def test_every_view_agrees_on_what_failed_stopped_or_is_unknown(cli, tab):
    path = cli.write(
        "p.toml",
        'step = [{ run = "exit 1", ok_codes = [1] }, { id = "fix", run = "echo on; sleep 600" }]',
    )
    logs = {}
    for name, how in {"stopped": signal.SIGINT, "killed": signal.SIGKILL}.items():
        process = cli.start("run", path, "--run-id", name)
        cli.wait_for("command.printed", name)
        process.send_signal(how)
        logs[name] = process.communicate(timeout=PATIENCE)[0]
    assert "  exit 1" in logs["stopped"] and "sleep 600: stopped" in logs["stopped"]
    tab.goto(Served(cli).url)
    for name, words in {"stopped": "stopped", "killed": "outcome unknown"}.items():
        tab.open(f"runs/{name}")
        tab.has(".about", name)
        assert tab.locator(".call .outcome").all_inner_texts() == ["exit 1", words]
        assert tab.locator(".call .mark").first.inner_text() == "✗"
        assert tab.locator(".steps .mark").last.get_attribute("aria-label") == words
        report = cli("export", name, "--format", "html").stdout
        assert 'class="badge bad">exit 1<' in report and report.count(f'warn">{words}<') == 2
        assert ">running<" not in report
        with Terminal(cli, "watch", name) as dashboard:
            dashboard.sees("✗ run exit 1  exit 1", f"sleep 600  {words}")
    tab.press("Resume")
    tab.has(".request", "Retry it, skip it, or fail?")
    tab.get_by_label("skip", exact=True).check()
    tab.press("Answer")
    tab.has(".badge", "success")
    assert tab.locator(".call .outcome").all_inner_texts() == ["exit 1", "outcome unknown"]


def long_run(replies):
    """Its first call and its one message end far from where they begin."""
    yield started("long")
    yield "agent", agent.AgentPrompted("Count a long way", AgentSpec())
    yield HOST, run.InputReceived("early", "Typed early", source="web")
    yield "agent", agent.ModelReplied(AssistantMessage("", (ToolCall("c", "shell", {}),)))
    yield "agent", tools.ToolStarted("c", "shell")
    for number in range(replies):
        yield "agent", agent.ModelCalled("m", "", number)
        yield "agent", agent.ModelStreamed("Num")
        yield "agent", agent.ModelReplied(AssistantMessage(f"Number {number}"))
        if number == replies // 2:
            yield "agent", agent.InputTaken("early")
            yield "agent", tools.ToolFinished("c", "shell", "error", "", exit_code=7)
    yield HOST, run.RunFinished(run.RunOutcome.SUCCESS)


def test_all_runs_and_all_of_a_long_one_can_be_reached_in_a_tab_that_holds_little(cli, tab):
    cli.replays = False
    with cli.store() as store:
        store_run(store, long_run(1200), "long")
        for number in range(216):
            store_run(store, short_run(number), f"r{number}")
    tab.goto(Served(cli).url)

    def listed():
        return tab.eval_on_selector_all(".row", "rows => rows.map(row => row.dataset.key)")

    reached = until(listed)
    for number in range(2, 6):
        tab.press("Older runs")
        tab.sees(f"Runs, page {number}")
        reached += listed()
    assert len(reached) == len(set(reached)) == 217 and not tab.button("Older runs").count()
    for words, status, found in [
        ("TÂCHE 15_", "", ["r115", "r15", "r215"]),
        ("100% disk", "", ["r150", "r3"]),
        ("night", "", ["r107", "r207", "r7"]),
        ("", "failed", ["r150", "r3"]),
        ("long way", "success", ["long"]),
    ]:
        tab.get_by_label("Search runs").fill(words)
        tab.get_by_label("Status").select_option(status)
        until(lambda found=found: sorted(listed()) == found, words)

    tab.locator(".row").click()
    tab.sees("Number 1199")
    assert tab.focused() == "Count a long way"
    tab.get_by_role("button", name="Go to the start").dispatch_event("click")
    tab.has(".call", "exit 7")
    seen = {}
    while "Finished." not in seen:
        held = tab.locator(".transcript > *").all_text_contents()
        assert len(held) <= 500
        seen |= dict.fromkeys(text.strip() for text in held)
        tab.locator(".talk").evaluate("pane => pane.scrollBy(0, 8000)")
    numbers = [f"Number {number}" for number in range(1200)]
    assert list(seen)[2:] == [*numbers[:601], "YouTyped early", *numbers[601:], "Finished."]
    while not tab.locator(".transcript .call").count():
        assert tab.locator(".transcript > *").count() <= 500
        tab.locator(".talk").evaluate("pane => pane.scrollTo(0, pane.scrollTop === 9 ? 8 : 9)")
    tab.press("Go to the latest")
    tab.sees("Number 1199")
    tab.get_by_role("tab", name="Events").click()
    tab.press("First")
    tab.has("[data-seq='1']", "run.started")
    tab.audit("events")


def test_the_view_of_a_live_run_stays_where_the_reader_is(cli, tab):
    printing = 'n=0; until [ -e ../enough ]; do n=$((n+1)); seq -f "$n-%g" 60; sleep 0.05; done'
    path = cli.write(
        "p.toml",
        f"""
        step = [
          {{ for_each = {list(range(15))}, run = "true" }},
          {{ run = '''{printing}''' }},
          {{ for_each = {list(range(40))}, run = "true" }},
        ]
        """,
    )
    served = Served(cli, path)
    tab.goto(f"{served.url}#/runs/{served.start()}")
    tab.locator(".call summary", has_text="until").click(delay=400)
    output = tab.locator("pre.output")
    output.evaluate("box => { box.scrollTop = 50; box.mine = true }")
    shown = output.text_content()
    until(lambda: len(output.text_content()) > len(shown) + 9000)
    assert output.text_content().startswith(shown.rpartition("\n")[0])
    assert output.evaluate("box => [box.scrollTop, box.mine]") == [50, True]

    tab.locator(".talk").evaluate("pane => { pane.scrollTop = 300 }")
    row = tab.locator(".call").nth(5)
    place = row.bounding_box()
    (cli.root / "enough").touch()
    tab.has(".badge", "success")
    assert row.bounding_box() == place
    tab.press("Go to the latest")
    until(lambda: 0 < tab.get_by_text("Finished.").bounding_box()["y"] < 900)


def test_changes_are_read_and_commented_on_and_the_comments_go_as_one_follow_up(cli, tab):
    code = 'def total(items):\n    """Add up."""\n    return round(sum(items), 1)\n'
    repository(cli.workspace, {"cart.py": code, "notes": "one\n"})
    turns = [
        tool("shell", command="sed -i 's/, 1)/, 2)/' cart.py; seq -f 'line %g of many' 5000 > big"),
        tool("shell", command="echo two > notes"),
        "Done.",
        tool("shell", command="echo four > notes"),
        "Done again.",
        "Comments addressed.",
    ]
    cli("run", "-m", "Round to cents", "--model", cli.script(turns), "--yes", "--run-id", "r")
    cli.write("notes", "three\n")
    cli("resume", "r", "-m", "Go on")
    tab.goto(f"{Served(cli).url}#/runs/r/changes")
    tab.sees(cli("diff", "r").stderr.strip())
    assert tab.locator(".file-list li").all_text_contents() == [
        "big+5,000 −0",
        "cart.py+1 −1",
        "notes+1 −1",
    ]
    tab.has(".line .keyword", "return")
    assert tab.locator(".file", has_text="cart.py").locator("mark").all_inner_texts() == ["1", "2"]

    cart = tab.locator(".file", has_text="cart.py")
    cart.locator("summary").focus()
    tab.tab_to("Comment on line 1", most=1)
    for key in ("ArrowDown", "ArrowDown", "ArrowDown", "Enter"):
        tab.keyboard.press(key)
    tab.keyboard.type("Use Decimal.")
    tab.locator(".file", has_text="notes").locator(".removed .number").click()
    tab.keyboard.type("Keep this.")
    tab.reload()
    assert tab.get_by_label("Comment on cart.py, line 3").input_value() == "Use Decimal."
    tab.audit("changes")

    tab.locator(".file-list").get_by_role("button", name="big").click()
    for _ in range(5):
        tab.locator("button.more").click()
    assert tab.locator(".file").first.locator(".added").count() == 5000
    tab.press("Fold all")

    tab.press("Send as one follow-up")
    tab.has(".command", "Taken")
    tab.get_by_role("tab", name="Transcript").click()
    tab.sees("Comments addressed.")
    [sent] = texts_sent(cli, "r")
    assert "cart.py, line 3:\n> return round(sum(items), 2)\nUse Decimal." in sent
    assert "notes, removed line 1:\n> one\nKeep this." in sent
    tab.audit("transcript")


def test_a_sign_in_outlasts_the_server_until_it_is_revoked(cli, tab, browser):
    cli("run", "-m", "Go", "--model", cli.script(["Gone.", "Back."]), "--run-id", "r")
    served, addresses = Served(cli), []
    tab.goto(f"{served.url}#/runs/r")
    tab.sees("Gone.")
    for event in ("request", "websocket"):
        tab.on(event, lambda each: addresses.append(each.url))
    bookmark = tab.url
    assert bookmark == f"http://{served.host}/#/runs/r" and not tab.context.cookies()

    tab.get_by_text("Export", exact=True).click()
    link = tab.get_by_role("link", name="Markdown").evaluate("link => link.href")
    tab.keyboard.press("Escape")
    tab.lacks(".menu a")
    with tab.expect_download() as download:
        tab.goto(link)
    assert "Gone." in download.value.path().read_text()
    for place, words in {
        "runs/%E0": "No such page",
        "runs/none": 'There is no run "none".',
    }.items():
        tab.open(place)
        tab.sees(words)
    tab.audit("no-such-run")

    tab.open("runs/last")
    tab.sees("Gone.")
    assert tab.url == bookmark
    served.process.kill()
    tab.sees("start it again with")
    tab.say("Are you there?")
    tab.has(".command.failed", "cannot be reached")
    tab.audit("server-down")
    again = Served(cli)
    assert again.host == served.host and again.token != served.token
    tab.lacks("#trouble p")
    tab.press("Send again")
    tab.sees("Back.")
    tab.goto("about:blank")
    tab.goto(bookmark)
    tab.sees("Back.")
    key = json.loads(tab.evaluate("localStorage['playbill:/:key']"))
    assert not any(secret in url for secret in (key, served.token) for url in [*addresses, link])

    with browser.new_context() as context:
        phone = Tab(context.new_page())
        phone.goto(f"{served.url}#/runs/r")
        phone.sees("This browser is not signed in.")
        phone.audit("sign-in")
        phone.get_by_label("Address or token").fill(again.url)
        phone.press("Sign in")
        phone.sees("Back.")
        tab.get_by_role("link", name="Sign-ins").click()
        tab.sees("this browser")
        tab.audit("sign-ins")
        tab.press("Revoke")
        phone.sees("sign-in was revoked")
        assert "Back." not in phone.content()
    assert cli("serve", "--sign-out").stdout == "Signed 1 browser out.\n"
    tab.sees("sign-in was revoked")


def test_commands_are_completed_and_modes_are_chosen(cli, tab):
    text = "---\ndescription: Review a <b>change</b>\nargument-hint: PR\n---\nLook at $1."
    cli.write(".claude/commands/review.md", text)
    with ModelServer(["Looked."]) as server:
        served = Served(cli, *model_options(cli, server))
        tab.goto(f"{served.url}#/new")
        tab.get_by_label("Message").fill("/reveiw 12")
        tab.press("Start")
        tab.sees("Did you mean /review?")
        tab.get_by_label("Message").fill("/r")
        tab.locator(".completions li", has_text="Review a <b>change</b>").click()
        tab.keyboard.type("12")
        tab.press("Start")
        tab.sees("Looked.")
        tab.get_by_label("Mode").select_option("accept-edits")
        tab.sees("accept-edits mode", "header")
        tab.say("/plan")
        tab.has('.composer[data-mode="plan"]')
        tab.say("/cots")
        tab.sees("Did you mean /cost?")
        tab.press("Dismiss")
        tab.locator(".composer textarea").fill("/re")
        tab.has(".completions li", "/review")
        tab.audit("completion")
        for key in ("ArrowDown", "Enter"):
            tab.keyboard.press(key)
        assert tab.locator(".composer textarea").input_value() == "/review "
    assert [request.last for request in server.requests] == ["Look at 12."]
