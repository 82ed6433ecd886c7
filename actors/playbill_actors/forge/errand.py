"""What one action on the forge has to work with."""

from collections.abc import Mapping
from pathlib import Path

from attrs import Factory

from playbill_actors.config.home import Home
from playbill_actors.forge.client import Forge
from playbill_actors.forge.transfer import Transfer
from playbill_actors.reaping.trees import marked
from playbill_actors.runtime.context import RunContext
from playbill_actors.runtime.journal import Journal
from playbill_actors.secrets.known import Secrets
from playbill_events.classes import frozen
from playbill_projections.run_state import RunState


@frozen
class Sender:
    """A run whose lease is held, and the checkout whose remote names its forge."""

    journal: Journal
    secrets: Secrets
    home: Home
    environ: Mapping[str, str]
    folder: Path

    @classmethod
    def of(cls, context: RunContext) -> "Sender":
        parts = context.journal, context.secrets, context.home, context.environ
        return cls(*parts, context.workspace)

    @property
    def run(self) -> RunState:
        return self.journal.run


@frozen
class Errand:
    """One try of an action, for a step or for the host."""

    sender: Sender
    forge: Forge
    actor: str
    warnings: list[str] = Factory(list)
    """For the person, if the action ends well."""

    @property
    def run(self) -> RunState:
        return self.sender.run

    @property
    def transfer(self) -> Transfer:
        environ = self.sender.environ
        environ = {**environ, **marked(environ, self.run.uid)}
        return Transfer(self.forge.session, self.sender.folder, environ)

    def identity(self, request: str = "") -> tuple[object, ...]:
        """The same for each try of one action, and for no other action.

        An attestation or a bundle shows the uid to anyone. Nobody can foresee the time.
        """
        return self.run.uid, self.actor, request, self.run.forge.begun[self.actor, request]
