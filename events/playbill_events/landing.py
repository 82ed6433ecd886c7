"""Events about what became of a run's changes: they were put on a branch, or thrown away."""

from typing import Literal, TypeAlias

from playbill_events.base import Event, stored_as
from playbill_events.classes import frozen

Obstacle: TypeAlias = Literal["conflict", "check", "setup", "uncommitted", "interrupted", "error"]


@stored_as("landing.started")
@frozen
class LandingStarted(Event):
    """A commit with the run's changes exists. It is to be checked, and then put on the branch."""

    commit: str
    onto: str
    """Its parent, which is the head of the branch."""
    branch: str
    folder: str
    """The checkout that has the branch."""
    tip: str = ""
    """The last commit of the run's own branch, if the changes were taken from there."""
    user: str = ""


@stored_as("landing.checked")
@frozen
class LandingChecked(Event):
    """A command ran on the files of that commit, in a folder of their own."""

    command: str
    purpose: Literal["check", "setup"]
    status: Literal["exited", "timeout", "error", "unknown"]
    exit_code: int | None = None
    output: str = ""
    dir: str = ""
    altered: tuple[str, ...] = ()
    """Some of the files that were not as in the commit, when it started or by its own doing."""
    merged: bool = True
    """False if the commit is the run's own, as it is offered in a pull request."""


@stored_as("landing.finished")
@frozen
class LandingFinished(Event):
    """The branch has the run's changes."""

    commit: str
    branch: str
    tip: str = ""
    found: bool = False
    """The branch had them already, at `commit`, so no commit was made."""


@stored_as("landing.refused")
@frozen
class LandingRefused(Event):
    """The branch, the checkout and the run's files are as they were."""

    obstacle: Obstacle
    reason: str
    paths: tuple[str, ...] = ()


@stored_as("landing.handed_back")
@frozen
class LandingHandedBack(Event):
    """The run is to mend its work on top of the commit `onto`.

    Its earlier changes no longer count. A baseline follows, and then the merged files as a change.
    """

    onto: str
    branch: str
    conflicts: tuple[str, ...] = ()
    user: str = ""


@stored_as("run.discarded")
@frozen
class RunDiscarded(Event):
    """The run's changes are not wanted. Its worktree and branch are removed after this."""

    user: str = ""
    tip: str = ""
