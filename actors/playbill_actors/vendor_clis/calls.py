"""A CLI's calls of its own tools, and what they would do, in the same terms for every vendor."""

from collections.abc import Callable, Mapping
from typing import Literal

from attrs import field, frozen

ActionKind = Literal["run", "read", "write", "edit", "search", "find", "mcp", "note", "other"]


@frozen
class Action:
    """One thing that a tool call would do.

    `target` is the command of a `run`, the path of a file action, `SERVER__TOOL` for `mcp` and
    the vendor's tool name otherwise. A `note` touches nothing outside the conversation.
    """

    kind: ActionKind
    target: str
    pattern: str = ""
    old: str = ""
    new: str = ""
    #: Where a command runs, if the model said.
    folder: str = ""


@frozen
class CliToolCall:
    """A call of one of the CLI's own tools, and the `actions` that it comes to."""

    id: str
    name: str
    input: Mapping[str, object] = field(factory=dict)
    actions: tuple[Action, ...] = ()
    #: If the CLI asks about the call and can take other input for it: gives it that.
    revise: Callable[[Mapping[str, object]], None] | None = field(
        default=None, eq=False, repr=False
    )


@frozen
class CliToolResult:
    """What the call with this `id` gave."""

    id: str
    content: str
    is_error: bool = False
