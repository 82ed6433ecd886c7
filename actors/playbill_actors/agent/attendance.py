"""Tells an agent that nobody is there to ask, so that it wastes no turns on finding out."""

from playbill_actors.tools.catalog import offers
from playbill_actors.tools.protocol import ToolContext
from playbill_projections.text import some_names

HEADING = "# Nobody is there"
NAMED_RULES = 40


def attendance(context: ToolContext, *, delegated: bool) -> str:
    """A section of the system prompt; empty if every request would reach a person."""
    run_context, rules, lines = context.run_context, context.standing_rules, []
    if run_context.refuses("question"):
        prepared = run_context.has_answers and not delegated and offers(context.spec, "ask")
        lines.append(
            "Nobody can answer a question"
            + (", though `ask` may find an answer that was given in advance" if prepared else "")
            + ". Take a safe default and say so, or stop and say what you need."
        )
    if run_context.refuses("permission") and not rules.read_only:
        allowed = _what_is_allowed(context, "will be denied", delegated)
        lines.append(f"Nobody can grant a permission. {allowed}")
    return "\n".join([HEADING, *lines]) if lines else ""


def without_asking(context: ToolContext) -> str:
    """What needs no permission, for an agent whose other calls would reach a person."""
    rules = context.standing_rules
    if context.run_context.refuses("permission") or rules.read_only:
        return ""
    return f"A person can grant a permission. {_what_is_allowed(context, 'will wait for one')}"


def is_out_of_date(system: str, section: str) -> bool:
    """Whether a logged system prompt says something other than `section` about who is there."""
    return section not in system if section else f"{HEADING}\n" in system


def _what_is_allowed(context: ToolContext, otherwise: str, delegated: bool = False) -> str:
    rules, shell = context.standing_rules, offers(context.spec, "shell") and not delegated
    denied = f" These are always denied: {some_names(rules.deny, NAMED_RULES)}." * bool(rules.deny)
    if rules.yes:
        return f"Your calls are granted without one.{denied}"
    free = "read and edit the workspace" if rules.accept_edits else "read the workspace"
    free += ", run git status, diff, log or show" * shell
    if not rules.allow:
        rest = "Other calls" if rules.accept_edits else f"Edits and {'other ' * shell}commands"
        return f"You may {free}. {rest} {otherwise}.{denied}"
    edits = any(rule.startswith(("edit_file", "write_file")) for rule in rules.allow)
    kin = " A rule for one editing tool covers them all." * edits
    return (
        f"You may {free}, and make the calls that these rules allow: "
        f"{some_names(rules.allow, NAMED_RULES)}.{kin} Any other call {otherwise}.{denied}"
    )
