"""What a caller asks of a run."""

from collections.abc import Mapping, Sequence
from os import PathLike

from attrs import Factory, field, frozen

from playbill.actors.home import Home
from playbill.events.base import Json
from playbill.events.messages import Image
from playbill.events.settings import Binding

DEFAULT_BINDING = Binding()
"""No model in particular: `PLAYBILL_MODEL`, the settings or the key that is present decide."""


@frozen
class ProgramInput:
    """Where and how to run a program. Each field has the meaning of the command's option.

    When resuming or forking, what is left out comes from the log.
    """

    install_dir: str | PathLike[str] | None = None
    """The workspace; by default the current folder."""
    values: Mapping[str, Json] = Factory(dict)
    binding: Binding | None = None

    message: str | None = field(default=None, kw_only=True)
    images: Sequence[Image] = field(default=(), kw_only=True)
    run_id: str | None = field(default=None, kw_only=True)
    tags: Sequence[str] = field(default=(), kw_only=True)
    flags: Mapping[str, Json] = field(factory=dict, kw_only=True)
    """Logged, and open to templates as `flags`."""
    overlay: Mapping[str, Json] = field(factory=dict, kw_only=True)
    """Replaces keys of the program file."""
    answers: Mapping[str, Json] = field(factory=dict, kw_only=True, repr=False)

    yes: bool = field(default=False, kw_only=True)
    allow: Sequence[str] = field(default=(), kw_only=True)
    deny: Sequence[str] = field(default=(), kw_only=True)
    plan: bool = field(default=False, kw_only=True)
    trust: bool = field(default=False, kw_only=True)
    sandbox: bool = field(default=False, kw_only=True)
    network: bool = field(default=False, kw_only=True)
    worktree: bool = field(default=False, kw_only=True)
    skills: Sequence[str] = field(default=(), kw_only=True)
    mcp_servers: Mapping[str, Json] = field(factory=dict, kw_only=True, repr=False)

    max_calls: int | None = field(default=None, kw_only=True)
    max_tokens: int | None = field(default=None, kw_only=True)
    max_cost: float | None = field(default=None, kw_only=True)
    timeout: float | None = field(default=None, kw_only=True)
    control_timeout: float = field(default=3600.0, kw_only=True)

    resume: str | None = field(default=None, kw_only=True)
    """A run to go on with, in place of starting one."""
    restore: bool = field(default=False, kw_only=True)
    fork_at: int | str | None = field(default=None, kw_only=True)
    """With `resume`: go on in a new run, from this event or from just before this step."""

    home: Home | str | PathLike[str] | None = field(default=None, kw_only=True)
    """In place of `PLAYBILL_HOME`."""
    environ: Mapping[str, str] | None = field(default=None, kw_only=True, repr=False)
    """In place of the process's environment."""
