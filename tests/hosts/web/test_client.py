"""The web client, in real Chromium: one part at a time. `test_sittings.py` has whole sittings."""

import threading

import pexpect

from tests.support.cli import PATIENCE, PLAYBILL, tool, until
from tests.support.model_server import ModelServer, Reply, call
from tests.support.ports import Served, model_options

COLOUR = {"id": "colour", "prompt": "Which colour?", "kind": "single", "options": ["red", "blue"]}
MARKUP = '<img src=x onerror="document.title=1"> <script>document.title=1</script>'
RELEASE = """
[[step]]
id = "write"
run = "echo 'a new line' > notes.txt"

[[step]]
id = "ship"
gate = "Push the branch?"
required = true

[[step]]
id = "push"
run = "touch pushed"
"""


def test_a_question_opened_in_the_terminal_is_answered_in_the_browser_after_it_leaves(cli, tab):
    model = cli.script([tool("ask", questions=[COLOUR]), "Painted."])
    arguments = ["run", "-m", "Paint it", "--no-tui", "--serve", "--model", model]
    terminal = pexpect.spawn(
        PLAYBILL[0], PLAYBILL[1:] + arguments, cwd=cli.workspace, env=cli.env, timeout=PATIENCE
    )
    with terminal:
        terminal.expect(rb"(http://\S+)\s")
        url = terminal.match[1].decode()
        terminal.expect("Question: Which colour")
        tab.goto(url)
        tab.get_by_text("Another frontend has this run").wait_for()

        terminal.sendeof()
        tab.get_by_text("Another frontend has this run").wait_for(state="hidden")
        tab.get_by_label("blue").check()
        tab.button("Answer").click()
        tab.get_by_text("Painted.").wait_for()
        tab.get_by_text("The run has ended").wait_for()
        terminal.expect(pexpect.EOF)
        assert terminal.wait() == 0
    answered = cli.events("last", "request.answered")[0]["data"]
    assert (answered["values"], answered["by"]) == ({"colour": "blue"}, "web")


def test_a_run_is_started_steered_and_exported_in_the_browser(cli, tab):
    pause, requested = threading.Event(), []
    turns = [
        Reply(
            f"**Bold** {MARKUP} ![x](https://other.example/x.png) [y](javascript:alert(1))",
            [call("write_file", path="a.html", content=MARKUP + "\n")],
        ),
        call("shell", command="rm a.html"),
        Reply("Streaming begins and is never finished", pause=pause),
    ]
    with ModelServer(turns) as server:
        served = Served(cli, *model_options(cli, server))
        tab.on("request", lambda request: requested.append(request.url))
        tab.goto(served.url)
        tab.get_by_label("Message").fill(f"Write {MARKUP}")
        tab.button("Start").click()
        tab.locator(".request .added", has_text=MARKUP).wait_for()
        tab.button("Allow").click()
        tab.locator(".request pre", has_text="rm a.html").wait_for()
        tab.get_by_label("Reason").fill("Keep it")
        tab.button("Deny").click()
        tab.locator(".reply.streaming").wait_for()
        tab.button("Cancel turn").click()
        tab.get_by_text("Interrupted.").wait_for()
        tab.locator(".composer textarea").fill("/help")
        tab.keyboard.press("Enter")
        tab.locator(".notice", has_text="/compact").wait_for()

        assert "Keep it" in server.requests[2].last
    assert tab.locator(".prose strong").inner_text() == "Bold"
    assert MARKUP in tab.locator(".prose").first.inner_text()
    assert tab.locator("main img, main script, main a[href^=javascript]").count() == 0
    assert all(url.startswith(f"http://{served.host}/") for url in requested)

    tab.get_by_role("tab", name="Changes (1)").click()
    tab.locator(".file .added", has_text=MARKUP).wait_for()
    tab.get_by_text("Export", exact=True).click()
    with tab.expect_download() as download:
        tab.get_by_role("link", name="Markdown").click()
    assert "rm a.html" in download.value.path().read_text()
    tab.button("End").click()
    tab.locator(".badge", has_text="success").wait_for()


def test_a_parked_gate_is_approved_at_phone_width_across_a_broken_connection(cli, tab):
    cli("run", cli.write("release.toml", RELEASE), "--run-id", "r", code=3)
    served, addresses = Served(cli), []
    tab.set_viewport_size({"width": 375, "height": 667})
    # The page's own sockets, of which the first is cut in the middle of the run.
    tab.add_init_script(
        """
        let cut = false;
        window.WebSocket = class extends WebSocket {
          constructor(...given) {
            super(...given);
            this.addEventListener("message", ({ data }) => {
              if (!cut && data.includes("Resumed.")) (cut = true), this.close();
            });
          }
        };
        """
    )
    tab.on("websocket", lambda socket: addresses.append(socket.url))
    tab.goto(served.url)
    tab.get_by_role("link", name="Push the branch?").click()
    tab.locator(".request .added", has_text="a new line").wait_for()
    box = tab.button("Approve").bounding_box()
    assert box["height"] >= 44 and box["y"] + box["height"] <= 667
    assert tab.evaluate("document.documentElement.scrollWidth") == 375

    tab.button("Approve").click()
    tab.locator(".badge", has_text="success").wait_for()
    last = cli.wait_for("run.finished", "r", 2)["seq"]
    assert until((cli.workspace / "pushed").exists)
    tab.sees("Finished.")
    assert tab.get_by_text("Resumed.").count() == 1
    assert until(lambda: tab.wait_for_timeout(20) or addresses[1:])

    tab.get_by_role("tab", name="Events").click()
    tab.locator(f"[data-seq='{last}']").wait_for()
    shown = tab.eval_on_selector_all("[data-seq]", "rows => rows.map(row => +row.dataset.seq)")
    assert shown == list(range(1, last + 1))


def test_a_damaged_run_is_shown_as_far_as_it_is_sound(cli, tab):
    cli("run", "-m", "Go.", "--run-id", "cut", "--model", cli.script(["The sound part."]))
    cli.replays, kept = False, cli.events(type="model.replied")[0]["seq"]
    with cli.store() as store:
        store._execute("DELETE FROM events WHERE originator_version > ?", kept)
    tab.goto(f"{Served(cli).url}#/runs/cut")
    tab.get_by_text("The sound part.").first.wait_for()
    tab.get_by_text(f"damaged at event {kept + 1}").first.wait_for()


def test_a_parked_run_shows_what_went_unmet_and_takes_a_secret(cli, tab):
    key = {"id": "key", "prompt": "The key?", "sensitive": True}
    turns = [tool("shell", command="echo '<b>'"), tool("ask", questions=[key]), "Thank you."]
    options = ("--model", cli.script(turns), "--run-id", "r", "--deny", "shell")
    cli("run", "-m", "Go.", *options, "--when-asked", "wait", code=3)
    tab.goto(Served(cli).url + "#/runs/r")
    tab.get_by_text("Denied by a rule: shell(echo '<b>')").wait_for()
    tab.locator("textarea.secret").fill("a-secret-of-ours")
    tab.button("Answer").click()
    tab.get_by_text("Thank you.").wait_for()
    assert len(cli.events("r", "request.opened")) == 1


def test_a_permission_shows_all_of_a_large_write_and_a_command_as_a_command(cli, tab):
    content = "".join(f"line_{number} = 0\n" for number in range(3000))
    like_a_diff = "--- $(touch sly)\n+++ b\n@@ -1 +1 @@\n-a\n+b"
    turns = [tool("write_file", path="a.py", content=content), tool("shell", command=like_a_diff)]
    served = Served(cli, "--model", cli.script(turns))
    tab.goto(f"{served.url}#/runs/{served.start(message='Go.')}")
    assert content in tab.locator(".request pre").text_content()
    tab.press("Deny")
    tab.has(".request pre", "--- $(touch sly)")


def test_the_rule_of_always_can_be_edited(cli, tab):
    turns = [tool("shell", command="touch a"), tool("shell", command="touch b"), "Both made."]
    options = ("--model", cli.script(turns), "--run-id", "r", "--when-asked", "wait")
    cli("run", "-m", "Go.", *options, code=3)
    tab.goto(Served(cli).url + "#/runs/r")
    rule = tab.get_by_label("Always allow adds:")
    assert rule.input_value() == "shell(touch a)"
    rule.fill("")
    tab.button("Always allow").click()
    tab.get_by_text("is not valid").wait_for()
    rule.fill("shell(touch *), edit_file({a,b}/**)")
    tab.button("Always allow").click()
    tab.get_by_text("Both made.").wait_for()
    assert cli.show("r")["settings"]["rules"]["allow"] == ["shell(touch *)", "edit_file({a,b}/**)"]
