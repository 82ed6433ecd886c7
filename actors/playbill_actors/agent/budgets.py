"""When an agent, its step or its run has used a budget up. These rules are part of `decide`."""

from playbill_actors.agent.state import AgentState
from playbill_actors.policy.refusals import cost_refusal
from playbill_events.messages import Usage
from playbill_events.requests import Question, RequestOpened
from playbill_events.settings import Budget
from playbill_projections.run_state import RunState
from playbill_projections.text import count


def budget_request(run: RunState, reason: str, option: str, policy: str = "") -> RequestOpened:
    asked = (Question("budget", reason, "confirm"),)
    return RequestOpened(run.next_request_id, "budget", asked, True, option=option, policy=policy)


def over_budget(agent: AgentState, *, mid_call: bool = False) -> str:
    """Why the agent must stop, if it must. A call in flight was within the limit on calls."""
    spent = spent_budget(agent, mid_call)
    return spent[0] if spent else agent.repetition.why_stuck()


def spent_budget(agent: AgentState, mid_call: bool = False) -> tuple[str, str, str] | None:
    """The reason, the option that raises the budget, and the policy if it is one's ceiling."""
    run, before, model = agent.run, agent.run.before_fork, agent.binding.model or ""
    for policy in run.settings.policies:
        calls = 0 if mid_call else before.calls + run.calls
        if spent := _spent(policy.budget, calls, before.usage + run.usage):
            return used_up("run", *spent, policy.file, forked=before.calls > 0)
    used = run.usage_by_model.get(model) or before.usage_by_model.get(model)
    if unpriced := cost_refusal(run.settings.policies, agent.binding.model, used):
        return unpriced[0], "--max-cost", unpriced[1]
    if spent := _spent(run.settings.budget, 0 if mid_call else run.calls, run.usage):
        return used_up("run", *spent)
    spender: AgentState | None = agent
    while spender:
        # Resuming with another budget lifts a step's own, which has no flag of its own.
        if agent.stopped_under in (None, run.settings.budget):
            budget = spender.spec.budget
            if spent := _spent(budget, 0 if mid_call else spender.model_calls, spender.usage):
                return used_up("step", *spent)
            if budget.seconds is not None and run.seconds - spender.since >= budget.seconds:
                return used_up("step", f"{budget.seconds:g} seconds", "--timeout")
        spender = spender.parent
    return None


def used_up(
    who: str, what: str, option: str, policy: str = "", *, forked: bool = False
) -> tuple[str, str, str]:
    source = f", the ceiling in the policy {policy}" if policy else f" ({option})"
    counted = " That counts what was used before the fork." * forked
    return f"The {who} has used its {what}{source}.{counted}", option, policy


def _spent(budget: Budget, calls: int, usage: Usage) -> tuple[str, str] | None:
    if budget.calls is not None and calls >= budget.calls:
        return f"budget of {count(budget.calls, 'model call')}", "--max-calls"
    if budget.tokens is not None and usage.input_tokens + usage.output_tokens >= budget.tokens:
        return f"budget of {budget.tokens:,} tokens", "--max-tokens"
    if budget.cost is not None and (usage.cost or 0.0) >= budget.cost:
        return f"budget of ${budget.cost:g}", "--max-cost"
    return None
