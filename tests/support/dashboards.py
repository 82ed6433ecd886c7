"""Drives the dashboard: in this process through Textual's Pilot, or on a terminal of its own."""

import asyncio
import re
import termios
import time
from contextlib import asynccontextmanager
from functools import wraps

import pexpect
import pyte
from textual.events import Key
from textual.strip import Strip

from playbill_actors.config.home import Home
from playbill_actors.protocol.frames import Abort
from playbill_actors.runs.options import ProgramInput
from playbill_events.settings import Binding
from playbill_hosts.dashboard.app import Dashboard
from playbill_hosts.dashboard.port import DashboardPort
from playbill_hosts.dashboard.services import DashboardServices
from tests.support.cli import PATIENCE, PLAYBILL


def piloted(test):
    """Pilot needs asyncio, so the test gets a loop of its own."""

    @wraps(test)
    def run(*arguments, **fixtures):
        asyncio.run(test(*arguments, **fixtures))

    return run


class Seat:
    """A person in front of the dashboard."""

    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    @property
    def cells(self):
        """What the terminal would show, with styles and dialogs."""
        with self.app._context():
            behind = self.app._background_screens
            update = self.app.screen._compositor.render_update(full=True, screen_stack=behind)
        return [Strip.join(strips) for strips in update.strips]

    @property
    def lines(self):
        return [strip.text for strip in self.cells]

    @property
    def text(self):
        return "\n".join(self.lines)

    async def until(self, condition):
        deadline = time.monotonic() + PATIENCE / 2
        while not condition():
            assert time.monotonic() < deadline and self.app.is_running, self.text
            await asyncio.sleep(0.05)
        await self.pilot.pause(0)

    async def sees(self, *words):
        await self.until(lambda: all(word in self.text for word in words))

    async def misses(self, word):
        await self.until(lambda: word not in self.text)

    async def press(self, *keys):
        """Pilot's own would wait for the whole process to be idle, which a live run is not."""
        for key in keys:
            character = {"space": " ", "slash": "/", "plus": "+"}.get(key, key)
            self.app.post_message(Key(key, character if len(character) == 1 else None))
            await self.pilot.pause(0)
            await self.pilot.pause(0)

    async def type(self, text):
        for character in text:
            self.app.post_message(Key(character, character))
        await self.pilot.pause(0)

    async def say(self, text):
        await self.type(text)
        await self.press("enter")

    async def click(self, word):
        row, line = next((at, line) for at, line in enumerate(self.lines) if word in line)
        await self.pilot.click(offset=(line.index(word), row))


def options_for(cli, turns, **options):
    home = Home.locate(cli.env)
    return ProgramInput(cli.workspace, {}, Binding(cli.script(turns)), home=home, **options)


@asynccontextmanager
async def dashboard(
    cli, program=None, turns=(), *, run=None, size=(110, 36), begin=None, **options
):
    """Start `program` and show it, or show the stored `run`, or else list the runs.

    `begin(port)` may start a run its own way, and returns what `port.start` does.
    """
    with cli.store() as store, DashboardPort(store, Home.locate(cli.env)) as port:
        services = DashboardServices("playbill", Home.locate(cli.env), cli.env, store, port)
        info = store.named(run)[0] if run else None
        if program:
            info = await services.host(str(program), options_for(cli, turns, **options))
        elif begin:
            info = store.named((await asyncio.wrap_future(begin(port))).run_id)[0]
        try:
            async with Dashboard(services, info).run_test(size=size, notifications=True) as pilot:
                yield Seat(pilot)
        finally:
            port.stop(Abort())


class Terminal:
    """The real command on a pseudo-terminal, with an emulator for a screen."""

    def __init__(self, cli, *arguments, command=PLAYBILL, size=(80, 24), env=None):
        self.screen, self.output = pyte.Screen(*size), b""
        self._stream = pyte.ByteStream(self.screen)
        self.child = pexpect.spawn(
            str(command[0]),
            [*command[1:], *map(str, arguments)],
            cwd=cli.workspace,
            env=cli.env | {"TERM": "xterm-256color"} | (env or {}),
            dimensions=size[::-1],
        )
        self.child.delaybeforesend = None

    def __enter__(self):
        return self

    def __exit__(self, *raised):
        self.child.close(force=True)

    @property
    def text(self):
        return "\n".join(self.screen.display)

    def read(self, seconds=0.05):
        """Take in what has been written. False once the command has closed the terminal."""
        try:
            data = self.child.read_nonblocking(1 << 16, seconds)
        except pexpect.TIMEOUT:
            return True
        except pexpect.EOF:
            return False
        self.output += data
        # The emulator would print the tail of these two keyboard requests as text.
        self._stream.feed(re.sub(rb"\x1b\[[<>]\d*u", b"", data))
        return True

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE / 2
        while not condition():
            assert (self.read() or condition()) and time.monotonic() < deadline, self.text

    def sees(self, *words):
        self.until(lambda: all(word in self.text for word in words))

    def send(self, keys):
        self.child.send(keys)

    def resize(self, columns, rows):
        self.screen.resize(rows, columns)
        self.child.setwinsize(rows, columns)

    def exit_code(self):
        """Wait for the end, and check that the terminal is as it was before."""
        deadline = time.monotonic() + PATIENCE / 2
        while self.read():
            assert time.monotonic() < deadline, self.text
        assert b"Traceback" not in self.output, self.output[-4000:].decode(errors="replace")
        modes = termios.tcgetattr(self.child.child_fd)[3]
        assert modes & termios.ECHO and modes & termios.ICANON
        # The second screen, the mouse and bracketed paste are off, and the cursor is on.
        for mode, last in ((b"1049", b"l"), (b"1003", b"l"), (b"2004", b"l"), (b"25", b"h")):
            assert re.findall(rb"\x1b\[\?%s([hl])" % mode, self.output)[-1:] in ([last], [])
        return self.child.wait()
