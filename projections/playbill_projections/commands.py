"""What typed commands did, in the words that every frontend shows."""

from playbill_events.agent import PromptExpanded
from playbill_events.messages import Usage
from playbill_projections.policy import ceiling
from playbill_projections.run_state import RunState
from playbill_projections.text import count, money, one_line, some_names

CLEARED = "Cleared the conversation. The model starts afresh; the log and the files stay."


def describe_expansion(event: PromptExpanded) -> str:
    given = [f"uses {event.binding.model}"] if event.binding else []
    given += [f"allows {some_names(event.allow, 20)}"] if event.allow else []
    turn = f" For this turn it {' and '.join(given)}." if given else ""
    return one_line(f"{event.name} comes from {event.file}.{turn}", 1000)


def spending_lines(run: RunState) -> list[str]:
    if not run.usage_by_model:
        return ["Nothing has been spent: no model has replied yet."]
    lines = [f"So far: {_spent(run.usage)}, over {count(run.calls, 'model call')}."]
    if len(run.usage_by_model) > 1:
        lines += [f"{one_line(name)}: {_spent(used)}" for name, used in run.usage_by_model.items()]
    if run.usage.cost is not None and any(u.cost is None for u in run.usage_by_model.values()):
        lines.append("The sum leaves out the models whose price is unknown.")
    limit, top = run.settings.budget.cost, ceiling(run.settings.policies, "--max-cost")
    before = run.before_fork.usage.cost or 0.0
    if top and (limit is None or top.amount - before <= limit):
        lines.append(
            f"The ceiling is {money(top.amount)}, in the policy {one_line(top.file, 400)}."
        )
        if before:
            lines.append(f"It also counts the {money(before)} that was spent before the fork.")
    elif limit is not None:
        lines.append(f"The budget is {money(limit)}.")
    return lines


def _spent(usage: Usage) -> str:
    cached = f" ({usage.cache_read_tokens:,} cached)" if usage.cache_read_tokens else ""
    tokens = f"{usage.input_tokens:,} tokens in{cached}, {usage.output_tokens:,} out"
    return f"{money(usage.cost)}, {tokens}"
