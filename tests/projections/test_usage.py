import pytest

from playbill_events import agent
from playbill_events.base import HOST
from playbill_events.messages import AssistantMessage, Usage
from playbill_events.run import RunForked
from playbill_events.settings import AgentSpec
from playbill_projections.usage import SAMPLES, UsageState, short_count
from tests.support.made_runs import as_records


def fold(*events):
    usage = UsageState()
    for record in as_records(events):
        usage.evolve(record)
    return usage


def spend(actor, tokens, cost=None):
    return actor, agent.ModelReplied(AssistantMessage(), Usage(tokens, 10, cost=cost))


def test_a_subagent_spends_for_its_step_but_does_not_stand_for_the_context():
    usage = fold(
        ("fix/agent", agent.AgentPrompted("Fix.", step="fix")),
        ("fix/agent", agent.AgentBriefed("", (), 1000)),
        spend("fix/agent", 100, 0.25),
        ("fix/agent/c1", agent.AgentPrompted("Look.", AgentSpec(parent="fix/agent"))),
        spend("fix/agent/c1", 500, 0.5),
    )
    assert usage.by_step == {"fix": Usage(600, 20, cost=0.75)}
    assert usage.by_actor["fix/agent/c1"].input_tokens == 500
    assert usage.fullness() == (110, 1000)


def test_compaction_empties_the_context_and_a_fork_starts_from_nothing_spent():
    assert fold(spend("a", 900), ("a", agent.ContextCompacted("", 2))).fullness() == (0, 0)
    forked = fold(spend("a", 900), (HOST, RunForked("f", "u", "p", "pu", 1, "")), spend("a", 5))
    assert (forked.total, len(forked.samples)) == (Usage(5, 10), 1)


def test_the_samples_of_a_long_run_stay_few_and_evenly_spaced():
    seqs = [sample.seq for sample in fold(*[spend("a", 1)] * 5000).samples]
    assert SAMPLES // 2 <= len(seqs) <= SAMPLES
    assert (seqs[0], len({b - a for a, b in zip(seqs, seqs[1:], strict=False)})) == (1, 1)
    assert seqs[-1] > 4900


@pytest.mark.parametrize(
    ("number", "text"), [(999, "999"), (12_440, "12.4k"), (200_000, "200k"), (999_900, "1.0M")]
)
def test_counts_are_shortened(number, text):
    assert short_count(number) == text
