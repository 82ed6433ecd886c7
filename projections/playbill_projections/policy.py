"""What a run's logged policies mean for its settings, its models and its budgets."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from attrs import evolve

from playbill_events.classes import frozen
from playbill_events.settings import Hook, Policy, Rules, Settings
from playbill_projections.text import some_names

LIMITS = {"--max-calls": "calls", "--max-tokens": "tokens", "--max-cost": "cost"}
LIMITS |= {"--timeout": "seconds"}
"""The field of a `Budget` that each option sets."""


@frozen
class Ceiling:
    """The most that a run may use of one budget, and the policy that says so."""

    amount: float
    file: str


def bound(settings: Settings) -> Settings:
    """A run's fold takes all settings through this, so that no event can loosen a policy."""
    if not (policies := settings.policies):
        return settings
    confined = bool(sandbox_required_by(policies))
    hooks = [hook for policy in policies for hook in policy.hooks]
    hooks += [hook for hook in settings.hooks if hook.owner != "policy"]
    return evolve(
        settings,
        rules=settings.rules + Rules(deny=tuple(r for p in policies for r in deny_rules(p))),
        sandbox=settings.sandbox or confined,
        network=settings.network and not confined,
        fallbacks=tuple(each for each in settings.fallbacks if not model_refusal(policies, each)),
        hooks=tuple(dict.fromkeys(hooks)),
    )


def policies_above(policies: Sequence[Policy], hook: Hook) -> Sequence[Policy]:
    """Those that bind a hook's command. A later policy can neither stop nor evade an earlier."""
    own = (number for number, policy in enumerate(policies) if hook in policy.hooks)
    return policies[: next(own, None)]


def sandbox_required_by(policies: Sequence[Policy]) -> str:
    """The file of the first that requires the sandbox, if any does."""
    return next((policy.file for policy in policies if policy.sandbox), "")


def deny_rules(policy: Policy) -> tuple[str, ...]:
    return (*policy.deny, *policy.implied)


def model_refusal(policies: Sequence[Policy], model: str) -> str:
    """Empty if every policy lists the model."""
    for policy in policies:
        if not any(fnmatchcase(model, glob) for glob in policy.models):
            allowed = f"only {some_names(policy.models)}" if policy.models else "none"
            return (
                f"The policy {policy.file} does not allow the model {model}. It allows {allowed}."
            )
    return ""


def ceiling(policies: Sequence[Policy], option: str) -> Ceiling | None:
    """The lowest one for the budget that this option sets."""
    amounts = ((getattr(policy.budget, LIMITS[option]), policy.file) for policy in policies)
    found = [Ceiling(amount, file) for amount, file in amounts if amount is not None]
    return min(found, key=lambda each: each.amount, default=None)
