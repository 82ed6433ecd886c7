"""What a caller wants from a CLI, and the command that gets it."""

from typing import Annotated, Any, Literal

from attrs import Factory, define, field, frozen

from playbill_actors.config.schemas import schema_fault
from playbill_actors.config.typed import Before
from playbill_actors.vendor_clis.calls import ActionKind
from playbill_actors.vendor_clis.fields import load_object


class RequestError(Exception):
    """The request cannot be served. `code` says why, as the executable's replies do."""

    def __init__(self, code: str, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.field = field


def _schema(value: object) -> object:
    if isinstance(value, str) and (parsed := load_object(value)) is not None:
        value = parsed.raw
    if not isinstance(value, dict):
        raise ValueError("must be a JSON Schema, as an object or as its text.")
    if fault := schema_fault(value):
        raise ValueError(f"must be a valid JSON Schema: {fault}.")
    return value


def _mcp_source(source: str) -> str:
    # The option takes many values, so one with a dash would start an option of its own.
    if not source.strip() or source.startswith("-") or "\0" in source:
        raise ValueError("must be a file's path or JSON text.")
    return source


@frozen
class ModelSpec:
    """A model and its reasoning effort. The `level` supplies whichever is left out."""

    level: Literal["level1", "level2", "level3"] | None = None
    model: str = ""
    reasoning_effort: Literal["low", "medium", "high", "xhigh", "max"] | None = None


@frozen
class Options:
    """The `options` of a request for an unattended invocation."""

    cwd: str = ""
    model_spec: ModelSpec = ModelSpec()
    output_format: Literal["text", "json", "stream-json"] | None = None
    json_schema: Annotated[dict[str, Any], Before(_schema)] | None = None
    strict_schema: bool = True
    auto_approve: bool = False
    resume_session_id: str | None = None
    continue_session: bool = False
    cli_features: dict[str, Any] = Factory(dict)
    """A feature that this leaves out is taken as present."""
    auth_env: dict[str, Any] = field(factory=dict, repr=False)
    mcp_config: tuple[Annotated[str, _mcp_source], ...] = ()

    @property
    def wants_json(self) -> bool:
        return self.output_format in ("json", "stream-json")


@frozen
class CliImage:
    """An image that goes with the prompt."""

    media_type: str
    base64: str = field(repr=False)


@frozen(kw_only=True)
class SupervisedTurn:
    """One supervised turn, in which the CLI asks before each tool call.

    The CLI loads the workspace's own hooks, plugins and MCP servers only if it is `trusted`.
    `guarded` names the kinds of action of which some are forbidden: what the CLI would do of
    those without asking is switched off, or the turn is refused. If `hooked`, the caller runs
    Claude Code's hooks, so that Claude Code must not.
    """

    prompt: str
    cwd: str
    model: str | None = None
    effort: str = ""
    resume: str | None = None
    instructions: str = ""
    images: tuple[CliImage, ...] = ()
    trusted: bool = False
    guarded: frozenset[ActionKind] = frozenset()
    hooked: bool = False


@define
class Command:
    """`env` is laid over the inherited environment. The caller removes the `cleanup` files."""

    binary: str
    args: list[str] = Factory(list)
    env: dict[str, str] = field(factory=dict, repr=False)
    cwd: str = ""
    stdin: str | None = None
    cleanup: list[str] = Factory(list)
    schema_mode: Literal["none", "prompt", "strict"] = "none"
    caveats: list[tuple[str, str]] = Factory(list)
    """What was asked for and is done differently, or not at all: a code and a message."""
