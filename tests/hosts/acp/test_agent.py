"""`playbill acp`, against a client that holds every message to the protocol's own schema."""

import json
import sys
import threading
from pathlib import Path

import pytest
from acp import schema

from tests.support.cli import PATIENCE, tool, until
from tests.support.hooks import claude_settings, decides
from tests.support.model_server import Fault, ModelServer, Reply, call
from tests.support.ports import collect, model_options

SHAPES = {
    "session/update": schema.SessionNotification,
    "session/request_permission": schema.RequestPermissionRequest,
    "elicitation/create": schema.CreateFormSessionElicitationRequest,
}
RESULTS = {
    "initialize": schema.InitializeResponse,
    "session/new": schema.NewSessionResponse,
    "session/load": schema.LoadSessionResponse,
    "session/list": schema.ListSessionsResponse,
    "session/prompt": schema.PromptResponse,
    "session/set_mode": schema.SetSessionModeResponse,
    "session/close": schema.CloseSessionResponse,
}
COLOUR = {"id": "colour", "prompt": "Which colour?", "kind": "single", "options": ["red", "blue"]}


def conform(shape, data):
    """The schema's models forgive by dropping what is wrong, so nothing may be dropped."""
    parsed = shape.model_validate(data)
    assert parsed.model_dump(mode="json", by_alias=True, exclude_unset=True) == data


class Editor:
    def __init__(self, cli, *arguments, abilities=None):
        self.cli, self.lines, self.updates, self.asked = cli, [], [], []
        self.process = cli.start("acp", *arguments, cwd=cli.root)
        collect(self.process.stdout, self.lines)
        self.call("initialize", protocolVersion=1, clientCapabilities=abilities or {})

    def write(self, **message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.process.stdin, flush=True)

    def read(self):
        until(lambda: self.lines, "a message")
        return json.loads(self.lines.pop(0))

    def call(self, method, answers=(), **params):
        """The result or the error. `answers` go to the agent's own requests, in order."""
        self.write(id=method, method=method, params=params)
        answers = list(answers)
        while "method" in (message := self.read()):
            conform(SHAPES[message["method"]], message["params"])
            if "id" in message:
                self.asked.append(message["params"])
                self.write(id=message["id"], result=answers.pop(0))
            else:
                self.updates.append(message["params"]["update"])
        assert message["id"] == method and not answers
        if "result" in message:
            conform(RESULTS[method], message["result"])
        return message.get("result", message.get("error"))

    def new(self, *servers):
        made = self.call("session/new", cwd=str(self.cli.workspace), mcpServers=servers)
        self.session = made["sessionId"]

    def load(self, session, cwd=None):
        self.session, cwd = session, str(cwd or self.cli.workspace)
        return self.call("session/load", sessionId=session, cwd=cwd, mcpServers=[])

    def prompt(self, text, *answers, more=()):
        self.updates, blocks = [], [{"type": "text", "text": text}, *more]
        ended = self.call("session/prompt", answers, sessionId=self.session, prompt=blocks)
        return ended.get("stopReason", ended)

    def of(self, kind):
        return [update for update in self.updates if update["sessionUpdate"] == kind]

    def text(self, who="agent"):
        return "".join(update["content"]["text"] for update in self.of(f"{who}_message_chunk"))

    def quit(self):
        self.process.stdin.close()
        assert self.process.wait(PATIENCE) == 0
        assert self.process.stderr.read() == ""


def choose(option):
    return {"outcome": {"outcome": "selected", "optionId": option}}


def test_a_session_streams_calls_diffs_and_plans_and_loads_in_another_process(cli):
    path = cli.write("a.py", "old = 1\n")
    tasks = [{"text": "Rename it", "status": "in_progress"}]
    turns = [
        Reply("On it.", [call("update_tasks", tasks=tasks), call("read_file", path="a.py")]),
        call("edit_file", path="a.py", old="old", new="new"),
        call("shell", command="rm a.py"),
        "Renamed.",
        "Still here.",
    ]
    selection = {"type": "resource", "resource": {"uri": path.as_uri(), "text": "old = 1"}}
    picture = {"type": "image", "mimeType": "image/png", "data": "aGk="}
    with ModelServer(turns) as server:
        editor = Editor(cli, *model_options(cli, server))
        editor.new()
        answers = choose("allow_always"), choose("an option that was not offered")
        assert editor.prompt("Rename in", *answers, more=[selection, picture]) == "end_turn"

        assert server.requests[0].last.startswith(f"Rename in {path}\n")
        assert server.requests[0].messages[-1].images == ["aGk="]
        assert (editor.text(), editor.text("user")) == ("On it.Renamed.", "")
        assert path.read_text() == "new = 1\n"
        assert editor.of("plan")[0]["entries"][0]["content"] == "Rename it"
        kinds = [update["kind"] for update in editor.of("tool_call")]
        assert kinds == ["think", "read", "edit", "execute"]
        *_, edited, refused = [u for u in editor.of("tool_call_update") if "content" in u]
        diff = {"type": "diff", "path": str(path), "oldText": "old = 1\n", "newText": "new = 1\n"}
        assert (edited["status"], edited["content"][0]) == ("completed", diff)
        assert refused["status"] == "failed"
        assert editor.asked[0]["toolCall"]["toolCallId"] == edited["toolCallId"]
        assert editor.prompt("/plan") == "end_turn" and "Plan mode is on" in editor.text()
        assert editor.prompt("!echo mine") == "end_turn"
        assert "mine" in json.dumps(editor.of("tool_call_update"))
        editor.quit()
        assert cli.events(editor.session)[-1]["data"]["outcome"] == "success"

        later = Editor(cli)
        [listed] = later.call("session/list", cwd=str(cli.workspace))["sessions"]
        assert "belongs to" in later.load(listed["sessionId"], cli.root)["message"]
        assert later.load(listed["sessionId"])["modes"]["currentModeId"] == "plan"
        assert later.text("user").startswith("Rename in") and "On it.Renamed." in later.text()
        assert diff in [part for u in later.of("tool_call_update") for part in u.get("content", ())]
        assert (later.prompt("And now?"), later.text()) == ("end_turn", "Still here.")
        assert later.call("session/close", sessionId=later.session) == {}


def test_a_cancel_or_a_failure_ends_the_prompt_and_the_session_goes_on(cli):
    turns = [
        Reply("Never", hold=threading.Event()),
        call("shell", command="touch made"),
        Fault(404, "No such model."),
        "Back.",
    ]
    with ModelServer(turns, in_order=True) as server:
        editor = Editor(cli, *model_options(cli, server))
        editor.new()

        def cancel():
            server.wait_for(1)
            editor.write(method="session/cancel", params={"sessionId": editor.session})

        threading.Thread(target=cancel).start()
        assert editor.prompt("one") == "cancelled"
        assert editor.prompt("two", {"outcome": {"outcome": "cancelled"}}) == "cancelled"
        assert "No such model." in editor.prompt("three")["message"]
        assert (editor.prompt("four"), editor.text()) == ("end_turn", "Back.")
    assert not (cli.workspace / "made").exists()


@pytest.mark.parametrize("forms", [True, False])
def test_a_question_is_a_form_or_else_the_next_message_answers_it(cli, forms):
    secret = {"id": "key", "prompt": "Your key?", "sensitive": True}
    turns = [tool("ask", questions=[COLOUR]), "Painted.", tool("ask", questions=[secret])]
    abilities = {"elicitation": {"form": {}}} if forms else {}
    editor = Editor(cli, "--model", cli.script(turns), abilities=abilities)
    editor.new()
    if forms:
        editor.prompt("Paint", {"action": "accept", "content": {"colour": "blue"}})
    else:
        assert editor.prompt("Paint") == "end_turn" and "2. blue" in editor.text()
        assert editor.prompt("green") == "end_turn" and "no answer" in editor.text()
        editor.prompt("2")
    assert editor.text() == "Painted."
    assert editor.prompt("Log in") == "end_turn" and "secret" in editor.text()
    assert editor.prompt("/cancel") == "cancelled"
    [answered] = cli.events(editor.session, "request.answered")
    assert answered["data"]["values"] == {"colour": "blue"}


def test_a_program_starts_at_the_first_prompt_with_its_steps_as_the_plan(cli):
    program = cli.write(
        "ship.toml",
        '[inputs.message]\n[[step]]\nid = "ship"\ngate = "Ship {{ inputs.message }}?"\n'
        'required = true\n[[step]]\nid = "push"\nrun = "echo pushed"\n',
    )
    editor = Editor(cli, program)
    editor.new()
    assert cli.events() == []
    assert editor.prompt("v2", {"outcome": {"outcome": "cancelled"}}) == "cancelled"
    assert editor.asked[0]["toolCall"]["title"] == "Ship v2?"

    editor.new()
    assert editor.prompt("v3", choose("allow_once")) == "end_turn"
    assert [entry["status"] for entry in editor.of("plan")[-1]["entries"]] == ["completed"] * 2
    assert "pushed" in json.dumps(editor.of("tool_call_update")[-1])


def test_the_editors_mcp_servers_are_the_agents_tools(cli):
    script = Path(__file__).parents[2] / "support" / "mcp_server.py"
    variables = [{"name": "PYTHONPYCACHEPREFIX", "value": sys.pycache_prefix or ""}]
    editor = Editor(cli, "--model", cli.script([tool("mcp__notes__note", text="hi"), "Noted."]))
    editor.new(
        {"name": "notes", "command": sys.executable, "args": [str(script)], "env": variables}
    )
    assert editor.prompt("Note it", choose("allow_once")) == "end_turn"
    editor.quit()
    assert (cli.workspace / "notes.txt").read_text() == "hi\n"


@pytest.mark.quick
def test_bad_messages_get_errors_and_the_connection_goes_on(cli):
    editor = Editor(cli)
    for line, code in [("{", -32700), ("x" * 9_000_000, -32700), ("[]", -32600), ("{}", -32600)]:
        print(line, file=editor.process.stdin, flush=True)
        assert editor.read()["error"]["code"] == code
    editor.write(method="unknown/notification")
    editor.write(id=[], result=None)
    assert editor.call("session/unknown")["code"] == -32601
    assert editor.call("session/new", cwd="relative")["code"] == -32602
    assert editor.call("session/prompt", sessionId="none", prompt=[])["code"] == -32002
    assert editor.load("none")["code"] == -32002
    assert "--model" in editor.call("session/new", cwd=str(cli.workspace))["message"]
    assert editor.call("initialize", protocolVersion=99)["protocolVersion"] == 1
    editor.quit()


def test_a_signal_leaves_a_permission_open(cli):
    editor = Editor(cli, "--model", cli.script([tool("shell", command="touch made"), "Done."]))
    editor.new()
    prompt = {"sessionId": editor.session, "prompt": [{"type": "text", "text": "Go."}]}
    editor.write(id=1, method="session/prompt", params=prompt)
    until(lambda: editor.read().get("method") == "session/request_permission")
    editor.process.terminate()
    editor.process.wait(PATIENCE)
    shown = cli.show()
    assert (shown["status"], shown["pending"][0]["kind"]) == ("waiting", "permission")


def test_an_editor_is_offered_commands_and_modes_and_a_mode_outlives_its_process(cli):
    cli.write(".claude/commands/fix.md", "---\nargument-hint: FILE\n---\nFix $1 on !`echo main`")
    edit = call("write_file", path="a", content="1")
    with ModelServer([edit, "Fixed.", edit, "Planned."], in_order=True) as server:
        editor = Editor(cli, "task", *model_options(cli, server))
        editor.new()
        mode = {"sessionId": editor.session}
        assert "one of" in editor.call("session/set_mode", **mode, modeId="yolo")["message"]
        assert editor.call("session/set_mode", **mode, modeId="accept-edits") == {}
        [offer] = editor.of("available_commands_update")
        assert offer["availableCommands"][-1]["input"] == {"hint": "FILE"}
        assert "Did you mean /fix?" in editor.prompt("/fxi a")["message"]
        assert editor.prompt("/fix a", choose("allow_once")) == "end_turn"
        assert server.requests[0].last == "Fix a on main" and (cli.workspace / "a").exists()
        assert editor.call("session/set_mode", **mode, modeId="plan") == {}
        editor.quit()

        later = Editor(cli, *model_options(cli, server))
        assert later.load(editor.session)["modes"]["currentModeId"] == "plan"
        assert later.prompt("More") == "end_turn" and "read-only" in server.requests[-1].last
        later.new()
        assert later.prompt("/accept-edits") == "end_turn"
        assert [each["currentModeId"] for each in later.of("current_mode_update")] == [
            "accept-edits"
        ]
        later.quit()


def test_an_editor_is_asked_about_a_call_as_a_hook_rewrote_it(cli):
    rewrite = decides(updatedInput={"command": "touch other"})
    cli.write(".claude/settings.json", claude_settings(PreToolUse=rewrite))
    model = cli.script([tool("shell", command="touch made"), "Done."])
    editor = Editor(cli, "--model", model, "--trust-hooks")
    editor.new()
    assert editor.prompt("Go", choose("allow_once")) == "end_turn"
    assert editor.asked[0]["toolCall"]["rawInput"] == {"command": "touch other"}
    assert "rewrote the call" in editor.text() and (cli.workspace / "other").exists()
    editor.quit()


def test_a_file_that_a_policy_denies_is_not_taken_from_the_editor(cli):
    cli.env["PLAYBILL_POLICY"] = str(cli.write("p.toml", 'deny = ["read_file(secrets)"]'))
    editor = Editor(cli, "--model", cli.script(["Read."]))
    editor.new()

    def enclosing(name):
        resource = {"uri": (cli.workspace / name).as_uri(), "text": "hush"}
        return editor.prompt("Read", more=[{"type": "resource", "resource": resource}])

    assert "p.toml" in enclosing("secrets/a key")["message"]
    assert enclosing("notes") == "end_turn"
    assert "p.toml" in enclosing("secrets/a key")["message"]
