"""An editor's session: one run, of which the editor is the frontend."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

import trio
from attrs import evolve

from playbill_actors.commands.names import command_in, split_call
from playbill_actors.commands.vetting import is_defined
from playbill_actors.policy.commands import check_attachment
from playbill_actors.protocol.frames import Abort, Cancel, Command, Reply, Submit
from playbill_actors.protocol.port import Link, Refused
from playbill_actors.runs.holding import surroundings
from playbill_actors.runs.options import ProgramInput
from playbill_actors.runtime import clock
from playbill_events.base import Json, Record
from playbill_events.errors import PlaybillError
from playbill_events.requests import RequestAnswered, RequestClosed, RequestOpened
from playbill_events.run import RunConfigured, RunResumed
from playbill_events.settings import Rules, Settings
from playbill_hosts.acp import asking
from playbill_hosts.acp.content import fenced
from playbill_hosts.acp.offers import commands_update, mode_update
from playbill_hosts.acp.rpc import INTERNAL_ERROR, Peer, RpcError
from playbill_hosts.acp.updates import EDITOR, Update, Updates, chunk
from playbill_hosts.api.serve_options import ServeOptions
from playbill_hosts.api.supervisor import HostedRun, Supervisor
from playbill_hosts.terminal.interview import Interview
from playbill_projections.modes import mode_of


class EditorSession:
    """The run is live only from its start, or a prompt, on: loading one takes no lease."""

    name = EDITOR

    def __init__(
        self,
        session_id: str,
        served: ServeOptions,
        peer: Peer,
        supervisor: Supervisor,
        *,
        forms: bool,
    ) -> None:
        self.id, self._served = session_id, served
        self._peer, self._supervisor, self._forms = peer, supervisor, forms
        self._store = supervisor.store
        self._updates = Updates(self._store.blob)
        self._run = self._updates.activity.run
        self._hosted: HostedRun | None = None
        self._cancelled = False
        self._mode = ""
        self._commands: Update = {}
        """The last list that the editor was sent, as `_mode` is the mode that it last heard of."""
        self._asking: dict[str, trio.CancelScope] = {}
        self._interviews: dict[str, Interview] = {}
        """Questions that an editor without forms is asked in the conversation."""
        self._changed, self._starting = trio.Event(), trio.StrictFIFOLock()
        self.announced = trio.Event()
        """Set once the editor knows the session's id. No update comes before."""

    @property
    def _link(self) -> Link | None:
        return self._hosted.link if self._hosted else None

    @property
    def _hosting(self) -> bool:
        return self._hosted is not None and not self._hosted.ended.is_set()

    async def catch_up(self, *, shown: bool) -> None:
        """Fold what the log has beyond what has been seen here."""
        for info in await trio.to_thread.run_sync(self._store.named, self.id):
            records = self._store.records(info, self._run.seq) if info.id == self.id else iter(())
            while page := await trio.to_thread.run_sync(list, islice(records, 200)):
                for record in page:
                    updates = self._updates.of(record, history=True)
                    await self.tell(*(updates if shown else ()))

    async def _settings(self) -> Settings:
        """The run's, or else those that it will start with."""
        if self._run.seq and not self._run.imported and self._run.settings.workspace:
            return self._run.settings
        return await trio.to_thread.run_sync(self._served.settings)

    async def check_attachments(self, files: list[str]) -> None:
        """Raises UsageError for one that the run's policies deny, or today's."""
        own, fresh = await self._settings(), await trio.to_thread.run_sync(self._served.settings)
        for file in files:
            check_attachment((*own.policies, *fresh.policies), file, Path(own.workspace))

    async def mode(self) -> str:
        """The mode that the next prompt will meet."""
        rules = (self._run.settings if self._run.seq else await self._settings()).rules
        options = self._served.options
        self._mode = mode_of(
            rules + Rules(read_only=options.plan, accept_edits=options.accept_edits)
        )
        return self._mode

    async def set_mode(self, mode: str) -> None:
        await self.announced.wait()
        async with self._starting:
            order = Submit(f"/mode {mode}")
            if self._link and self._hosting:
                await self._link.send(order)
            elif self._run.seq:
                named = await trio.to_thread.run_sync(self._store.named, self.id)
                await self._supervisor.link(named[0]).send(order)
            self._keep_mode(mode)

    def _keep_mode(self, mode: str) -> None:
        """The options come on top of the log at each start, and must not undo a choice."""
        only_here = not (self._run.seq or self._hosted)
        plan, edits = (only_here and mode == name for name in ("plan", "accept-edits"))
        options = evolve(self._served.options, plan=plan, accept_edits=edits)
        self._mode, self._served = mode, evolve(self._served, options=options)

    async def offer_commands(self) -> None:
        """Tell the editor of them, if they have changed."""
        with suppress(PlaybillError):
            given = await self._settings(), self._served.options
            update = await trio.to_thread.run_sync(commands_update, *given)
            if update != self._commands:
                self._commands = update
                await self.tell(update)

    async def _follow_mode(self, record: Record) -> None:
        mode = mode_of(self._run.settings.rules)
        if isinstance(record.event, RunConfigured | RunResumed) and mode != self._mode:
            self._keep_mode(mode)
            await self.tell(mode_update(mode))

    async def go_live(self, first: Submit | None = None) -> bool:
        """Start or resume the run if need be. True if `first` went in as its message."""
        async with self._starting:
            if self._link and self._run.status == "running":
                return False
            await self._until(lambda: not self._hosting)
            await self.catch_up(shown=True)
            resumes = self._run.seq > 0
            options = (
                _resumption(self._served.options, self.id) if resumes else self._served.options
            )
            given = first if not (resumes and self._updates.activity.converses) else None
            if given and command_in(given.text) == "" and split_call(given.text):
                settings = await self._settings()
                vet = partial(is_defined, given.text, settings, *surroundings(options), strict=True)
                options = evolve(options, typed=await trio.to_thread.run_sync(vet))
            if given:
                options = evolve(options, message=given.text, images=given.images)
            program, seen = None if resumes else self._served.program, self._run.seq
            self._hosted = await self._supervisor.start(program, options, self, on_end=self._ended)
            if seen:
                await self._until(lambda: self._run.seq > seen or not self._hosting)
            return given is not None

    def _ended(self, run: HostedRun) -> None:
        self._interviews.clear()
        self._notify()

    async def serve(self, link: Link) -> None:
        await self.announced.wait()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._count_down)
            async for frame in link.frames(self._run.seq):
                if isinstance(frame, Record):
                    await self.tell(*self._updates.of(frame, history=False))
                    await self._follow_mode(frame)
                    self._forget_if_settled(frame)
                elif isinstance(frame, RequestOpened):
                    self._asking[frame.id] = trio.CancelScope()
                    nursery.start_soon(self._ask, frame, self._asking[frame.id])
                self._notify()
            nursery.cancel_scope.cancel()

    async def _count_down(self) -> None:
        while True:
            await self._until(lambda: bool(self._run.waits.models))
            await trio.sleep(1)
            await self.tell(*self._updates.countdowns(clock.now()))

    async def prompt(self, submit: Submit) -> str:
        """Return ACP's stop reason once the run waits for the person again, or has stopped."""
        self._cancelled, self._updates.last_turn = False, None
        if self._interviews:
            await self._answer(submit.text)
        elif not await self.go_live(submit):
            if self._link is None:
                raise RpcError(INTERNAL_ERROR, self._why_stopped())
            await self._link.send(evolve(submit, strict=True))
        landed = self._link.seq if self._link else 0
        while not self._at_rest(landed):
            changed = self._changed
            # A cancel may overtake the turn that it is meant for, so it is repeated.
            if self._cancelled:
                await self._interrupt()
            await changed.wait()
        await self.offer_commands()
        return self._stop_reason()

    def cancel(self) -> None:
        self._cancelled = True
        self._notify()

    async def close(self) -> None:
        self.announced.set()
        async with self._starting:
            if self._hosted:
                await self._hosted.stop()

    async def tell(self, *updates: Update) -> None:
        for update in updates:
            await self._peer.notify("session/update", {"sessionId": self.id, "update": update})

    def _at_rest(self, landed: int) -> bool:
        waits = self._updates.activity.wants_message or bool(self._interviews)
        return not self._hosting or (waits and self._run.seq >= landed)

    def _stop_reason(self) -> str:
        run, turn = self._run, self._updates.last_turn
        if self._cancelled or (turn and turn.status == "cancelled"):
            return "cancelled"
        if self._hosted and self._hosted.error:
            raise self._hosted.error
        if self._updates.last_stop == "refusal" and turn:
            return "refusal"
        if run.status == "failed" or (run.status == "running" and turn and turn.status == "failed"):
            raise RpcError(
                INTERNAL_ERROR, turn.error if turn and turn.error else self._why_stopped()
            )
        return "max_turn_requests" if run.status == "waiting" else "end_turn"

    def _why_stopped(self) -> str:
        run = self._run
        return run.failure.message if run.failure else run.reason or f"Run {self.id} has stopped."

    async def _interrupt(self) -> None:
        # A cancel ends an agent's turn only, and a program may be at a command or a gate.
        parked = any(held.request.parks for held in self._run.pending.values())
        await self._send(Cancel() if self._updates.activity.converses and not parked else Abort())

    async def _ask(self, request: RequestOpened, scope: trio.CancelScope) -> None:
        place: dict[str, Json] = {"sessionId": self.id}
        with scope:
            if asking.is_confirmation(request):
                params = asking.permission_params(
                    request, self._updates.call_fields(request.call_id)
                )
                result = await self._peer.call("session/request_permission", place | params)
                reply = asking.permission_reply(request, result)
            elif self._forms and not _is_sensitive(request):
                params = asking.form_params(request)
                result = await self._peer.call("elicitation/create", place | params)
                reply = asking.form_reply(request, result)
            else:
                return await self._interview(Interview(request))
            if reply is None:
                self.cancel()
                await self._interrupt()
            elif problem := await self._send(reply):
                await self._interview(Interview(request), problem)
        return None

    async def _interview(self, interview: Interview, problem: str = "") -> None:
        request = interview.request
        lines = [problem, *interview.lines(), "Or type /cancel."]
        if _is_sensitive(request):
            # What is typed here stays in the editor's own history.
            advice = (
                "The answer is secret, so it cannot be given here. Type /cancel, and set it up "
                "in a terminal or with `playbill acp --answers FILE`."
            )
            lines = [*(question.prompt for question in request.questions), advice]
        await self.tell(chunk("\n\n" + fenced("\n".join(filter(None, lines))) + "\n"))
        if request.id in self._run.pending:
            self._interviews[request.id] = interview
        self._notify()

    async def _answer(self, text: str) -> None:
        interview = self._interviews.pop(next(iter(self._interviews)))
        if text.strip() == "/cancel":
            return self.cancel()
        reply: Reply | None = None
        try:
            reply = None if _is_sensitive(interview.request) else interview.take(text)
        except Refused:
            return await self._interview(interview, "That is no answer to this question.")
        if reply is None:
            await self._interview(interview)
        elif problem := await self._send(reply):
            await self._interview(Interview(interview.request), problem)
        return None

    def _forget_if_settled(self, record: Record) -> None:
        if isinstance(record.event, RequestAnswered | RequestClosed):
            self._interviews.pop(record.event.id, None)
            if scope := self._asking.pop(record.event.id, None):
                scope.cancel()

    async def _send(self, command: Command) -> str:
        """Returns why the command was refused, if it was."""
        try:
            if self._link:
                await self._link.send(command)
        except PlaybillError as error:
            return str(error)
        return ""

    def _notify(self) -> None:
        self._changed.set()
        self._changed = trio.Event()

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            await self._changed.wait()


def _resumption(options: ProgramInput, run_id: str) -> ProgramInput:
    """The editor's options hold for an earlier run too, less those that are for new runs only."""
    return evolve(options, resume=run_id, run_id=None, install_dir=None, values={}, worktree=False)


def _is_sensitive(request: RequestOpened) -> bool:
    return any(question.sensitive for question in request.questions)
