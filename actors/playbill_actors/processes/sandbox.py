"""Confines commands with bubblewrap."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import trio

from playbill_actors.config.roots import root_of
from playbill_actors.processes.withheld import hidden_paths
from playbill_actors.runtime.context import RunContext
from playbill_events.errors import UsageError
from playbill_events.settings import Policy
from playbill_projections.policy import sandbox_required_by

_LAYERS = ("", "_actors", "_events", "_projections", "_hosts")

_SCRATCH = ("/tmp", "/var/tmp", "/run")
"""Each command gets these empty, and what it puts there is gone when it ends."""

_BASE = (
    *("--unshare-all", "--die-with-parent", "--cap-drop", "ALL"),
    *("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"),
)


def check_sandbox(policies: Sequence[Policy] = ()) -> str:
    """The path of a bubblewrap that works here. Raises UsageError if there is none."""
    file = sandbox_required_by(policies)
    way_out = f": the policy {file} requires the sandbox" if file else ", or leave out --sandbox"
    if sys.platform != "linux":
        raise UsageError(f"The sandbox needs Linux. Use a container{way_out}.")
    if (program := shutil.which("bwrap")) is None:
        raise UsageError(
            "The sandbox needs bubblewrap, and bwrap is not on PATH. "
            f"Install it (apt install bubblewrap){way_out}."
        )
    return _tried(program, way_out)


@cache
def _tried(program: str, way_out: str) -> str:
    try:
        argv = [program, *_BASE, "/bin/sh", "-c", ":"]
        trial = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, timeout=30)
        if trial.returncode == 0:
            return program
        cause = " ".join(trial.stderr.decode(errors="replace").split())
    except (OSError, subprocess.TimeoutExpired) as error:
        cause = str(error)
    raise UsageError(
        f"The sandbox does not work here ({cause or 'bwrap failed'}). "
        f"Allow unprivileged user namespaces{way_out}."
    )


async def confine(
    argv: list[str],
    context: RunContext,
    directory: Path,
    environ: Mapping[str, str],
    shown: Sequence[Path] = (),
    writable: Sequence[Path] = (),
) -> list[str]:
    """The command line that runs `argv` so that it can write only in the workspace."""
    policies = context.run.settings.policies
    program = await trio.to_thread.run_sync(check_sandbox, policies)
    root = root_of(context.workspace, directory)
    mounts = [(Path(path), ["--tmpfs", path]) for path in _present(*_SCRATCH)]
    if context.run.settings.network:
        mounts += [_bind("--ro-bind", Path(path)) for path in _present("/etc/resolv.conf")]
    readable = [*_installs(environ), *_git_folder(root), *map(Path, context.run.settings.skills)]
    # In the private /tmp, a write beside the workspace would seem to work and then be lost.
    readable += [root.parent] if _is_scratch(root.parent) else []
    mounts += [_bind("--ro-bind", Path(path)) for path in _present(*readable)]
    mounts += [_bind("--ro-bind", Path(path)) for path in _present(*shown)]
    mounts += [_bind("--bind", path) for path in (root, *writable)]
    # What is written to these runs later, outside the sandbox.
    for name in (".git/hooks", ".git/config", ".playbill", ".mcp.json"):
        mounts += [_bind("--ro-bind", root / name)] if _is_plain(root / name) else []
    files = map(Path, _present(*(policy.file for policy in policies)))
    mounts += [_bind("--ro-bind", file) for file in files if file.is_relative_to(root)]
    if _is_plain(root / ".git"):
        mounts.append(_bind("--bind" if (root / ".git").is_dir() else "--ro-bind", root / ".git"))
    private = (context.home.data, context.home.config, *hidden_paths(context.environ))
    hidden = [Path(path) for path in _present(*private)]
    mounts = [mount for mount in mounts if mount[0] not in hidden]
    hidden += [
        socket
        for socket in _sockets()
        if not socket.is_relative_to(root)
        and (not _is_scratch(socket) or any(map(socket.is_relative_to, readable)))
    ]
    if root in hidden:
        raise UsageError(f"The sandbox must hide {root}, so it cannot be the workspace.")
    for path in hidden:
        cover = ["--tmpfs"] if path.is_dir() else ["--ro-bind", "/dev/null"]
        mounts.append((path, [*cover, str(path)]))
    # A mount covers whatever was mounted below it, so outer folders go first.
    mounts.sort(key=lambda mount: len(mount[0].parts))
    options = [option for _, options in mounts for option in options]
    options += [word for path in hidden if path.is_dir() for word in ("--remount-ro", str(path))]
    options += ["--share-net"] if context.run.settings.network else []
    options += ["--setenv", "TMPDIR", "/tmp", "--chdir", os.path.realpath(directory)]
    return [program, *_BASE, *options, "--", *argv]


def _bind(option: str, path: Path) -> tuple[Path, list[str]]:
    return path, [option, str(path), str(path)]


def _present(*paths: str | Path) -> list[str]:
    return list(dict.fromkeys(os.path.realpath(path) for path in paths if os.path.exists(path)))


def _is_plain(path: Path) -> bool:
    return path.exists() and os.path.realpath(path) == str(path)


def _is_scratch(path: Path) -> bool:
    return any(Path(folder) in path.parents for folder in _SCRATCH)


def _sockets() -> list[Path]:
    """Where services listen. A read-only mount does not stop a connection to them."""
    rows = (line.split(maxsplit=7) for line in Path("/proc/net/unix").read_bytes().splitlines())
    names = {os.fsdecode(row[7]) for row in rows if len(row) > 7 and row[7].startswith(b"/")}
    return [Path(path) for path in _present(*names)]


def _installs(environ: Mapping[str, str]) -> Iterator[Path]:
    """Programs that the private /tmp would hide, such as a virtual environment."""
    # A `call` step runs in our own interpreter, and imports from us.
    packages = filter(None, (find_spec(f"playbill{layer}") for layer in _LAYERS))
    sources = (Path(package.origin or "").resolve().parents[1] for package in packages)
    ours = dict.fromkeys((Path(sys.prefix), Path(sys.base_prefix), *sources))
    yield from filter(_is_scratch, ours)
    for entry in map(Path, environ.get("PATH", "").split(os.pathsep)):
        if _is_scratch(entry):
            yield entry.parent if (entry.parent / "pyvenv.cfg").exists() else entry


def _git_folder(root: Path) -> Iterator[Path]:
    """The repository that a worktree belongs to."""
    if (root / ".git").is_file():
        link = (root / ".git").read_text(errors="replace").removeprefix("gitdir:").strip()
        if (folder := root / link).parent.name == "worktrees":
            yield folder.parent.parent
