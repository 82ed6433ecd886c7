"""What the pinned CLIs printed, read back. These need neither Node nor the CLIs."""

import json
from pathlib import Path

import pytest
import trio

from playbill_actors.vendor_clis.executable import serve

GOLDEN = Path(__file__).with_name("golden")

pytestmark = pytest.mark.parametrize("name", ["claude", "codex", "gemini", "opencode"])


def ask(command, name, **fields):
    request = {"schemaVersion": 1, "command": command, "provider": name, **fields}
    return trio.run(serve, json.dumps(request).encode(), {})[0]["result"]


def printed(name, suffix):
    return (GOLDEN / f"{name}.{suffix}").read_text()


def test_a_successful_run_reads_the_same_from_every_vendor(name):
    parsed = ask("parse-output", name, stdout=printed(name, "success.jsonl"))
    write, written, command, output, *texts, result = parsed["events"]

    assert parsed["diagnostics"] == [] and parsed["sessionId"]
    assert "a.txt" in json.dumps(write["input"]) and "cat a.txt" in command["input"]["command"]
    assert (written["toolId"], written["isError"]) == (write["toolId"], False)
    assert (output["toolId"], output["content"].strip()) == (command["toolId"], "hello")
    assert "".join(text["text"] for text in texts) == result["result"] == "All done."
    assert (result["success"], result["inputTokens"], result["outputTokens"]) == (True, 300, 30)


def test_a_refused_key_is_one_failed_result_of_the_category_auth(name):
    (result,) = ask("parse-output", name, stdout=printed(name, "unauthorized.jsonl"))["events"]
    assert result["success"] is False
    assert ask("classify-error", name, error=result["error"])["category"] == "auth"


def test_output_that_is_cut_anywhere_before_its_last_line_is_no_success(name):
    lines = printed(name, "success.jsonl").splitlines()
    for count in range(len(lines)):
        cut = "\n".join([*lines[:count], lines[count][:20]])
        assert not any(e.get("success") for e in ask("parse-output", name, stdout=cut)["events"])


def test_the_pinned_version_has_every_feature_that_its_vendor_offers(name):
    capabilities = ask("probe", name, helpText=printed(name, "options.txt"))["capabilities"]
    lacking = {feature for feature, present in capabilities.items() if present is False}
    assert lacking <= {"unknown", "supportsMcpConfig", "supportsJsonSchema", "supportsEffort"}
