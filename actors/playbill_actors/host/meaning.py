"""What a command means for the log. A run's host and an outside sender both ask here."""

from collections.abc import Callable, Sequence
from pathlib import Path

from playbill_actors.config.attachments import attach
from playbill_actors.host import replies
from playbill_actors.protocol.frames import Command, Inject, Reply, Shutdown, Submit
from playbill_actors.runtime.journal import Journal
from playbill_actors.secrets.known import Secrets
from playbill_events.base import HOST, Event
from playbill_events.classes import frozen
from playbill_events.errors import PlaybillError
from playbill_events.run import InputReceived, RunNoted
from playbill_events.settings import Policy
from playbill_events.store.rows import Letter
from playbill_projections.run_state import RunState


@frozen(kw_only=True)
class Attached(Submit):
    """A message whose `@files` have been read into its text."""

    typed: str
    files: tuple[str, ...]


@frozen
class Suspend(Shutdown):
    """A shutdown that a signal caused. Nobody chose to leave, so open requests stay open."""


@frozen(kw_only=True)
class LeaveRunning(Suspend):
    """Queue the run for a worker, as soon as that interrupts no command."""

    source: str = ""


def event_for(
    command: Submit | Inject | Reply, source: str, run: RunState, secrets: Secrets, input_id: str
) -> tuple[str, Event]:
    """The event for a message or an answer, and the path to log it under. Raises Refused.

    It does no I/O. A sensitive answer is added to `secrets`.
    """
    match command:
        case Attached(text, images, typed=typed, files=files):
            return HOST, InputReceived(input_id, text, "submit", images, source, "", typed, files)
        case Submit(text, images):
            return HOST, InputReceived(input_id, text, "submit", images, source)
        case Inject(text):
            return HOST, InputReceived(input_id, text, "inject", (), source)
        case Reply():
            held = replies.find_request(run, command.id)
            return held.actor, replies.accept(held.request, command, command.by or source, secrets)


def with_attachments(submit: Submit, workspace: str, policies: Sequence[Policy]) -> Submit:
    """The message with its `@files` read. Raises UsageError.

    An imported run has no workspace, whatever its log says.
    """

    def check(name: str) -> None:
        from playbill_actors.policy.commands import check_attachment

        check_attachment(policies, name, Path(workspace))

    typed = submit.text
    text, images, files = attach(typed, Path(workspace), check) if workspace else (typed, (), ())
    return Attached(text, submit.images + images, typed=typed, files=files)


def take_letter(journal: Journal, letter: Letter, obey: Callable[[Command, str], None]) -> None:
    """Obey a command from the inbox, or log why not: its sender may have gone."""
    from playbill_actors.protocol import wire

    command, source = wire.parse_command(letter.body["command"]), letter.body["source"]
    try:
        obey(command, source)
    except PlaybillError as refusal:
        journal.append(HOST, RunNoted(f"Refused, from {source}: {refusal}", "warning"))
    journal.consume(letter.id)
