"""Reaches a run from outside its writer: the store carries events out and commands in."""

import os
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import trio
from attrs import evolve

from playbill_actors.commands.names import command_in
from playbill_actors.commands.vetting import is_defined
from playbill_actors.config.home import Home
from playbill_actors.config.preferences import update_project
from playbill_actors.host import replies
from playbill_actors.host.commands import (
    compaction_request,
    cut_waits_short,
    mode_change,
    model_waits,
)
from playbill_actors.host.frontend_queue import snapshot_of
from playbill_actors.host.meaning import event_for, take_letter, with_attachments
from playbill_actors.protocol import wire
from playbill_actors.protocol.frames import (
    Abort,
    Command,
    Frame,
    Inject,
    Ready,
    Reply,
    Snapshot,
    Submit,
)
from playbill_actors.protocol.port import Refused
from playbill_actors.runs.holding import RECENT_ENTRIES, amend
from playbill_actors.runs.listing import fold_run, tail
from playbill_actors.runs.local_secrets import local_secrets
from playbill_actors.runs.names import new_id
from playbill_actors.runtime.journal import Journal
from playbill_actors.secrets.known import Secrets
from playbill_events.base import HOST, Record
from playbill_events.errors import RunHeld
from playbill_events.requests import RequestAnswered, RequestClosed, RequestOpened
from playbill_events.run import RunConfigured, RunFinished, RunOutcome
from playbill_events.settings import Rules
from playbill_events.signing import signing_key
from playbill_events.store.base import Store
from playbill_events.store.rows import Letter, RunInfo
from playbill_projections.run_state import RunState
from playbill_projections.steps import StepTree
from playbill_projections.transcript import Transcript

PATIENCE = 15.0
"""Seconds to wait for a live writer to log a command. After that it stays in the inbox."""

_INSTEAD = {
    "/model": "resume {} --model BACKEND/NAME",
    "/effort": "resume {} --effort LEVEL",
    "/plan": "resume {} --plan",
    "/accept-edits": "resume {} --accept-edits",
    "/cost": "show {}",
    "/undo": "undo {} --turn",
    "/fork": "fork {} --at SEQ",
}


class RemoteLink:
    """A Link to a run of any process, or of none."""

    def __init__(self, store: Store, info: RunInfo, name: str, home: Home | None = None) -> None:
        self._store, self._info, self._name, self._home = store, info, name, home
        self.seq = info.head

    @property
    def run_id(self) -> str:
        return self._info.id

    async def snapshot(self) -> Snapshot:
        return await trio.to_thread.run_sync(self._fold)

    def _fold(self) -> Snapshot:
        held = self._store.is_held(self._info.uid)
        run, transcript, steps = RunState(), Transcript(limit=RECENT_ENTRIES), StepTree()
        for record in self._store.records(self._info):
            run.evolve(record)
            transcript.evolve(record)
            steps.evolve(record)
        if run.status == "running" and not held and not self._store.is_held(run.uid):
            run.status = "crashed"
        self.seq = run.seq
        return snapshot_of(run, transcript, steps, live=False)

    async def frames(self, after: int | None = None) -> AsyncIterator[Frame]:
        snapshot = await self.snapshot()
        yield Ready()
        yield snapshot
        async for records in follow(
            self._store, self._info, snapshot.seq if after is None else after
        ):
            self.seq = max(self.seq, records[-1].seq)
            ended = (
                r.event for r in records if isinstance(r.event, RequestAnswered | RequestClosed)
            )
            settled = {event.id for event in ended}
            for record in records:
                yield record
                event, is_news = record.event, record.seq > snapshot.seq
                if is_news and isinstance(event, RequestOpened) and event.id not in settled:
                    yield event

    async def send(self, command: Command) -> None:
        store, info = self._store, self._info
        run = await trio.to_thread.run_sync(fold_run, store, info)
        live = await trio.to_thread.run_sync(store.is_held, info.uid)
        command = _vetted(command, run, info, live or _sleeps(run))
        home = self._home or Home.locate(os.environ)
        if isinstance(command, Submit) and not command_in(command.text):
            command = await trio.to_thread.run_sync(_with_command_vetted, command, run, info, home)
        if not live:
            # We will log it ourselves, and a command that is refused must not stay in the inbox.
            signing_key(home.data, os.environ)
        body = {"command": wire.command_data(self._without_secrets(command)), "source": self._name}
        letter = Letter(new_id(), body)
        await trio.to_thread.run_sync(store.post, info.uid, letter)
        with trio.move_on_after(PATIENCE):
            await self._see_it_logged(letter)
            if isinstance(command, Reply):
                await trio.to_thread.run_sync(self._check_answered, command, run.seq)
                if not live and (rules := replies.granted_for_good(run, command)):
                    project = Path(run.settings.origin or run.settings.workspace)
                    update_project(home, project, allow=rules)

    async def leave(self) -> None:
        """It has no place in line to give up."""

    def _without_secrets(self, command: Command) -> Command:
        home, workspace = self._home or Home.locate(os.environ), self._info.workspace
        clean: Command = local_secrets(home, workspace, workspace).redact_data(command)
        return clean

    async def _see_it_logged(self, letter: Letter) -> None:
        store, info, woken = self._store, self._info, False
        while any(
            letter.id == left.id for left in await trio.to_thread.run_sync(store.inbox, info.uid)
        ):
            with suppress(RunHeld):
                if not woken:
                    async with amend(store, info, self._home) as journal:
                        woken = await log_inbox(journal)
                    continue
            await trio.sleep(0.05)

    def _check_answered(self, reply: Reply, after: int) -> None:
        author = reply.by or self._name
        for record in self._store.records(self._info, after):
            event = record.event
            if isinstance(event, RequestAnswered) and (event.id, event.by) == (reply.id, author):
                return
        raise Refused(f"The request {reply.id} was settled before this answer arrived.")


def _vetted(command: Command, run: RunState, info: RunInfo, live: bool) -> Command:
    """Refuse now what the writer would, so that the sender hears of it."""
    if isinstance(command, Reply):
        request = replies.find_request(run, command.id).request
        replies.accept(request, command, "", Secrets())
        if any(question.sensitive for question in request.questions):
            raise Refused(
                f"{request.id} asks for a secret, which is never stored. Give it to the process "
                f"that runs: {f'`playbill cancel {run.id}`, then ' * live}"
                f"`playbill resume {run.id}` in a terminal, or with --answers FILE."
            )
        if replies.granted_for_good(run, command) and run.configured_at <= info.imported:
            raise Refused(f"Run {run.id} was imported. Resume it before you grant it a rule.")
        return evolve(command, id=request.id)
    if isinstance(command, Abort):
        if run.status == "success" and run.landing.started and live:
            raise Refused(f"Run {run.id} is being landed. To stop that, stop `land` itself.")
        if run.has_ended and not live:
            raise Refused(
                f"Run {run.id} has already stopped ({run.status}). "
                f"`playbill show {run.id}` says how it ended."
            )
    elif isinstance(command, Submit | Inject):
        if not command.text.strip():
            raise Refused("There is nothing in that message.")
        if _is(command, "/retry"):
            model_waits(run)
        elif _is(command, "/compact"):
            compaction_request(run, "")
        elif mode := _mode_in(command):
            mode_change(run, mode, "")
            if run.configured_at <= info.imported:
                raise Refused(f"Run {run.id} was imported. Resume it before you change its mode.")
        elif isinstance(command, Submit) and not live:
            _as_message(command, run, info)
    elif not live:
        raise Refused(f"Run {run.id} is not running. `playbill show {run.id}` says how it stands.")
    return command


def _with_command_vetted(submit: Submit, run: RunState, info: RunInfo, home: Home) -> Submit:
    """Where the run's files are on another machine, only its writer knows its commands."""
    if not os.path.isdir(info.workspace) or run.configured_at <= info.imported:
        return submit
    is_defined(submit.text, run.settings, home, os.environ, strict=submit.strict)
    return evolve(submit, strict=False)


def _is(command: Command, name: str) -> bool:
    return isinstance(command, Submit) and command_in(command.text) == name


def _mode_in(command: Command) -> str:
    if isinstance(command, Submit) and _is(command, "/mode"):
        return command.text.removeprefix("/mode").strip()
    return ""


def _as_message(submit: Submit, run: RunState, info: RunInfo) -> Submit:
    """A log can hold a message for later, but only a writer can obey a command."""
    if name := command_in(submit.text):
        way = f"Use `playbill {_INSTEAD[name].format(run.id)}`" if name in _INSTEAD else ""
        raise Refused(
            f"Run {run.id} is not running, so it cannot take a {name} command. "
            f"{way or 'Resume it first'}, or start with a space to send this as a message."
        )
    home = Home.locate(os.environ)
    # A command's `@files` are read by the agent, under the rules.
    if info.workspace and is_defined(submit.text, run.settings, home, os.environ):
        return submit
    return with_attachments(submit, info.workspace, run.settings.policies)


def _sleeps(run: RunState) -> bool:
    """Whether it is queued only because it waits for the clock. It takes any command."""
    return run.status == "queued" and run.wakes_at is not None


async def log_inbox(journal: Journal) -> bool:
    """Log the letters of a run with no writer. A message or an answer queues a worker's run.

    Returns True if some are left for a worker, because only a writer can obey them.
    """
    run = journal.run
    letters = await trio.to_thread.run_sync(journal.store.inbox, journal.info.uid)
    sleeps = _sleeps(run) and not journal.info.imported
    if letters and sleeps and run.queued and run.queued.not_before:
        journal.append(HOST, evolve(run.queued, not_before=""))
    for letter in letters:
        if sleeps and _sleeps(run) and _needs_writer(wire.parse_command(letter.body["command"])):
            return True
        inputs, pending, status = len(run.inputs), len(run.pending), run.status
        take_letter(journal, letter, partial(_log_unattended, journal))
        heard = (len(run.inputs), len(run.pending)) != (inputs, pending) and run.status == status
        # A bundle's word that its run was queued must not put it on our workers.
        if heard and run.queued and not journal.info.imported and status in tuple(RunOutcome):
            journal.append(HOST, evolve(run.queued, not_before=""))
    return False


def _needs_writer(command: Command) -> bool:
    if isinstance(command, Submit):
        return command_in(command.text) not in ("", "/retry", "/compact")
    return not isinstance(command, Inject | Reply | Abort)


def _log_unattended(journal: Journal, command: Command, source: str) -> None:
    """Log a command to a run with no writer. A resume acts on it."""
    run = journal.run
    if _is(command, "/retry"):
        cut_waits_short(journal, source)
        return
    if _is(command, "/compact"):
        journal.append(HOST, compaction_request(run, source))
        return
    # New settings would make those of a bundle pass for our own.
    if (mode := _mode_in(command)) and run.configured_at > journal.info.imported:
        journal.append(HOST, mode_change(run, mode, source))
        return
    if isinstance(command, Submit):
        command = _as_message(command, run, journal.info)
    if isinstance(command, Submit | Inject | Reply):
        rules = replies.granted_for_good(run, command) if isinstance(command, Reply) else ()
        journal.append(*event_for(command, source, run, Secrets(), new_id()))
        # New settings would make those of a bundle pass for our own.
        if rules and run.configured_at > journal.info.imported:
            settings = evolve(run.settings, rules=run.settings.rules + Rules(allow=rules))
            journal.append(HOST, RunConfigured(settings, source))
    elif isinstance(command, Abort) and not run.has_ended:
        withdraw_requests(journal)
        journal.append(HOST, RunFinished(RunOutcome.ABORTED, reason=command.reason))


def withdraw_requests(journal: Journal) -> None:
    """For a run that is stopped while it has no host."""
    for held in list(journal.run.pending.values()):
        journal.append(held.actor, RequestClosed(held.request.id, "withdrawn"))


async def follow(store: Store, info: RunInfo, after: int) -> AsyncIterator[list[Record]]:
    """A run's records as they become durable, until it has no writer and is not queued."""
    read, limiter = partial(tail, store, info), trio.CapacityLimiter(1)
    while (records := await trio.to_thread.run_sync(read, after, limiter=limiter)) is not None:
        if records:
            yield records
            after = records[-1].seq
