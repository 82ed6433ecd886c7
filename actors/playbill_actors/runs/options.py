"""What a caller asks of a run."""

import json
from collections.abc import Callable, Collection, Mapping, Sequence
from os import PathLike
from typing import Any

from attrs import Factory, field

from playbill_actors.config.home import Home
from playbill_events.base import Json
from playbill_events.classes import frozen
from playbill_events.errors import UsageError
from playbill_events.messages import Image
from playbill_events.settings import Binding, WhenAsked

DEFAULT_BINDING = Binding()
"""No model in particular: `PLAYBILL_MODEL`, the settings or the key that is present decide."""


def _loaded(images: Sequence[Image | str | PathLike[str]]) -> Sequence[Image]:
    if not images or not isinstance(images, list | tuple):
        return images or ()  # type: ignore[return-value]  # `check_types` refuses it.
    from playbill_actors.config.attachments import Pictures

    return Pictures.of(images)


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
    typed: bool = field(default=False, kw_only=True)
    """Have a `/NAME` in `message` call a command or a skill. Otherwise it is plain text."""
    message_files: Sequence[str | PathLike[str]] = field(default=(), kw_only=True)
    """Those that the message was read from. The run is refused if a policy denies one."""
    images: Sequence[Image] = field(default=(), kw_only=True, converter=_loaded)
    """Pictures, or their paths."""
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
    accept_edits: bool = field(default=False, kw_only=True)
    trust: bool = field(default=False, kw_only=True)
    trust_hooks: bool = field(default=False, kw_only=True)
    sandbox: bool = field(default=False, kw_only=True)
    network: bool = field(default=False, kw_only=True)
    worktree: bool = field(default=False, kw_only=True)
    skills: Sequence[str] = field(default=(), kw_only=True)
    mcp_servers: Mapping[str, Json] = field(factory=dict, kw_only=True, repr=False)
    extra_tools: Sequence[Callable[..., Any]] = field(default=(), kw_only=True)
    """Functions marked with `@playbill.tool`. A resume must be given them again."""
    when_asked: WhenAsked | None = field(default=None, kw_only=True)

    max_calls: int | None = field(default=None, kw_only=True)
    max_tokens: int | None = field(default=None, kw_only=True)
    max_cost: float | None = field(default=None, kw_only=True)
    timeout: float | None = field(default=None, kw_only=True)
    patience: float | None = field(default=None, kw_only=True)
    fallback: Sequence[str] = field(default=(), kw_only=True)
    until: str | None = field(default=None, kw_only=True)
    effort: str | None = field(default=None, kw_only=True)
    setup: str | None = field(default=None, kw_only=True)
    best_of: int | None = field(default=None, kw_only=True)
    notify: Sequence[str] = field(default=(), kw_only=True, repr=False)
    """Apprise URLs. They are secrets, so a resume does not find them in the log."""
    no_forge: bool = field(default=False, kw_only=True)
    """Refuse every push and every call to a forge, in this run and in its resumes and forks."""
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


_FLAGS = ("yes", "plan", "trust", "sandbox", "network", "worktree", "restore", "no_forge")
_TYPES: list[tuple[tuple[str, ...], Any, str]] = [
    ((*_FLAGS, "accept_edits", "trust_hooks", "typed"), bool, "True or False"),
    (("install_dir",), str | PathLike | None, "a path"),
    (("message", "run_id", "resume", "until", "effort", "setup"), str | None, "text"),
    (("binding",), Binding | None, 'a Binding, such as Binding(model="openai/NAME")'),
    (("values", "flags", "overlay", "answers", "mcp_servers"), Mapping, "a dict"),
    (("max_calls", "max_tokens", "max_cost", "timeout"), int | float | None, "a number"),
    (("patience",), int | float | None, "a number of seconds"),
    (("best_of",), int | None, "a whole number"),
    (("fork_at",), int | str | None, "an event's number or a step"),
]
_ITEMS: dict[str, Any] = {
    "images": Image,
    "skills": str | PathLike,
    "message_files": str | PathLike,
}


def check_types(options: ProgramInput) -> None:
    """Refuse a caller's slip before it is logged. To Python, `yes="no"` is true."""
    for names, types, wanted in _TYPES:
        for name in names:
            if not isinstance(value := getattr(options, name), types):
                raise UsageError(f"`{name}` takes {wanted}, not {type(value).__name__}.")
    if options.when_asked not in (None, "wait", "refuse"):
        raise UsageError(f'`when_asked` takes "wait" or "refuse", not {options.when_asked!r:.60}.')
    for name in ("allow", "deny", "tags", "skills", "images", "fallback", "message_files"):
        value = getattr(options, name)
        if isinstance(value, str) or not isinstance(value, Collection):
            raise UsageError(f"`{name}` takes a list, not one {type(value).__name__}.")
        types = _ITEMS.get(name, str)
        if wrong := [each for each in value if not isinstance(each, types)]:
            raise UsageError(f"`{name}` cannot hold {wrong[0]!r:.60}. It takes a list of strings.")
    urls = options.notify
    if not (isinstance(urls, list | tuple) and all(isinstance(url, str) for url in urls)):
        raise UsageError("`notify` takes a list of URLs, each a string.")
    try:
        json.dumps(dict(options.flags), allow_nan=False)
    except (TypeError, ValueError) as error:
        raise UsageError(f"`flags` takes JSON values only: {error}.") from None
