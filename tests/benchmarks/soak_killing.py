"""Runs the real command for the soak, and kills it at a moment that is aimed at some work.

Each victim is forked from this process, which has imported Playbill already. It is sent SIGKILL a
random while after a *cue*: a line that it prints, a process that it starts, a file that it puts
in place, a statement that it gives SQLite, or a request that the forge has dealt with.
"""

import json
import os
import re
import select
import signal
import sqlite3
import sys
import threading
import traceback
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module

from playbill_hosts.cli.entry import main as playbill

PATIENCE = 120


@dataclass
class Aim:
    """Kill so many seconds after the nth cue that matches."""

    cue: str
    nth: int
    seconds: float


def _report_cues(pipe, aim):
    """In the victim, which only tells what it does. The kill comes from outside."""

    def report(cue):
        if re.search(aim.cue, cue):
            os.write(pipe, json.dumps(cue[:1000]).encode() + b"\n")

    def audit(event, arguments):
        if event == "subprocess.Popen":
            report(f"exec {' '.join(map(str, arguments[1]))}")
        elif event == "os.rename":
            report(f"rename {os.fsdecode(arguments[1])}")

    def connect(*arguments, real=sqlite3.connect, **options):
        connection = real(*arguments, **options)
        connection.set_trace_callback(lambda statement: report(f"sql {statement.strip()[:60]}"))
        return connection

    sys.addaudithook(audit)
    if aim.cue.startswith("^sql"):
        sqlite3.connect = connect
    report("start")


def _connect_plainly(*arguments, real=sqlite3.connect, **options):
    """Only some builds of SQLite zero what they delete, which would hide a fault of `erase`."""
    connection = real(*arguments, **options)
    connection.execute("PRAGMA secure_delete = OFF")
    return connection


def _become(root, arguments, environ, stdin):
    code = 70
    try:
        (root / "stdin").write_text(stdin)
        os.dup2(os.open(root / "stdin", os.O_RDONLY), 0)
        sys.stdin = open(0, closefd=False)  # noqa: SIM115
        os.dup2(os.open(root / "stderr", os.O_WRONLY | os.O_CREAT | os.O_APPEND), 2)
        os.chdir(root / "work")
        own = {"PATH": os.environ["PATH"], "HOME": str(root), "PLAYBILL_HOME": str(root / "home")}
        os.environ.clear()
        os.environ.update(own | environ)
        playbill(arguments=arguments)
    except SystemExit as stop:
        code = stop.code
        (root / "modules").write_text("\n".join(sys.modules))
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(code)


class Victim:
    """One start of the command, in `root/work`. With no aim it is left in peace."""

    def __init__(self, root, arguments, environ, stdin, aim):
        self._root, self._aim, self._cues = root, aim, 0
        self._lock, self._timers = threading.Lock(), []
        self.output, self.code = "", None
        (self._stdout, stdout), (self._told, told) = os.pipe(), os.pipe()
        sys.stdout.flush()
        self._pid = os.fork()
        if not self._pid:
            os.dup2(stdout, 1)
            sqlite3.connect = _connect_plainly
            if aim:
                _report_cues(told, aim)
            _become(root, arguments, environ, stdin)
        os.close(stdout)
        os.close(told)

    def notice(self, cue):
        """From any thread."""
        if self._aim and re.search(self._aim.cue, cue):
            self._count()

    def _count(self):
        self._cues += 1
        if self._cues == self._aim.nth:
            if self._aim.seconds:
                self._timers.append(timer := threading.Timer(self._aim.seconds, self._kill))
                timer.start()
            else:
                self._kill()

    def _kill(self):
        with self._lock:
            if self.code is None:
                os.kill(self._pid, signal.SIGKILL)

    def wait(self):
        """Raises TimeoutError if it hangs."""
        output, pipes, is_hung = b"", [self._stdout, self._told], False
        while self._stdout in pipes:
            if not (ready := select.select(pipes, [], [], PATIENCE)[0]):
                self._kill()
                is_hung = True
                break
            for pipe in ready:
                if not (chunk := os.read(pipe, 1 << 16)):
                    pipes.remove(pipe)
                elif pipe == self._told:
                    for _ in range(chunk.count(b"\n")):
                        self._count()
                else:
                    begun, output = output.rfind(b"\n") + 1, output + chunk
                    for line in output[begun:].split(b"\n")[:-1]:
                        self.notice(f"print {line.decode()}")
        with self._lock:
            self.code = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
        for timer in self._timers:
            timer.cancel()
            timer.join()
        os.close(self._stdout)
        os.close(self._told)
        self.output = output.rpartition(b"\n")[0].decode()
        if is_hung:
            raise TimeoutError(f"The command was silent for {PATIENCE} s.")
        if self.code == 0:
            self._learn_modules()

    def _learn_modules(self):
        """So that the next victim spends no time on imports."""
        for name in (self._root / "modules").read_text().split():
            if name not in sys.modules and name.startswith(("playbill_", "psutil", "jinja2")):
                with suppress(ImportError):
                    import_module(name)
