"""What Playbill writes on a forge, as Markdown."""

import re
from collections.abc import Sequence

from playbill_events.base import Json
from playbill_events.classes import frozen
from playbill_events.requests import Question, RequestOpened
from playbill_projections.run_state import RunState
from playbill_projections.text import (
    code_span,
    count,
    fence_for,
    head_and_tail,
    money,
    one_line,
    printable,
)
from playbill_projections.unmet import unmet_lines

PART = 12_000
"""Characters of one piece of text. GitHub takes 65,536 in a body."""
LISTED = 20

DRAFT = "**This is a draft, because"
"""How a body begins if Playbill, and no person, has made its pull request a draft."""

_FETCH = "git fetch origin refs/notes/playbill:refs/notes/playbill"
_ACTIVE = re.compile(r"(?s:^(```+)[^`\n]*\n.*?^\1$)|`[^`\n]+`|(<)|(?<![\w/])(@\w[\w/-]*)", re.M)


@frozen
class Verdict:
    """What is known of one check, for the files of a pull request."""

    command: str
    passed: bool
    words: str
    because: str = ""


def inert(text: str) -> str:
    """Markdown that opens no HTML and calls on nobody. Code stays as it is."""

    def disarmed(found: re.Match[str]) -> str:
        return "&lt;" if found[2] else f"`{found[3]}`" if found[3] else found[0]

    escaped = _ACTIVE.sub(disarmed, printable(head_and_tail(text, PART)))
    return head_and_tail(escaped, 3 * PART // 2).strip()


def quoted(text: str) -> str:
    """In a quote, a heading cannot pass for ours, and an open code fence ends."""
    return "\n".join(f"> {line}".rstrip() for line in inert(text).split("\n"))


def code(text: str) -> str:
    return code_span(text, 500)


def pull_body(
    run: RunState, commit: str, verdicts: Sequence[Verdict], draft: str, closes: int
) -> str:
    doubted_first = sorted(verdicts, key=lambda each: each.passed)
    checks = [
        f"- {each.words}: {code(each.command)}" + f" ({inert(each.because)})" * bool(each.because)
        for each in doubted_first[:LISTED]
    ]
    checks += [f"- And {len(verdicts) - LISTED:,} more."] * (len(verdicts) > LISTED)
    if any(each.passed for each in verdicts):
        checks += [
            "",
            "To verify that:",
            "",
            "```sh",
            _FETCH,
            f"playbill verify --commit {commit}",
            "```",
        ]
    tokens = count(run.usage.input_tokens + run.usage.output_tokens, "token")
    models = ", ".join(map(code, filter(None, run.usage_by_model)))
    sections = {
        "Task": quoted(run.account.task.strip() or run.title),
        "Summary": quoted("\n\n".join(run.account.reports) or "The agent gave none."),
        "Checks": "\n".join(checks) or "None ran.",
        "Unmet": "\n".join(f"- {code(line)}" for line in unmet_lines(run.unmet.all, LISTED)),
        "Cost": f"{money(run.usage.cost).capitalize()}: {count(run.calls, 'model call')}, {tokens}"
        + f", with {models}" * bool(models)
        + f". Run {code(run.id)}.",
    }
    leads = [f"{DRAFT} {draft}.**"] * bool(draft) + [f"Closes #{closes}"] * bool(closes)
    parts = (f"## {name}\n\n{text or 'Nothing.'}" for name, text in sections.items())
    return "\n\n".join([*leads, *parts])


def finding_text(finding: dict[str, Json]) -> str:
    severity = f"{str(finding['severity']).capitalize()}: " if finding.get("severity") else ""
    fix = f"Fix: {finding['fix']}" if finding.get("fix") else ""
    title = f"**{severity}{one_line(finding['title'], 300)}**"
    return inert("\n\n".join(filter(None, [title, str(finding.get("detail", "")), fix])))


def review_body(summary: str, apart: Sequence[dict[str, Json]]) -> str:
    """`apart` are the findings that have no line in the diff to stand at."""
    parts = [inert(summary) or "No findings."]
    for each in apart[:LISTED]:
        place = code(f"{each['file']}:{each['line']}")
        parts.append(f"At {place}:\n\n{quoted(head_and_tail(finding_text(each), 2000))}")
    parts += [f"And {len(apart) - LISTED:,} more, in the run's report."] * (len(apart) > LISTED)
    return "\n\n".join(parts)


def takes_comment(request: RequestOpened) -> bool:
    """Whether a comment can answer it."""
    return request.kind != "budget" and not any(each.sensitive for each in request.questions)


def request_text(run_id: str, request: RequestOpened) -> str:
    parts = [f"The run {code(run_id)} is waiting ({request.id})."]
    several = len(request.questions) > 1
    for question in request.questions:
        parts += [f"{code(question.id)}:"] * several + [quoted(question.prompt)]
        parts += filter(None, [_choices(question)] if takes_comment(request) else [])
    if request.detail:
        detail = printable(head_and_tail(request.detail, 2 * PART))
        fence = fence_for(detail)
        parts.append(f"{fence}{'diff' if request.kind == 'gate' else ''}\n{detail}\n{fence}")
    if not takes_comment(request):
        return "\n\n".join([*parts, "No comment can answer this: it needs whoever runs Playbill."])
    how = " Give each answer a line of its own, as `NAME: ANSWER`." * several
    return "\n\n".join(
        [
            *parts,
            f"Anyone with write access can answer in a comment.{how} "
            f"If another question is posted first, start with `{request.id}`.",
        ]
    )


def _choices(question: Question) -> str:
    options = ", ".join(map(code, question.options))
    return {
        "confirm": "Answer `yes` or `no`, alone on the first line.",
        "single": f"Answer with one of: {options}.",
        "multi": f"Answer with any of these, with commas between: {options}.",
    }.get(question.kind, "")
