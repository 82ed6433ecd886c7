"""Runs a run's command in a scratch folder, while no host has the run."""

import os
from copy import copy
from pathlib import Path

import trio
from attrs import field

from playbill_actors.config.home import Home
from playbill_actors.credentials.keys import RunKeys
from playbill_actors.policy.applying import under_policy
from playbill_actors.policy.commands import command_refusal
from playbill_actors.processes.logged import perform_command
from playbill_actors.runtime.context import RunContext
from playbill_actors.runtime.journal import Journal
from playbill_actors.runtime.mailboxes import Asked
from playbill_actors.secrets.known import Secrets
from playbill_actors.workspace.ledger import FileLedger
from playbill_actors.workspace.recorder import Recorder
from playbill_events.classes import define
from playbill_events.errors import UsageError
from playbill_events.program import CommandFinished, CommandStarted
from playbill_projections.run_state import RunState
from playbill_projections.text import one_line


@define
class _InScratch(RunContext):
    """The run's context, with the scratch folder for its workspace."""

    root: Path = field(kw_only=True)
    policed: RunState = field(kw_only=True)

    @property
    def run(self) -> RunState:
        return self.policed

    @property
    def workspace(self) -> Path:
        return self.root

    def folder(self, logged: str) -> Path:
        return self.root / logged


async def run_in_scratch(
    journal: Journal, secrets: Secrets, home: Home, root: Path, started: CommandStarted
) -> CommandFinished:
    """With the settings of the journal's run. It logs nothing, and leaves no process behind.

    The policies that are in force now hold too. Raises UsageError if one refuses the command, which
    is no verdict on the files.
    """
    run = copy(journal.run)
    run.settings = under_policy(run.settings, os.environ)
    environ, files = dict(os.environ), Recorder(journal, FileLedger(), secrets, home)
    keys = RunKeys(None, journal.run.program, environ, home, secrets)
    place = (root, root / started.dir, environ.get("HOME", ""))
    if refusal := command_refusal(run.settings.policies, started.command, *place):
        command = one_line(secrets.redact(started.command), 200)
        raise UsageError(f"The command `{command}` is refused: {refusal}.")
    post, _ = trio.open_memory_channel[Asked](0)
    try:
        async with trio.open_nursery() as nursery:
            context = _InScratch(
                journal,
                secrets,
                files,
                home,
                environ,
                keys,
                post.send,
                nursery,
                root=root,
                policed=run,
            )
            finished = await perform_command(context, None, started)
            nursery.cancel_scope.cancel()
    except* KeyboardInterrupt:
        raise KeyboardInterrupt from None
    return finished
