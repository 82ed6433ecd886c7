"""Decides whether a tool call may run. Pure: replay makes the same decisions again."""

import re
import shlex
from collections.abc import Sequence
from typing import Literal

from playbill_actors.permissions.hosts import host_is_allowed, host_is_denied, pattern_for
from playbill_actors.permissions.rules import (
    HIDDEN,
    HIDDEN_FOLDER,
    Rule,
    command_matches,
    command_patterns,
    disguises,
    parse_rule,
    path_matches,
    words_of,
)
from playbill_events.behaviour import Change
from playbill_events.classes import frozen
from playbill_events.settings import Rules
from playbill_events.tools import Access

_KIN = {"read": ("read_file",), "write": ("edit_file", "write_file"), "run": (), "use": ()}
"""Tools whose rules speak for a kind of access, whichever tool makes it."""

_TEST_RUNNERS = {"pytest", "jest", "vitest", "mypy", "ruff", "tsc", "ls", "cat", "wc", "grep"}
_TEST_MODULE = re.compile(
    r"(?:(?:uv|poetry|pdm) run )?(?:(?:[\w.]+/bin/)?python[\d.]* -m (?:pytest|unittest|mypy)"
    r"|(?:[\w.]+/bin/)?(?:pytest|mypy|ruff))(?= |$)"
)
_TRIMMER = re.compile(r"(?:head|tail)(?: -n)? [-+]?\d+|head|tail")
"""With no file named, these can only shorten what another command prints."""
_SETTINGS = {".playbill", ".claude", ".agents", ".mcp.json"}
"""By editing these, an agent could give itself more than edits."""
_HAVE_VERBS = {"git", "npm", "pnpm", "yarn", "cargo", "go", "make", "mvn", "gradle", "pip"}


@frozen
class Verdict:
    """`free` needs no decision at all; `allow` and `deny` are decisions; `ask` needs a person."""

    outcome: Literal["free", "allow", "deny", "ask"]
    by: str = ""
    reason: str = ""
    subject: str = ""
    """What was judged, written as a rule is."""
    always: tuple[str, ...] = ()
    """Allow rules that would grant it. Empty when no pattern can."""


def judge(tool_name: str, accesses: Sequence[Access], rules: Rules, behaviour: int) -> Verdict:
    """Deny rules come first, then read-only mode, then allow rules, then `--yes`."""
    allows = _parsed(rules.allow)
    shown = [access for access in accesses if access.kind == "run"] or accesses
    targets = "; ".join(dict.fromkeys(access.target for access in shown if access.target))
    targets = targets if len(targets) <= 400 else f"{targets[:400]}…"
    subject = f"{tool_name}({targets})" if targets else tool_name

    if denial := denying_rule(tool_name, accesses, rules.deny):
        return Verdict("deny", "rule", f"the deny rule {denial}", subject)
    needs = [a for a in accesses if a.kind != "read" or a.outside or a.doubt]
    harmless = [access for access in needs if access.harmless]
    if not needs or (harmless and all(a.harmless or _only_trims(a) for a in needs)):
        return Verdict("free", subject=subject)
    if rules.read_only and any(access.kind != "read" for access in needs):
        what = "nothing may be changed"
        if Change.READ_ONLY_DENIAL_OF_COMMANDS.is_in(behaviour) and tool_name == "shell":
            what = "no command may be run, even to read,"
        if Change.READ_ONLY_DENIAL_SPARES_GIT.is_in(behaviour) and tool_name == "shell":
            what = "no command that needs permission may be run"
        if any(access.kind == "fetch" for access in needs):
            what = "no page may be fetched"
        return Verdict("deny", "read-only", f"{what} in read-only mode", subject)
    if denial := doubting_rule(tool_name, accesses, rules.deny):
        reason = f"it cannot be checked against the deny rule {denial}: write it out plainly"
        return Verdict("ask", reason=reason, subject=subject)

    covered = [(rule, _allowed(rule, tool_name, needs, behaviour)) for rule in allows]
    grants = [next((rule for rule, met in covered if access in met), None) for access in needs]
    unmet = [access for access, rule in zip(needs, grants, strict=True) if rule is None]
    unmet = [access for access in unmet if not access.harmless]
    if Change.TRIMMING_NEEDS_NO_RULE.is_in(behaviour) and not all(map(_only_trims, needs)):
        unmet = [access for access in unmet if not _only_trims(access)]
    if not unmet:
        matched = ", ".join(dict.fromkeys(rule.text for rule in grants if rule))
        return Verdict("allow", "rule", matched, subject)
    if rules.accept_edits and tool_name != "shell" and all(map(_is_plain_edit, unmet)):
        return Verdict("allow", "accept-edits", subject=subject)
    if guarded := next((a for a in unmet if a.kind == "fetch" and a.doubt), None):
        naming = (_rule_for(tool_name, guarded, behaviour),)
        return Verdict("ask", reason=guarded.doubt, subject=subject, always=naming)
    if rules.yes:
        return Verdict("allow", "--yes", subject=subject)
    if doubt := next((access.doubt for access in unmet if access.doubt), ""):
        return Verdict("ask", reason=doubt, subject=subject)
    always = tuple(dict.fromkeys(_rule_for(tool_name, access, behaviour) for access in unmet))
    reason = "it is outside the workspace" if any(access.outside for access in unmet) else ""
    return Verdict("ask", reason=reason, subject=subject, always=always)


def denying_rule(tool: str, accesses: Sequence[Access], deny: Sequence[str]) -> str:
    """The first of these deny rules that matches the call, if any does."""
    return next((rule.text for rule in _parsed(deny) if _denies(rule, tool, accesses)), "")


def doubting_rule(tool: str, accesses: Sequence[Access], deny: Sequence[str]) -> str:
    """The first of these deny rules that the call might turn out to match."""
    return next((rule.text for rule in _parsed(deny) if _might_deny(rule, tool, accesses)), "")


def _parsed(texts: Sequence[str]) -> list[Rule]:
    return [rule for text in texts if (rule := parse_rule(text))]


def _covers_path(rule: Rule, tool: str, access: Access, *, denying: bool) -> bool:
    own = () if tool == "shell" else (tool,)
    if access.kind not in ("read", "write") or not any(map(rule.names, own + _KIN[access.kind])):
        return False
    return rule.pattern is None or path_matches(rule.pattern, access.target, denying=denying)


def _denies(rule: Rule, tool: str, accesses: Sequence[Access]) -> bool:
    if rule.pattern is None and rule.names(tool):
        return True
    if any(_covers_path(rule, tool, access, denying=True) for access in accesses):
        return True
    if rule.pattern is None or not rule.names(tool):
        return False
    if any(a.kind == "fetch" and host_is_denied(rule.pattern, a) for a in accesses):
        return True
    commands = _commands(accesses)
    return all(
        any(command_matches(pattern, command) for command in commands)
        for pattern in command_patterns(rule.pattern)
    )


def _commands(accesses: Sequence[Access]) -> list[str]:
    return [text for a in accesses if a.kind == "run" for text in disguises(a.target)]


def _might_deny(rule: Rule, tool: str, accesses: Sequence[Access]) -> bool:
    """Whether an expansion could turn the command into one that the rule denies."""
    if rule.pattern is None or not rule.names(tool):
        return False
    if any(access.doubt == HIDDEN for access in accesses):
        return True
    if any(access.doubt == HIDDEN_FOLDER for access in accesses):
        in_any_folder = [re.sub(r"\A\S*/", "", each) for each in command_patterns(rule.pattern)]
        if any(command_matches(p, c) for p in in_any_folder for c in _commands(accesses)):
            return True
    for command in _commands(accesses):
        if (expansion := re.search(r"[$`]|\{[^}]*,", command)) and expansion.start():
            known = command[: expansion.start()]
            for pattern in command_patterns(rule.pattern):
                fixed = pattern.partition("*")[0]
                if fixed.startswith(known) or (fixed and known.startswith(fixed)):
                    return True
    return False


def _allowed(rule: Rule, tool: str, needs: Sequence[Access], behaviour: int) -> set[Access]:
    """A pattern of several commands grants them only together, and in its order."""
    if hosts := [access for access in needs if access.kind == "fetch"]:
        return {host for host in hosts if rule.names(tool) and host_is_allowed(rule.pattern, host)}
    if rule.pattern is None and rule.names(tool):
        return set(needs)
    plain = [access for access in needs if not access.doubt]
    met = {access for access in plain if _covers_path(rule, tool, access, denying=False)}
    patterns = command_patterns(rule.pattern) if rule.pattern and rule.names(tool) else ()
    if not Change.COMPOUND_RULE_GRANTS_TOGETHER.is_in(behaviour):
        series = [[pattern] for pattern in patterns]
    else:
        # A command that a line repeats is one access.
        series = [] if is_open_ended(patterns) else [list(dict.fromkeys(patterns))]
    runs = [access for access in plain if access.kind == "run"]
    commands = [" ".join(words_of(access.target)) for access in runs]
    for wanted in series:
        for start in range(len(runs) - len(wanted) + 1):
            if all(map(command_matches, wanted, commands[start : start + len(wanted)])):
                met.update(runs[start : start + len(wanted)])
    return met


def is_open_ended(patterns: Sequence[str]) -> bool:
    return len(patterns) > 1 and not all(pattern.strip("* ") for pattern in patterns)


def _is_plain_edit(access: Access) -> bool:
    ordinary = _SETTINGS.isdisjoint(access.target.casefold().split("/"))
    return access.kind == "write" and ordinary and not (access.outside or access.doubt)


def _only_trims(access: Access) -> bool:
    return access.kind == "run" and not access.doubt and bool(_TRIMMER.fullmatch(access.target))


def _rule_for(tool: str, access: Access, behaviour: int) -> str:
    """A rule that grants this access, widened only where the arguments are routine."""
    if access.kind == "use":
        return tool
    if access.kind == "fetch":
        return f"{tool}({pattern_for(access)})"
    if access.kind != "run":
        exact = re.sub(r"[*?{]", r"[\g<0>]", access.target)
        folder = exact.rpartition("/")[0]
        # Hidden folders hold settings and workflows, which are no routine to change.
        routine = access.kind == "write" and not access.outside and "/." not in f"/{exact}"
        wide = Change.ALWAYS_COVERS_FOLDER.is_in(behaviour) and routine and folder
        return f"{_KIN[access.kind][0]}({f'{folder}/**' if wide else exact})"
    runner = _TEST_MODULE.match(access.target)
    if runner and Change.ALWAYS_COVERS_TEST_RUNNER.is_in(behaviour):
        return f"shell({runner[0]} *)"
    name, *rest = words_of(access.target) or [""]
    if name in _TEST_RUNNERS:
        return f"shell({name} *)"
    if name in _HAVE_VERBS and rest and rest[0].isalpha() and rest[0] not in ("run", "exec"):
        return f"shell({name} {rest[0]} *)"
    exact = shlex.join([name, *rest]).replace("*", r"\*")
    return f"shell({exact})"
