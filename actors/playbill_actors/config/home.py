"""Where Playbill keeps its store, settings and keys."""

from collections.abc import Mapping
from pathlib import Path

from attrs import field

from playbill_events.classes import frozen
from playbill_events.errors import UsageError, addressed_to


@frozen
class Home:
    """Where Playbill keeps one user's data, settings and store."""

    data: Path
    """The store, keys and caches."""
    config: Path
    """`settings.toml`, and the user's programs, agents and skills."""
    store: str = field(repr=False)
    """A SQLite file, or a PostgreSQL URL that may hold a password."""
    command: str = "playbill"
    """The command whose home it is."""

    @classmethod
    def locate(cls, environ: Mapping[str, str], name: str = "playbill") -> "Home":
        """A command of another name has its own home, and its own `NAME_HOME`."""
        prefix = "".join(c if c.isalnum() else "_" for c in name).upper()
        if chosen := environ.get(f"{prefix}_HOME"):
            data = config = Path(chosen).expanduser().absolute()
        else:
            import platformdirs

            data, config = platformdirs.user_data_path(name), platformdirs.user_config_path(name)
        url = environ.get(f"{prefix}_STORE", "").strip()
        if url and not url.startswith(("postgresql://", "postgres://")):
            raise UsageError(f"{prefix}_STORE must be a postgresql:// URL. Unset it to use SQLite.")
        return cls(data, config, url or str(data / "store.db"), name)

    @property
    def worktrees(self) -> Path:
        return self.data.resolve() / "worktrees"

    @property
    def clones(self) -> Path:
        return self.data.resolve() / "clones"

    @property
    def is_local(self) -> bool:
        """Whether the store is a file on this machine."""
        return not self.store.startswith(("postgresql://", "postgres://"))

    def worded(self, advice: str) -> str:
        return addressed_to(self.command, advice)
