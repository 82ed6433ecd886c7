"""What a policy refuses of a run's calls. Pure: replay refuses the same from the logged policy."""

from collections.abc import Sequence

from playbill_actors.permissions.judging import denying_rule, doubting_rule
from playbill_events.messages import Usage
from playbill_events.settings import Policy
from playbill_events.tools import Access
from playbill_projections.policy import ceiling, deny_rules, model_refusal, sandbox_required_by

_COUNT_AS_THEY_GO = ("claude", "anthropic", "codex", "openai")
"""The vendor CLIs that report what they spend before their turn is over, with their aliases."""


def call_refusal(policies: Sequence[Policy], tool: str, accesses: Sequence[Access]) -> str:
    """Why a call may not be made, as a clause. Nobody's yes can settle a doubt about a policy."""
    for policy in policies:
        if rule := denying_rule(tool, accesses, deny_rules(policy)):
            if not (written := policy.implied.get(rule, rule)):
                return f"the policy {policy.file} may not be changed by a run"
            return f"the deny rule {written} of the policy {policy.file}"
    for policy in policies:
        if rule := doubting_rule(tool, accesses, policy.deny):
            return (
                f"it cannot be checked against the deny rule {rule} of the policy {policy.file}, "
                "so write it out plainly"
            )
    return ""


def backend_refusal(policies: Sequence[Policy], model: str | None) -> str:
    """Why a model may not be called: it is not listed, or is a CLI that cannot be held."""
    if not (policies and model):
        return ""
    backend, _, name = model.strip().partition("/")
    if (unlisted := model_refusal(policies, model)) or backend != "cli":
        return unlisted
    if confining := sandbox_required_by(policies):
        return (
            f"The policy {confining} requires the sandbox, and {model} runs its own commands "
            "outside it. Choose an API back end with --model."
        )
    top = ceiling(policies, "--max-tokens") or ceiling(policies, "--max-cost")
    if top and name.partition("/")[0].strip().lower() not in _COUNT_AS_THEY_GO:
        return (
            f"The policy {top.file} limits what a run spends, and {model} reports that only when "
            "its turn is over. Choose another back end with --model."
        )
    return ""


def cost_refusal(
    policies: Sequence[Policy], model: str | None, used: Usage | None
) -> tuple[str, str] | None:
    """The reason and the file, if a model's replies had no cost and only cost limits the run."""
    if not (policies and used and used.cost is None and (used.input_tokens or used.output_tokens)):
        return None
    for policy in policies:
        if policy.budget.cost is not None and policy.budget.tokens is None:
            return (
                f"{model} has no known price, so the policy {policy.file} cannot hold it to its "
                "max_cost. Go on with another --model, or have max_tokens added to the policy."
            ), policy.file
    return None
