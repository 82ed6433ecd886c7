"""Dealings with a forge, such as GitHub. They carry the path of a step, or else the host's."""

from typing import Literal, TypeAlias

from attrs import Factory

from playbill_events.base import Event, Json, stored_as
from playbill_events.classes import frozen

ForgeAction: TypeAlias = Literal[
    "read_issue", "read_pull", "read_feedback", "pull_request", "review", "comment", "ask"
]


@stored_as("forge.called")
@frozen
class ForgeCalled(Event):
    """An intent. Each action looks before it acts, so after a crash it is simply called again."""

    action: ForgeAction
    arguments: dict[str, Json] = Factory(dict)


@stored_as("forge.replied")
@frozen
class ForgeReplied(Event):
    """What the action gave. After a crash its status is `unknown`."""

    action: ForgeAction
    status: Literal["returned", "error", "unknown"]
    value: Json = None
    error: str = ""
