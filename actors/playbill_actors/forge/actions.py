"""Performs a logged intent. Each action looks before it acts, so any may be tried again."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

import trio

from playbill_actors.forge import asking, proposing, reading, reviewing
from playbill_actors.forge.access import open_forge
from playbill_actors.forge.client import Forge
from playbill_actors.forge.errand import Errand, Sender
from playbill_actors.forge.location import ForgeError, Passing, locate
from playbill_actors.runtime.journal import Journal
from playbill_actors.secrets.names import FORGE_TOKENS
from playbill_events.base import HOST, Json
from playbill_events.errors import Fenced, PlaybillError, StoreError
from playbill_events.forge import ForgeAction, ForgeCalled, ForgeReplied
from playbill_events.run import RunNoted

PAUSES = (1.0, 4.0)
"""Seconds before each further try of an action that met a passing fault."""
PATIENCE = 3660.0
"""GitHub's longest rate limit is an hour."""

_ACTIONS: dict[ForgeAction, Callable[..., Awaitable[dict[str, Json]]]] = {
    "read_issue": reading.read_issue,
    "read_feedback": reading.read_feedback,
    "read_pull": reviewing.read_pull,
    "review": reviewing.review,
    "pull_request": proposing.pull_request,
    "comment": asking.comment,
    "ask": asking.ask,
}


@asynccontextmanager
async def forge_of(
    sender: Sender, say: Callable[[str], object], patience: float
) -> AsyncIterator[Forge]:
    """The one way from a run to its forge. Raises ForgeError, or UsageError for a setting."""
    run, environ = sender.run, sender.environ
    if run.settings.no_forge:
        raise ForgeError("This run only measures, so it may neither push nor call a forge.")
    for name in FORGE_TOKENS:
        if token := environ.get(name, "").strip():
            sender.secrets.add(name, token)
    location = await trio.to_thread.run_sync(locate, sender.folder, sender.home, environ)
    if run.forge.repository.lower() not in ("", location.repository.lower()):
        raise ForgeError(
            f"The run deals with {run.forge.repository}, but the remote of {sender.folder} is "
            f"{location.repository}. Go on in a clone of the first."
        )
    async with open_forge(location, environ, say, patience) as forge:
        yield forge


async def perform(
    sender: Sender,
    actor: str,
    called: ForgeCalled,
    say: Callable[[str], object] | None = None,
    patience: float = PATIENCE,
) -> ForgeReplied:
    """The caller has made the intent durable, and logs the result."""

    def note(text: str) -> None:
        sender.journal.append(HOST, RunNoted(text, "warning"))

    pauses = list(PAUSES)
    while True:
        try:
            async with forge_of(sender, say or note, patience) as forge:
                errand = Errand(sender, forge, actor)
                value = await _ACTIONS[called.action](errand, **called.arguments)
            value |= {"repository": forge.location.repository, "warnings": errand.warnings}
            for warning in () if say else errand.warnings:
                note(warning)
            return ForgeReplied(called.action, "returned", value)
        except (StoreError, Fenced):
            raise
        except (PlaybillError, OSError) as error:
            if not (isinstance(error, Passing) and pauses):
                return ForgeReplied(called.action, "error", error=sender.home.worded(str(error)))
        await trio.sleep(pauses.pop(0))


def settle(journal: Journal) -> None:
    """Give a result to an action of the host's that was cut off."""
    if unsettled := journal.run.forge.unsettled:
        journal.append(HOST, ForgeReplied(unsettled.action, "unknown"))


async def perform_logged(
    sender: Sender,
    called: ForgeCalled,
    say: Callable[[str], object] | None = None,
    patience: float = PATIENCE,
    first: Callable[[], Awaitable[None]] = trio.lowlevel.checkpoint,
) -> ForgeReplied:
    """An action that is no step's: log the intent, do `first`, act, and log the result."""
    journal = sender.journal
    settle(journal)
    journal.append(HOST, called)
    await journal.flush()
    try:
        await first()
    except (StoreError, Fenced):
        raise
    except (PlaybillError, OSError) as error:
        replied = ForgeReplied(called.action, "error", error=str(error))
    else:
        replied = await perform(sender, HOST, called, say, patience)
    clean: ForgeReplied = sender.secrets.redact_data(replied)
    journal.append(HOST, clean)
    await journal.flush()
    return clean
