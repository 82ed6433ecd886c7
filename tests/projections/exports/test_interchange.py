"""The formats that other tools read, checked with those tools' own classes."""

import json
import tracemalloc
import zipfile
from base64 import b64encode

import pytest
from atif import Trajectory
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from playbill_actors.models.script_file import ScriptedCall, load_script
from playbill_events.agent import AgentPrompted, ModelCalled, ModelFailed, ModelReplied
from playbill_events.messages import AssistantMessage, ToolCall
from playbill_events.tools import ToolStarted
from tests.support.logs import MODEL, Log, long_run, release

TEXT_FORMATS = ["jsonl", "html", "md", "csv", "atif", "otlp"]


def strict_json(text):
    return json.loads(text, parse_constant=pytest.fail)


def spans_of(path):
    request = strict_json(path.read_text())
    for span in request["resourceSpans"][0]["scopeSpans"][0]["spans"]:
        # OTLP's one departure from protobuf's JSON mapping is that ids are hex.
        for key in {"traceId", "spanId", "parentSpanId"} & set(span):
            span[key] = b64encode(bytes.fromhex(span[key])).decode()
    return list(
        ParseDict(request, ExportTraceServiceRequest()).resource_spans[0].scope_spans[0].spans
    )


def attributes(span):
    return {
        pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in span.attributes
    }


def crashed(store):
    log = Log(store).add("agent", AgentPrompted("Go."), ModelCalled(MODEL, "", 1))
    log.add("agent", ModelFailed("rate-limit", "Slow down."))
    calls = [
        ToolCall("a", "shell", {"n": float("nan"), "s": "NaN"}),
        ToolCall("b", "x", broken="{"),
    ]
    log.reply("agent", calls=calls).add("agent", ToolStarted("a", "shell")).commit()


def test_atif_validates_and_embeds_the_subagent(store, export):
    release(store)
    root = Trajectory.model_validate(strict_json(export("atif").read_text()))
    turns = [step for step in root.steps if step.source == "agent"]
    assert [[call.function_name for call in step.tool_calls or ()] for step in turns] == [
        *(["read_file", "spawn_agent"], ["edit_file", "shell", "shell"], [])
    ]
    assert turns[1].observation.results[2].content == "42 passed · naïve ✓"
    [child] = root.subagent_trajectories
    [reference] = turns[0].observation.results[1].subagent_trajectory_ref
    assert reference.trajectory_id == child.trajectory_id
    assert [step.message for step in child.steps] == ["Find callers.", "Only checkout calls it."]
    totals = root.final_metrics
    assert (totals.total_prompt_tokens, totals.total_cached_tokens) == (3600, 2700)
    assert child.final_metrics.total_cost_usd == 0.002
    assert root.extra == {"program": "release", "status": "success"}


def test_atif_of_a_crashed_run_keeps_the_calls_that_have_no_result(store, export):
    crashed(store)
    root = Trajectory.model_validate(strict_json(export("atif").read_text()))
    assert [call.arguments for call in root.steps[-1].tool_calls] == [{"n": None, "s": "NaN"}, {}]
    assert root.extra["status"] == "crashed"


def test_otlp_parses_and_forms_one_tree(store, export):
    release(store)
    spans = spans_of(export("otlp"))
    by_id = {span.span_id: span for span in spans}
    assert len(by_id) == len(spans)
    assert {(len(s.trace_id), len(s.span_id)) for s in spans} == {(16, 8)}

    def lineage(span):
        if not span.parent_span_id:
            return [span.name]
        parent = by_id[span.parent_span_id]
        assert parent.start_time_unix_nano <= span.start_time_unix_nano <= span.end_time_unix_nano
        return [*lineage(parent), span.name]

    assert max(map(lineage, spans), key=len) == [
        *("invoke_workflow release", "step fix", "invoke_agent fix", "execute_tool spawn_agent"),
        *("invoke_agent fix/agent/r1-2", "chat test-model"),
    ]
    chats = [attributes(span) for span in spans if span.name.startswith("chat")]
    assert sum(chat["gen_ai.usage.input_tokens"] for chat in chats) == 3900
    assert {chat["gen_ai.provider.name"] for chat in chats} == {"anthropic"}
    assert not any("gen_ai.output.messages" in chat for chat in chats)
    assert [attributes(s)["error.type"] for s in spans if s.status.code == 2] == ["exit", "denied"]


def test_otlp_with_content_gives_each_message_once(store, export):
    release(store)
    chats = [attributes(s) for s in spans_of(export("otlp", "--content")) if s.kind == 3]
    heard = [[m["role"] for m in json.loads(chat["gen_ai.input.messages"])] for chat in chats]
    assert heard == [["user"], ["user"], ["tool"] * 2, ["tool"] * 3]


def test_otlp_of_a_crashed_run_closes_every_span(store, export):
    crashed(store)
    spans = [attributes(span) for span in spans_of(export("otlp", "--content"))]
    assert [span.get("error.type") for span in spans] == ["rate-limit", None, None, None, "crashed"]
    assert [bool(span.get("playbill.unfinished")) for span in spans[2:4]] == [True, True]


def test_a_script_leaves_out_summaries_and_joins_a_vendors_remarks_to_its_calls(store, export):
    log = Log(store).add("agent", ModelCalled(MODEL, "", 1, "compact"))
    log.add("agent", ModelReplied(AssistantMessage("A summary.")), ModelCalled(MODEL, "", 1))
    log.add("agent", ModelReplied(AssistantMessage("Looking."), stop="partial"))
    call = ToolCall("a", "shell", {"command": "ls"})
    log.add("agent", ModelReplied(AssistantMessage(calls=(call,)), stop="partial"))
    log.add("agent", ModelReplied(AssistantMessage("Done."))).finish()
    turns = load_script(export("script")).agents[0].turns
    calls = (ScriptedCall("shell", '{"command": "ls"}', "a"),)
    assert [(t.text.strip(), t.calls) for t in turns] == [("Looking.", calls), ("Done.", ())]


@pytest.mark.parametrize("format", [*TEXT_FORMATS, "bundle"])
def test_no_content_leaves_none(store, export, format):
    release(store, say="CONFIDENTIAL")

    def text(flag):
        path = export(format, flag)
        if format != "bundle":
            return path.read_text()
        with zipfile.ZipFile(path) as archive:
            return b"".join(map(archive.read, archive.namelist())).decode()

    assert "CONFIDENTIAL" in text("--content")
    bare = text("--no-content")
    assert not any(word in bare for word in ("CONFIDENTIAL", "prices", "pytest", "/srv/shop"))
    assert "maintainer" in bare


def test_a_run_that_only_started_exports_in_every_format(store, export):
    Log(store).commit()
    assert len(Trajectory.model_validate_json(export("atif").read_text()).steps) == 1
    assert len(spans_of(export("otlp"))) == 1
    script = load_script(export("script"))
    assert (script.agents, script.turns) == ((), ())
    for format in ("jsonl", "html", "md", "csv"):
        assert "r1" in export(format).read_text()


def test_memory_does_not_grow_with_the_run(store, export, monkeypatch):
    monkeypatch.setattr("playbill_events.store.base.PAGE", 50)
    monkeypatch.setattr("playbill_hosts.export.output._BUFFERED", 10_000)
    long_run(store, "short", 500), long_run(store, "long", 2000)

    def peak(format, name):
        tracemalloc.start()
        try:
            export(format, "--content", name=name)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    # The long run has 600 KB more of content.
    for format in [*TEXT_FORMATS, "script", "bundle"]:
        export(format, name="short")
        assert peak(format, "long") - peak(format, "short") < 250_000, format
