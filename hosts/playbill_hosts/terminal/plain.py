"""A frontend of plain lines on stdin and stdout, which a screen reader can follow.

Nothing is redrawn, coloured or animated. Each message is written once, whole.
"""

import json
import os
import sys
import termios
from contextlib import suppress
from typing import TextIO

import trio
from attrs import evolve

from playbill_actors.commands.vetting import vet_scripted
from playbill_actors.config.home import Home
from playbill_actors.protocol.frames import Abort, Cancel, Command, Inject, Snapshot, Submit
from playbill_actors.protocol.port import Link, Refused
from playbill_actors.protocol.wire import MAX_FRAME, OVERSIZED, parse_command
from playbill_events.base import Record
from playbill_events.errors import PlaybillError
from playbill_events.requests import RequestOpened
from playbill_events.run import RunResumed, RunStarted
from playbill_hosts.pipes.descriptors import LineReader, Writer
from playbill_hosts.terminal import completing
from playbill_hosts.terminal.interview import Interview
from playbill_hosts.terminal.plain_log import PlainLog
from playbill_projections.activity import Activity
from playbill_projections.modes import mode_of
from playbill_projections.text import printable

_COMMAND_KEYS = {"kind", "text", "confirmed"}


class PlainFrontend:
    """A FrontendPort that leaves at the end of its input, and yet tells the rest of the run."""

    name = "terminal"

    def __init__(self, output: TextIO | None = None, home: Home | None = None) -> None:
        self._home = home or Home.locate(os.environ)
        output = output or sys.stdout
        output.flush()
        self._keyboard = os.open(os.devnull, os.O_RDONLY) if sys.stdin is None else 0
        self._writer = Writer(output.fileno(), output.encoding)
        self._echoes = _echoes(self._keyboard)
        self._activity, self._plain_log = Activity(), PlainLog()
        self._interviews: dict[str, Interview] = {}
        self._prompted: object = None
        """What the last prompt on the screen asks for."""
        self._completed = ""
        """What Tab has made of the line that is being typed."""
        self._on_prompt = self._live = False
        self._changed, self._listening = trio.Event(), trio.CancelScope()

    async def serve(self, link: Link) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._show, link)
            try:
                with completing.tab_sends(self._keyboard):
                    await self._listen(link)
            finally:
                self._live = False
                if self._echoes:
                    _set_echo(self._keyboard, True)
            await link.leave()

    async def _listen(self, link: Link) -> None:
        lines = LineReader(self._keyboard, MAX_FRAME, self._complete if self._echoes else None)
        scripted, landed = not os.isatty(self._keyboard), 0
        with self._listening:
            while not self._live:
                await self._changed.wait()
            async for line in lines:
                self._on_prompt = self._on_prompt and not self._echoes
                self._completed = ""
                if line.strip() in (b"/quit", b"/exit"):
                    break
                try:
                    await self._take(link, line, landed if scripted else None)
                except PlaybillError as error:
                    await self._say(str(error))
                scripted, landed = lines.has_more, link.seq
                await self._prompt(landed)

    async def _complete(self, line: bytes) -> bytes:
        """The terminal cannot erase what we add to a line, so a second Tab drops it."""
        begun = line[:-1].decode(errors="replace")
        dropped = begun == self._completed != ""
        if self._interview or not (dropped or completing.BEGUN.fullmatch(begun)):
            return line
        self._completed, told = "", list[str]()
        if not dropped:
            from playbill_actors.commands.catalogue import Catalogue

            settings = self._activity.run.settings
            found = await trio.to_thread.run_sync(Catalogue.of, settings, self._home, os.environ)
            listed = await trio.to_thread.run_sync(found.listing)
            self._completed, told = completing.complete(begun, listed | completing.OWN)
        self._on_prompt = True
        await self._say(*told or ["Dropped."])
        self._on_prompt = True
        await self._write(self._asks_for_message())
        return self._completed.encode()

    def _asks_for_message(self) -> str:
        mode = mode_of(self._activity.run.settings.rules)
        return f"You{f' ({mode})' * (mode != 'default')}: {self._completed}"

    async def _show(self, link: Link) -> None:
        """Write the plain log, from where this process took the run up, until the run stops."""
        opening, first = list[str](), None
        async for frame in link.frames(0):
            if isinstance(frame, Snapshot):
                first = frame.seq if first is None else first
                self._live = frame.live
            elif isinstance(frame, RequestOpened):
                self._interviews[frame.id] = Interview(frame)
            elif isinstance(frame, Record) and first is not None:
                self._activity.evolve(frame)
                if isinstance(frame.event, RunStarted | RunResumed):
                    opening.clear()
                # A request is put to the person in full, by its interview.
                if not (self._live and isinstance(frame.event, RequestOpened)):
                    opening += self._plain_log.lines(frame)
                if frame.seq >= first:
                    await self._say(*opening)
                    opening.clear()
            await self._prompt(link.seq)
            self._changed.set()
            self._changed = trio.Event()
        self._listening.cancel()

    @property
    def _interview(self) -> Interview | None:
        pending = self._activity.run.pending
        self._interviews = {key: each for key, each in self._interviews.items() if key in pending}
        return next(iter(self._interviews.values()), None)

    async def _take(self, link: Link, line: bytes, after: int | None) -> None:
        """A line of a script waits until the run, past event `after`, asks for something."""
        if len(line) > MAX_FRAME:
            raise Refused(OVERSIZED)
        text = line.decode(errors="replace").lstrip("\ufeff")
        command = _explicit(text)
        while after is not None and not isinstance(command, Cancel | Abort | Inject):
            if self._activity.run.seq >= after and (
                self._interview or self._activity.wants_message
            ):
                break
            await self._changed.wait()
        interview, asked, self._prompted = self._interview, self._prompted, None
        busy = not self._activity.wants_message
        if interview and interview.question.sensitive and self._echoes:
            await self._write("\n")
        if interview and command is None:
            try:
                command = interview.take(text)
            except Refused:
                # In a script, the next message is no attempt at an answer, and must not be lost.
                if after is None or not self._activity.converses or not text.strip():
                    # The advice is enough: the request, which may be long, is not read out again.
                    self._prompted = asked
                    raise
                command = Submit(text, strict=True)
        elif command is None and text.strip():
            command = parse_command({"text": text, "strict": True})
        if isinstance(command, Submit) and command.strict and not os.isatty(self._keyboard):
            vet_scripted(command.text, self._activity.run.settings, self._home, os.environ)
            command = evolve(command, strict=False)
        if command:
            await link.send(command)
        if busy and isinstance(command, Submit) and not command.text.startswith(("/", "!")):
            await self._say("Queued for the next turn.")

    async def _prompt(self, head: int) -> None:
        if not self._live or self._activity.run.seq < head:
            return
        interview = self._interview
        wanted: object = (interview.request.id, interview.question) if interview else None
        wanted = wanted or (self._activity.wants_message and "message")
        if self._echoes:
            _set_echo(self._keyboard, not (interview and interview.question.sensitive))
        news, self._prompted = wanted != self._prompted, wanted
        if interview and news:
            await self._say(*interview.lines())
        if wanted and (news or not self._on_prompt):
            self._on_prompt = True
            await self._write("Answer: " if interview else self._asks_for_message())

    async def _say(self, *lines: str) -> None:
        if lines:
            start, self._on_prompt = "\n" if self._on_prompt else "", False
            await self._write(start + "".join(f"{printable(line)}\n" for line in lines))

    async def _write(self, text: str) -> None:
        with suppress(trio.BrokenResourceError):
            await self._writer.write(text)


def _explicit(text: str) -> Command | None:
    """The command in a line that is a frame, a shorthand or one of this frontend's own words."""
    word, _, rest = text.strip().partition(" ")
    if word == "/cancel" and not rest:
        return Cancel()
    if word == "/inject":
        return parse_command({"kind": "inject", "data": {"text": rest}})
    if not word.startswith("{"):
        return None
    try:
        data = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return parse_command(data) if _COMMAND_KEYS & data.keys() else None


def _set_echo(fd: int, on: bool) -> None:
    with suppress(termios.error):
        modes = termios.tcgetattr(fd)
        if bool(modes[3] & termios.ECHO) != on:
            modes[3] ^= termios.ECHO
            termios.tcsetattr(fd, termios.TCSANOW, modes)


def _echoes(fd: int) -> bool:
    try:
        return bool(termios.tcgetattr(fd)[3] & termios.ECHO)
    except termios.error:
        return False
