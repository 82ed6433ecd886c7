"""The control socket: HTTP on a unix socket, for steering a headless run."""

import os
import secrets
import socket
import stat
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from playbill_actors.protocol.port import Link
from playbill_events.errors import UsageError

MAX_PATH = 107 if sys.platform == "linux" else 103
"""Bytes in a socket's path. The kernel's limit holds for clients as it does for us."""


class ControlSocket:
    """A FrontendPort. With `full` it passes on every command; without, only replies.

    A path that cannot serve is a UsageError here, before any run starts. With no path, a short
    one is chosen. The socket exists while the run is live.
    """

    name = "control-socket"
    patient = True

    def __init__(self, path: Path | str | None, full: bool) -> None:
        self.path = Path(path).expanduser() if path else _fresh_path()
        self.steers = full
        _check_usable(self.path)

    async def serve(self, link: Link) -> None:
        from playbill_hosts.web.responses import application
        from playbill_hosts.web.run_routes import control_routes
        from playbill_hosts.web.server import serving

        app = application(control_routes(link, self.steers))
        with _listening(self.path) as listening:
            async with serving(app, listening):
                async for _ in link.frames():
                    pass


def _fresh_path() -> Path:
    name = f"playbill-{secrets.token_hex(4)}.sock"
    for folder in (os.environ.get("XDG_RUNTIME_DIR"), tempfile.gettempdir()):
        if folder and os.access(folder, os.W_OK) and len(bytes(Path(folder, name))) <= MAX_PATH:
            return Path(folder, name)
    return Path("/tmp", name)


def _check_usable(path: Path) -> None:
    def unusable(why: str) -> UsageError:
        return UsageError(f"Cannot listen on {path}: {why}. Give another --control-socket.")

    if (length := len(bytes(path))) > MAX_PATH:
        raise unusable(f"a socket's path may have {MAX_PATH} bytes, and this one has {length}")
    if not path.parent.is_dir():
        raise unusable(f"there is no folder {path.parent}")
    if not os.access(path.parent, os.W_OK | os.X_OK):
        raise unusable("its folder is not writable")
    if not os.path.lexists(path):
        return
    if not stat.S_ISSOCK(path.lstat().st_mode):
        raise unusable("it exists, and is no socket")
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(1)
        try:
            probe.connect(str(path))
        except (ConnectionRefusedError, FileNotFoundError):
            return  # Left by a process that was killed.
        except OSError as error:
            raise unusable(error.strerror or "it is busy") from None
    raise unusable("another process listens there")


@contextmanager
def _listening(path: Path) -> Iterator[socket.socket]:
    _check_usable(path)
    with socket.socket(socket.AF_UNIX) as listening:
        try:
            path.unlink(missing_ok=True)
            # Linux gives the file this mode from the start. Elsewhere nobody can connect
            # before `listen`, which comes after the chmod.
            with suppress(OSError):
                os.fchmod(listening.fileno(), 0o600)
            listening.bind(str(path))
            path.chmod(0o600)
            listening.listen()
        except OSError as error:
            raise UsageError(
                f"Cannot listen on {path}: {error.strerror}. Give another --control-socket."
            ) from None
        ours = path.lstat()
        try:
            yield listening
        finally:
            with suppress(OSError):
                if os.path.samestat(ours, path.lstat()):
                    path.unlink()
