"""What survives a compaction whose summary says nothing of use."""

import pytest

from playbill_actors.agent.carried import _latest
from tests.actors.agent.test_repairs import READ, resume
from tests.actors.agent.test_turns import work
from tests.support.model_server import Fault, ModelServer, Reply, call

TOO_LONG = Fault.overflow()


async def test_the_request_the_instructions_and_the_working_state_are_given_again(cli):
    turns = [
        call("update_tasks", tasks=[{"text": "Paint the shed", "status": "in_progress"}]),
        call("write_file", path="shed.txt", content="red"),
        "Painted.",
        call("schedule", prompt="Second coat.", cron="0 9 1 1 *"),
        TOO_LONG,
        "Things happened.",
        call("schedule", action="cancel", id="timer-1"),
        TOO_LONG,
        "More happened.",
        "Done.",
    ]
    with ModelServer(turns, in_order=True) as server:
        await work(cli, server, "The TASK.", yes=True)
        assert (await resume(cli, message="Never use blue.")).outcome == "success"
    first, second = server.requests[6].prompt, server.requests[-1].prompt
    for words in ("The TASK.", "Never use blue.", "[in_progress] Paint the shed", "shed.txt"):
        assert first.count(words) == second.count(words) == 1
    assert "Second coat." in first and "Second coat." not in second


async def test_the_loaded_skills_and_the_answers_are_given_again(cli):
    cli.write(".playbill/skills/limewash/SKILL.md", "---\ndescription: Walls.\n---\nTwo coats.")
    asks = call("ask", questions=[{"id": "colour", "prompt": "Which colour?"}])
    turns = [call("load_skill", name="limewash"), asks, TOO_LONG, "Things happened.", "Done."]
    with ModelServer(turns, in_order=True) as server:
        await work(cli, server, when_asked="wait")
        assert (await resume(cli, answers={"colour": "ochre"})).outcome == "success"
    last = server.requests[-1].prompt
    assert "Which colour?\nochre" in last
    assert "Load one again if you still need it:\nlimewash" in last


async def test_a_job_that_wakes_the_agent_is_not_taken_for_the_request(cli):
    job = call("shell", command="sleep 0.5; echo JOB$((6 * 7))", background=True)
    turns = [job, "Waiting.", READ, TOO_LONG, "Things happened.", "Done."]
    with ModelServer(turns, in_order=True) as server:
        await work(cli, server, "The TASK.", yes=True)
    last = server.requests[-1].prompt
    assert "The request:\nThe TASK." in last and "JOB42" not in last


@pytest.mark.parametrize(
    "bad", [Reply(stop="length"), Reply(), Reply("The ag", stop="length"), Reply(stop="refusal")]
)
async def test_a_bad_summary_is_asked_for_again(cli, bad):
    with ModelServer([READ, TOO_LONG, bad, "SUMMARY", "Done."], in_order=True) as server:
        await work(cli, server)
    [compacted] = cli.events(type="context.compacted")
    assert "SUMMARY" in compacted["data"]["summary"] and "500 words" in server.requests[3].last


async def test_with_no_summary_to_be_had_an_excerpt_stands_in(cli):
    turns = [Reply("I found the CAUSE.", [READ]), TOO_LONG, *[Reply(stop="length")] * 3, "Done."]
    with ModelServer(turns, in_order=True) as server:
        result = await work(cli, server)
    assert result.text == "Done." and "I found the CAUSE." in server.requests[-1].prompt


async def test_a_summary_that_is_too_long_is_shortened(cli):
    turns = [READ, TOO_LONG, "word " * 9000, TOO_LONG, "word " * 9000, "Done."]
    with ModelServer(turns, in_order=True) as server:
        result = await work(cli, server, window=100_000)
    assert result.text == "Done." and len(server.requests[-1].prompt) < 20_000


@pytest.mark.parametrize(("reads", "seen"), [(2, True), (5, False)])
async def test_large_reads_are_seen_or_the_model_is_told_to_read_less(cli, reads, seen):
    cli.write("big", "some words here\n" * 3000)
    big = call("read_file", path="big")
    turns = [Reply(calls=[READ], usage=(9000, 10)), Reply(calls=[big] * reads, usage=(9000, 10))]
    with ModelServer([*turns, "SUMMARY", "Done."], in_order=True) as server:
        await work(cli, server, window=16_000, tools=["read_file"])
    last = server.requests[-1]
    assert "SUMMARY" in last.prompt and len(last.results) == reads * seen
    assert ("less at a time" in last.prompt) != seen


def test_a_long_instruction_is_cut_before_a_short_one_is_lost():
    text = _latest(["Use tabs.", "x" * 50_000, "Be brief."], 2000)
    assert "Use tabs." in text and "Be brief." in text and len(text) < 2100
    text = _latest([f"Rule {n}." for n in range(1000)], 2000)
    assert "earlier ones left out" in text and "Rule 999." in text and len(text) < 2100
