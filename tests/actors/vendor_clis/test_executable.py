"""The commands that need no CLI, served in this process."""

import json
from pathlib import Path

import pytest
import trio
from hypothesis import given, settings
from hypothesis import strategies as st

from playbill_actors.vendor_clis.executable import serve

NAMES = ("claude", "codex", "gemini", "opencode")
NO_CLI = {"PATH": "/nonexistent"}
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
BYPASS = {
    "claude": "--dangerously-skip-permissions",
    "codex": 'approval_policy="never"',
    "gemini": "--yolo",
    "opencode": "--auto",
}


def ask(command, provider="claude", environment=NO_CLI, **fields):
    request = {"schemaVersion": 1, "command": command, "provider": provider, **fields}
    return trio.run(serve, json.dumps(request).encode(), environment)


def build(provider, context="Fix it", **options):
    options.setdefault("cliFeatures", {"supportsModel": True})
    reply, code = ask("build-command", provider, context=context, options=options)
    assert code == 0, reply
    return reply


def lines(*messages):
    return "\n".join(json.dumps(message, ensure_ascii=False) for message in messages)


@pytest.mark.parametrize(
    ("body", "code", "exit_code"),
    [
        (b"", "malformed-json", 2),
        (b"\xff{", "malformed-json", 2),
        (b'{"schemaVersion": NaN}', "malformed-json", 2),
        (b"[]", "invalid-request", 2),
        (b"{}", "unsupported-schema-version", 2),
        (b'{"schemaVersion": true}', "unsupported-schema-version", 2),
        (b'{"schemaVersion": 1}', "missing-field", 2),
        (b'{"schemaVersion": 1, "command": "dance"}', "unknown-command", 3),
        (b'{"schemaVersion": 1, "command": "probe"}', "missing-field", 2),
        (b'{"schemaVersion": 1, "command": "probe", "provider": "x"}', "unknown-provider", 4),
    ],
)
def test_a_bad_request_gets_its_error_code_and_exit_code(body, code, exit_code):
    reply, exited = trio.run(serve, body, NO_CLI)
    assert (reply["ok"], reply["error"]["code"], exited) == (False, code, exit_code)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_request_saved_by_a_windows_tool_is_read(encoding):
    text = '{"schemaVersion": 1, "command": "classify-error",\r\n"provider": "OpenAI", "error": ""}'
    reply, code = trio.run(serve, text.encode(encoding), NO_CLI)
    assert (code, reply["provider"]) == (0, "codex")


@pytest.mark.parametrize(
    ("fields", "code", "field"),
    [
        ({"context": ""}, "missing-field", "context"),
        ({"options": []}, "invalid-field", "options"),
        ({"timeoutMs": "soon"}, "invalid-field", "timeoutMs"),
        ({"cwd": "/nonexistent"}, "invalid-field", "cwd"),
        ({"env": {"A": 1}}, "invalid-field", "env.A"),
        ({"env": {"PATH=/x:": "y"}}, "invalid-field", "env.PATH=/x:"),
        ({"options": {"command": "sh"}}, "forbidden-field", "options.command"),
        ({"options": {"commandArgs": None}}, "forbidden-field", "options.commandArgs"),
        ({"options": {"outputFormat": "xml"}}, "invalid-field", "options.outputFormat"),
        ({"options": {"jsonSchema": {"type": 3}}}, "invalid-field", "options.jsonSchema"),
        ({"options": {"resumeSessionId": "--yolo"}}, "invalid-field", "options.resumeSessionId"),
        ({"options": {"mcpConfig": ["--settings"]}}, "invalid-field", "options.mcpConfig[0]"),
        ({"options": {"modelSpec": {"model": "-x"}}}, "invalid-field", "options.modelSpec.model"),
        ({"env": {"k": "a"}, "options": {"authEnv": {"K": "b"}}}, "forbidden-field", "env.k"),
    ],
)
def test_a_bad_field_is_named(fields, code, field):
    reply, exited = ask("invoke", **{"context": "Go", **fields})
    assert (reply["error"]["code"], reply["error"]["field"], exited) == (code, field, 2)


@pytest.mark.parametrize(
    "name",
    [
        "Path",
        "pathext",
        "LD_AUDIT",
        "dyld_x",
        "Node_Options",
        "BASH_ENV",
        "ENV",
        "ZDOTDIR",
        "PYTHONSTARTUP",
        "PERL5OPT",
        "RUBYOPT",
        "BUN_OPTIONS",
        "JAVA_TOOL_OPTIONS",
        "SHELL",
        "gemini_cli_trust_workspace",
    ],
)
def test_a_request_cannot_set_what_decides_the_code_that_runs(name):
    for fields in ({"env": {name: "x"}}, {"options": {"authEnv": {name: "x"}}}):
        reply, exited = ask("build-command", "gemini", context="Go", **fields)
        assert (reply["error"]["code"], exited) == ("forbidden-field", 2)


@pytest.mark.parametrize("provider", NAMES)
def test_the_bypass_flag_is_passed_only_on_request(provider):
    assert BYPASS[provider] not in build(provider)["result"]["commandSpec"]["args"]
    assert BYPASS[provider] in build(provider, autoApprove=True)["result"]["commandSpec"]["args"]


@pytest.mark.parametrize(
    ("provider", "options", "mode"),
    [
        ("claude", {}, "strict"),
        ("claude", {"outputFormat": "text"}, "prompt"),
        ("claude", {"strictSchema": False}, "prompt"),
        ("claude", {"cliFeatures": {"supportsJsonSchema": False}}, "prompt"),
        ("codex", {"jsonSchema": {"type": "object"}}, "prompt"),
        ("gemini", {"cliFeatures": {"supportsJsonSchema": True}}, "prompt"),
        ("opencode", {}, "prompt"),
    ],
)
def test_the_schema_mode_says_what_the_cli_really_enforces(provider, options, mode):
    reply = build(provider, **{"jsonSchema": SCHEMA, "outputFormat": "json", **options})
    assert reply["result"]["schemaMode"] == mode
    assert ("JSON Schema" in reply["result"]["commandSpec"]["args"][-1]) == (mode == "prompt")
    assert bool(reply["warnings"]) == (mode == "prompt" and "strictSchema" not in options)


def test_codex_gets_a_closed_schema_in_a_private_file_that_the_caller_removes():
    spec = build("codex", jsonSchema=json.dumps(SCHEMA))["result"]["commandSpec"]
    (path,) = map(Path, spec["cleanup"])
    mode, written = path.stat().st_mode & 0o777, json.loads(path.read_text())
    path.unlink()
    assert str(path) in spec["args"]
    assert (mode, written) == (0o600, SCHEMA | {"additionalProperties": False})


def test_a_level_picks_the_model_unless_one_is_named():
    def args(provider, **spec):
        return build(provider, modelSpec=spec)["result"]["commandSpec"]["args"]

    assert "haiku" in args("claude", level="level1")
    assert "haiku" not in args("claude", level="level1", model="opus")
    assert 'model_reasoning_effort="xhigh"' in args("codex", level="level3")


@pytest.mark.parametrize(
    ("provider", "options"),
    [
        ("claude", {"resumeSessionId": "s1", "cliFeatures": {"supportsResume": False}}),
        ("gemini", {"mcpConfig": ["servers.json"]}),
    ],
)
def test_what_cannot_be_left_out_is_refused(provider, options):
    reply, code = ask("build-command", provider, context="Go", options=options)
    assert (reply["error"]["code"], code) == ("unsupported-capability", 4)


def test_a_prompt_that_fits_no_argument_is_built_for_stdin():
    reply = build("codex", "x" * 200_000)
    spec = reply["result"]["commandSpec"]
    assert (spec["args"][-1], len(spec["stdin"])) == ("-", 200_000)
    assert reply["warnings"][0]["code"] == "codex-prompt-on-stdin"


def test_probe_reads_capabilities_from_help_and_tells_only_whether_a_key_is_present():
    environment = NO_CLI | {"ANTHROPIC_API_KEY": "inherited-value"}
    reply, _ = ask("probe", "ANTHROPIC", environment, helpText="--model --resume")
    result = reply["result"]
    assert result["capabilities"]["supportsResume"] is True
    assert result["capabilities"]["supportsJsonSchema"] is False
    assert [entry["present"] for entry in result["credentials"]] == [True, False, False]
    assert "inherited-value" not in json.dumps(reply)


def test_a_missing_cli_is_unavailable_and_its_invocation_a_permanent_failure():
    assert ask("probe")[0]["result"]["available"] is False
    reply, code = ask("invoke", context="Go")
    assert (code, reply["result"]["category"]) == (0, "permanent")
    assert "npm install -g @anthropic-ai/claude-code" in reply["result"]["failure"]


def test_garbage_and_unknown_lines_become_diagnostics_and_the_rest_is_parsed():
    said = {"type": "message", "role": "assistant", "content": "a\u2028b"}
    stdout = '\ufeff{"type": "init"}\r\n{"cut\r\nplain\r\n\r\n' + lines({"type": "novel"}, said)
    result = ask("parse-output", "gemini", stdout=stdout, stderr="a warning")[0]["result"]
    assert result["events"] == [{"type": "text", "text": "a\u2028b"}]
    assert [(d["kind"], d["line"]) for d in result["diagnostics"]] == [
        ("parse-error", 2),
        ("parse-error", 3),
        ("unknown-event", 5),
    ]


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.tuples(st.lists(st.text("ab ", min_size=1), min_size=1), st.booleans())))
def test_claude_s_text_appears_once_whether_or_not_it_was_streamed(replies):
    messages = []
    for pieces, streamed in replies:
        for piece in pieces if streamed else ():
            delta = {"type": "content_block_delta", "delta": {"type": "text_delta", "text": piece}}
            messages.append({"type": "stream_event", "event": delta})
        content = [{"type": "text", "text": "".join(pieces)}]
        messages.append({"type": "assistant", "message": {"content": content}})
    events = ask("parse-output", stdout=lines(*messages))[0]["result"]["events"]
    assert "".join(e["text"] for e in events) == "".join("".join(p) for p, _ in replies)


def test_secrets_are_replaced_wherever_a_cli_prints_them():
    key, shaped = 'pass"word-1234', "sk-" + "a1" * 12
    stdout = lines(
        {"type": "message", "role": "assistant", "content": key[:6]},
        {"type": "message", "role": "assistant", "content": f"{key[6:]} 1"},
        {"type": "tool_use", "parameters": {"api_key": "unheard-of", "q": shaped, "key": "F1"}},
    )
    broken = f"\n{{broken {json.dumps(key)}"
    reply, _ = ask("parse-output", "gemini", stdout=stdout + broken, env={"MY_KEY": key, "N": "1"})
    text, call = reply["result"]["events"]
    assert text["text"] == "[REDACTED:MY_KEY] 1"
    assert call["input"] == {"api_key": "[REDACTED:api_key]", "q": "[REDACTED:secret]", "key": "F1"}
    assert "word-1234" not in json.dumps(reply)
    assert {"kind": "env", "key": "MY_KEY"} in reply["redactions"]


def test_a_built_command_names_its_credentials_without_their_values():
    spec = build("codex", authEnv={"OPENAI_API_KEY": "abc"})["result"]["commandSpec"]
    assert spec["env"] == {n: f"[REDACTED:{n}]" for n in ("OPENAI_API_KEY", "CODEX_API_KEY")}


def test_classify_error_gives_the_verdict_with_its_evidence():
    error = {"status": 401, "message": "bad key hunter2-hunter2"}
    reply, _ = ask("classify-error", error=error, env={"ANTHROPIC_API_KEY": "hunter2-hunter2"})
    assert reply["result"] == {
        "classification": {"retryable": False, "kind": "status-permanent"},
        "category": "auth",
        "evidence": {"message": "bad key [REDACTED:ANTHROPIC_API_KEY]", "status": 401},
    }
