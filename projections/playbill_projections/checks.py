"""The checks that a run has made: each `until`, with its latest verdict and how to run it again."""

import json
import posixpath
import re
import unicodedata
from collections.abc import Sequence

from attrs import Factory, evolve

from playbill_events.base import Json, Record
from playbill_events.classes import define, frozen
from playbill_events.files import FilesChanged, FilesNoted
from playbill_events.program import CommandFinished, CommandStarted, StepIsolated
from playbill_events.run import RunResumed
from playbill_events.tools import ToolStarted
from playbill_events.tries import TryKept
from playbill_projections.text import count, one_line

FEEDBACK = 12_000
"""How much of a failed check's output an agent is shown."""
AGAIN = "Find the cause and put it right. The check runs again after your next reply."
"""What it is told then. Decisions hold both, and the words of `ending_of` and `last_words`."""

NAMED_CHECKS = 5
CHECK_EVENTS = frozenset(
    {StepIsolated, CommandStarted, CommandFinished, ToolStarted, FilesChanged, FilesNoted}
    | {RunResumed, TryKept}
)


@frozen
class Check:
    """The latest run of one check. The command and `env` hold placeholders in place of secrets."""

    command: str
    dir: str = ""
    """Relative to the workspace, even if the check ran in an item's copy of it."""
    env: dict[str, str] = Factory(dict)
    timeout: float | None = None
    sandbox: bool = False
    actor: str = ""
    seq: int = 0
    """Its `command.finished`."""
    passed: bool = False
    current: bool = True
    """Whether the run has changed no file since. What the check itself wrote does not count."""

    def as_command(self) -> CommandStarted:
        """The intent that runs it again."""
        return CommandStarted(self.command, "check", self.dir, self.env, self.timeout, self.sandbox)


@define
class Checks:
    """A command that runs again in the same place replaces its earlier verdict."""

    _latest: dict[str, Check] = Factory(dict)
    _running: dict[str, Check] = Factory(dict)
    _copies: dict[str, str] = Factory(dict)
    """The folder of each item that works in a copy."""
    _merged_at: dict[str, int] = Factory(dict)
    """For each kept try, the last event that brought its changes to the workspace."""
    _changed_at: int = 0
    _blind: bool = False
    """Whether the recording of files has stopped, so that any call may have changed one."""

    def evolve(self, record: Record) -> None:
        match event := record.event:
            case StepIsolated(folder) if folder:
                self._copies[record.actor] = folder
                self._merged_at.pop(record.actor, None)
            case CommandStarted(command, "check", folder, env, timeout, sandbox):
                if item := self._item(record.actor):
                    copy = self._copies[item]
                    if folder == copy or folder.startswith(f"{copy}/"):
                        folder = folder[len(copy) + 1 :]
                folder = "" if (folder := posixpath.normpath(folder)) == "." else folder
                check = Check(command, folder, env, timeout, sandbox, record.actor)
                self._running[record.actor] = check
            case CommandFinished() if began := self._running.pop(record.actor, None):
                # One item's pass says nothing of another item's copy.
                key = json.dumps([began.command, began.dir, began.env, self._item(record.actor)])
                self._latest.pop(key, None)
                self._latest[key] = evolve(began, seq=record.seq, passed=has_passed(event))
            case TryKept(item):
                self._keep(record.actor, item)
            case FilesChanged(changes, cause) if changes and cause != "outside":
                self._touch(record)
            case FilesNoted(gaps, moves) if moves or any(gap.kind != "unwatched" for gap in gaps):
                self._blind |= any(gap.kind == "stopped" for gap in gaps)
                self._touch(record)
            case RunResumed(merged_onto=commit) if commit:
                self._touch(record)
            case ToolStarted() | CommandStarted() if self._blind:
                self._touch(record)

    def _keep(self, step: str, item: str) -> None:
        """The verdicts on the other tries are about files that the run will never have."""
        for key, check in list(self._latest.items()):
            if json.loads(key)[3].startswith(f"{step}["):
                del self._latest[key]
            if json.loads(key)[3] == item:
                key = json.dumps([check.command, check.dir, check.env, self._item(step)])
                self._latest.pop(key, None)
                self._latest[key] = evolve(check, actor=item, current=check.seq > self._changed_at)
        self._copies = {at: f for at, f in self._copies.items() if not at.startswith(f"{step}[")}
        self._merged_at[item] = self._changed_at

    def _touch(self, record: Record) -> None:
        # The merge of a kept try gives the workspace the very changes that were checked.
        if self._merged_at.get(record.actor) == self._changed_at:
            self._merged_at[record.actor] = record.seq
        self._changed_at = record.seq
        for actor, check in self._running.items():
            if actor != record.actor and not self._item(actor):
                self._running[actor] = evolve(check, current=False)

    def _item(self, path: str) -> str:
        while path and path not in self._copies:
            path = path.rpartition("/")[0]
        return path

    def all(self) -> tuple[Check, ...]:
        """In the order of their latest runs."""
        return tuple(
            check
            if check.seq > self._changed_at or self._merged_at.get(check.actor) == self._changed_at
            else evolve(check, current=False)
            for check in self._latest.values()
        )

    def vouch_for(self, command: str) -> bool:
        """Whether this command has passed on the files as the run has them now."""
        return any(c.command == command and c.passed and c.current for c in self.all())


def has_passed(finished: CommandFinished) -> bool:
    return (finished.status, finished.exit_code) == ("exited", 0)


def ending_of(finished: CommandFinished) -> str:
    """How a command ended, as the rest of a sentence."""
    if finished.status == "error":
        return f"could not start: {finished.output.rstrip('.')}"
    return "timed out" if finished.status == "timeout" else f"exited with {finished.exit_code}"


def odd_space(command: str) -> str:
    """Advice, if outside quotes it has a space that is none to a shell, as pasted text may."""
    if command.isascii():
        return ""
    bare = re.sub(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.""", "", command)
    if not (found := re.search(r"[^\S\0-\x85]|[\u200b\ufeff]", bare)):
        return ""
    return (
        f"The command has a {unicodedata.name(found[0]).lower()} (U+{ord(found[0]):04X}), which a "
        "shell takes for part of a word. Type it again, or put that word in quotes."
    )


def last_words(finished: CommandFinished) -> str:
    lines = finished.output[-2000:].strip().splitlines()
    return (
        f" Its last line: {one_line(lines[-1], 200)}"
        if lines and finished.status != "error"
        else ""
    )


def check_data(check: Check) -> dict[str, Json]:
    """A check as `show --json` prints it."""
    data = {"command": check.command, "passed": check.passed, "current": check.current}
    return data | ({"dir": check.dir} if check.dir else {})


def _verdict(check: Check) -> str:
    word = "passed" if check.passed else "did not pass"
    return word if check.current else f"{word}, and the run changed files afterwards"


def doubted_first(checks: Sequence[Check]) -> list[Check]:
    """The order in which to show them, so that a list that is cut short hides no failure."""
    return sorted(checks, key=lambda check: (check.passed, check.current))


def check_lines(checks: Sequence[Check], most: int = NAMED_CHECKS) -> list[str]:
    """One line for each, safe for a terminal."""
    checks = doubted_first(checks)
    lines = [
        f"{_verdict(check)}: {one_line(check.command, 120)}"
        + (f" (in {one_line(check.dir, 60)})" if check.dir else "")
        for check in checks[:most]
    ]
    if rest := checks[most:]:
        passed, stale = sum(c.passed for c in rest), sum(not c.current for c in rest)
        since = f"; the run changed files after {stale:,}" if stale else ""
        lines.append(f"{count(len(rest), 'more check')}, of which {passed:,} passed{since}")
    return lines
