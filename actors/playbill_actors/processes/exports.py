"""What a run's `run_start` hooks wrote to `CLAUDE_ENV_FILE`, for its agents' commands to load.

Like the rest of the environment it may hold secrets, so it is kept beside the log and not in it.
"""

from hashlib import sha256
from pathlib import Path

from playbill_actors.config.home import Home
from playbill_actors.config.reading import read_text
from playbill_actors.runtime.context import RunContext

VARIABLE = "CLAUDE_ENV_FILE"
MAX_BYTES = 256 * 1024


def exports_of(home: Home, uid: str) -> Path:
    return home.data.resolve() / "hooks" / f"{sha256(uid.encode()).hexdigest()[:12]}.env"


def exported(context: RunContext) -> Path | None:
    """The run's file, if it has one. The secrets in it are then known."""
    if not context.run.settings.hooks:
        return None
    if not (path := exports_of(context.home, context.run.uid)).is_file():
        return None
    context.env_files.learn_file(str(path))
    return path


def keep_exports(context: RunContext, written: Path) -> None:
    """Add what one hook wrote. Raises UsageError or OSError."""
    if not (lines := read_text(written, MAX_BYTES).strip()):
        return
    (path := exports_of(context.home, context.run.uid)).touch(0o600)
    # A hook that runs at each resume writes the same again.
    kept = f"\n{path.read_text('utf-8')}".replace(f"\n{lines}\n", "\n")
    path.write_text(f"{kept}{lines}\n".lstrip(), "utf-8")
    context.env_files.learn_file(str(path))
