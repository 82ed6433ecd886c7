"""What a caller wants from a CLI, and the command that gets it."""

from collections.abc import Mapping
from typing import Literal

from attrs import field, frozen

from playbill_actors.vendor_clis.output import ActionKind

SchemaMode = Literal["none", "prompt", "strict"]


class RequestError(Exception):
    """The request cannot be served. `code` says why, as the executable's replies do."""

    def __init__(self, code: str, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.field = field


@frozen(kw_only=True)
class Options:
    """One unattended invocation. A feature that `features` leaves out is taken as present."""

    prompt: str
    cwd: str | None = None
    level: str | None = None
    model: str | None = None
    effort: str | None = None
    output_format: str | None = None
    schema: Mapping[str, object] | None = None
    strict_schema: bool = True
    auto_approve: bool = False
    resume: str | None = None
    continue_last: bool = False
    features: Mapping[str, bool] = field(factory=dict)
    auth_env: Mapping[str, str] = field(factory=dict, repr=False)
    mcp_config: tuple[str, ...] = ()

    @property
    def wants_json(self) -> bool:
        return self.output_format in ("json", "stream-json")

    def supports(self, feature: str) -> bool:
        return self.features.get(feature, True)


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
    those without asking is switched off, or the turn is refused.
    """

    prompt: str
    cwd: str
    model: str | None = None
    resume: str | None = None
    instructions: str = ""
    images: tuple[CliImage, ...] = ()
    trusted: bool = False
    guarded: frozenset[ActionKind] = frozenset()


@frozen
class Caveat:
    """Something that was asked for and is done differently, or not at all."""

    code: str
    message: str


@frozen(kw_only=True)
class Command:
    """`env` is laid over the inherited environment. The caller removes the `cleanup` files."""

    binary: str
    args: tuple[str, ...]
    env: Mapping[str, str] = field(factory=dict, repr=False)
    cwd: str | None = None
    stdin: str | None = None
    cleanup: tuple[str, ...] = ()
    schema_mode: SchemaMode = "none"
    caveats: tuple[Caveat, ...] = ()
