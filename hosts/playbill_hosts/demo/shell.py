"""Shows and runs the demo's commands, apart from all that is the person's own."""

import os
import shlex
import signal
import site
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import click
import psutil

from playbill_actors.policy.locating import VARIABLE, portable
from playbill_events.errors import PlaybillError
from playbill_hosts.background.registry import Registry

PYTHON = Path(sys.executable).name
"""The name under which the commands find this Python."""

READING_SECONDS = 1.5
"""The pause before each part of the story, if someone is watching."""

# An administrator's policy holds for every run, so it is not among what the demo leaves behind.
_KEPT = ("TERM", "NO_COLOR", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "LD_LIBRARY_PATH", VARIABLE)


def _environment(folder: Path, environ: Mapping[str, str]) -> dict[str, str]:
    """No key, proxy, setting, git identity or hook gets through."""
    kept = {name: value for name, value in portable(environ).items() if name in _KEPT}
    paths = filter(None, environ.get("PYTHONPATH", "").split(os.pathsep))
    return kept | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{environ.get('PATH', os.defpath)}",
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, paths)),
        "PYTHONUSERBASE": site.getuserbase(),
        "HOME": str(folder / "home"),
        "PLAYBILL_HOME": str(folder / "home"),
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_PAGER": "cat",
    }


class Shell:
    """Works in `repository`, with `home` as the user's home and as Playbill's."""

    def __init__(self, folder: Path) -> None:
        self.repository, self.home = folder / "invoice", folder / "home"
        self.store = str(self.home / "store.db")
        self._environ = _environment(folder, os.environ)

    def say(self, text: str) -> None:
        time.sleep(READING_SECONDS * sys.stdout.isatty())
        click.secho(f"\n# {text}", fg="cyan")

    def type(self, line: str) -> None:
        """Show a command, and run it with its output in plain view."""
        click.secho(f"$ {line}", bold=True)
        self._run(line, None)

    def ask(self, line: str) -> str:
        """Run a command unseen, and return its output."""
        return self._run(line, subprocess.PIPE)

    def _run(self, line: str, output: int | None) -> str:
        words = shlex.split(line)
        if words[0] == "playbill":
            words[:1] = sys.executable, "-P", "-m", "playbill"
        elif words[0] == "kill":
            # Some systems have it only as a part of the shell.
            words = ["sh", "-c", line]
        with subprocess.Popen(
            words,
            cwd=self.repository,
            env=self._environ,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            # Ctrl+c reaches only the demo, which then ends the command and the worker in order.
            process_group=0,
            text=True,
            errors="replace",
        ) as process:
            try:
                said = process.communicate()[0] or ""
            except BaseException:
                process.terminate()
                process.wait()
                raise
        if process.returncode:
            raise PlaybillError(
                f"The demo has stopped, because `{line}` exited with {process.returncode}. "
                f"{said.strip()}".strip()
            )
        return said

    def workers(self) -> list[int]:
        """The process ids of this home's live workers."""
        return [int(card.name.rpartition(":")[2]) for card in Registry(self.store).live()]

    def end_workers(self) -> None:
        """A further ctrl+c cannot cut this short."""
        before = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            for pid in self.workers():
                for number in (signal.SIGTERM, signal.SIGKILL):
                    with suppress(ProcessLookupError):
                        os.kill(pid, number)
                    if has_ended(pid, 5):
                        break
        finally:
            signal.signal(signal.SIGINT, before)


def has_ended(pid: int, seconds: float) -> bool:
    """Wait so long for a process that is no child of ours. In a container it may stay a zombie."""
    deadline = time.monotonic() + seconds
    with suppress(psutil.NoSuchProcess):
        while psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
            if time.monotonic() > deadline:
                return False
            time.sleep(0.02)
    return True
