import json

import pytest

from playbill import UsageError
from playbill_actors.models.openai_chat import Chat
from playbill_actors.models.protocol import ModelRequest
from playbill_events.agent import ModelCalled
from playbill_events.messages import UserMessage
from playbill_events.repairs import RequestRepaired
from playbill_events.run import RunNoted
from tests.actors.host.test_input import chat
from tests.support.model_server import Fault, ModelServer, call
from tests.support.toolbench import by_prompt

LACKS = Fault(400, "This model does not support effort level 'max'. Supported levels: low, high.")


def efforts(requests):
    return [request.body.get("reasoning_effort") for request in requests]


@pytest.mark.parametrize(
    ("model", "field", "value"),
    [
        ("anthropic/claude-sonnet-5-5", "output_config", {"effort": "high"}),
        ("openai/gpt-5.1", "reasoning_effort", "high"),
        ("gemini/gemini-3.8-flash", "reasoning_effort", "high"),
        ("openai-responses/gpt-5.1", "reasoning", {"summary": "auto", "effort": "high"}),
    ],
)
def test_each_vendor_is_asked_in_its_own_terms(bench, model, field, value):
    bench.model = model
    bench.run(["Done."])
    assert "effort" not in str(bench.requests[0].body.get(field))
    bench.run(["Done."], effort="High")
    assert bench.requests[0].body[field] == value
    assert [each.effort for each in bench.events(ModelCalled)] == ["high"]


def test_openrouter_has_a_field_of_its_own():
    request = ModelRequest("openai/m", "", (), [UserMessage("Hi.")], effort="low")
    body = json.loads(b"".join(Chat("m", "https://openrouter.ai/api/v1").body(request)))
    assert body["reasoning"] == {"effort": "low"} and "reasoning_effort" not in body


def test_a_step_and_a_subagent_have_their_own(bench):
    bench.write({".claude/agents/deep.md": "---\ndescription: Deep.\neffort: max\n---\n"})
    bench.write({".claude/agents/odd.md": "---\ndescription: Odd.\neffort: 7\n---\n"})
    (program := bench.folder / "p.toml").write_text(
        'step = [{ agent = "A" }, { agent = "B", effort = "low" },'
        ' { agent = "C", effort = "{{ flags.level }}" }]'
    )
    spawns = [call("spawn_agent", prompt="C", agent=kind) for kind in ("deep", "odd")]
    model = by_prompt({"A": ["Done."], "B": [*spawns, "Done."], "C": ["Done."]})
    bench.run(model, program=program, effort="high", flags={"level": "default"})
    assert efforts(bench.requests) == ["high", "low", "max", "low", "low", "low", None]
    assert any("odd.md: effort: " in each.text for each in bench.events(RunNoted))


def test_a_level_that_the_model_lacks_fails_at_once_and_a_resume_takes_another(bench):
    def model(request):
        return LACKS if request.body.get("reasoning_effort") == "max" else "Done."

    failed = bench.run(model, effort="max")
    assert "does not take the effort max" in failed.reason and "low, high" in failed.reason
    assert "--effort" in failed.reason and not bench.events(RequestRepaired)
    assert bench.resume(model, effort="default").outcome == "success"


def test_a_model_for_which_the_level_was_not_chosen_goes_on_without_it(bench):
    def model(request):
        if request.model == "m":
            return Fault(402, "No credit.")
        return LACKS if "reasoning_effort" in request.body else "Done."

    assert bench.run(model, effort="max", fallback=["openai/small"]).outcome == "success"
    assert any("openai/small does not take the" in each.text for each in bench.events(RunNoted))


def test_a_setting_gives_it_a_resume_keeps_it_and_a_command_changes_it(cli):
    cli.write(".playbill/settings.toml", 'effort = "low"')
    with ModelServer(lambda request: "Done.") as server:
        model = ("--model", "openai/m", "--base-url", server.url, "--trust")
        assert "at low effort" in (done := cli("run", "-m", "1", *model)).stdout + done.stderr
        cli.write(".playbill/settings.toml", "")
        cli("resume", "last", "-m", "2")
        with chat(cli, server) as task:
            with pytest.raises(UsageError, match="no effort"):
                task.send("/effort huge")
            task.send("/effort xhigh")
            task.send("3")
            server.wait_for(3)
    assert efforts(server.requests) == ["low", "low", "xhigh"]
    assert "xhigh" in cli("show", "last").stdout


@pytest.mark.parametrize("where", ["option", "step", "setting"])
def test_a_word_that_is_no_level_is_refused_before_the_run(bench, where):
    (program := bench.folder / "p.toml").write_text(
        '[[step]]\nagent = "A"\n' + 'effort = "huge"' * (where == "step")
    )
    bench.write({".playbill/settings.toml": 'effort = "huge"' * (where == "setting")})
    with pytest.raises(UsageError, match="'huge' is no effort. Use one of none, minimal, low"):
        bench.run([], program=program, effort="huge" * (where == "option"))
