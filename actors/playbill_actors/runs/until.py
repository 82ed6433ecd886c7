"""Which runs take `--until`."""

import os
from pathlib import Path

from attrs import evolve

from playbill_actors.runs.options import ProgramInput
from playbill_events.errors import UsageError
from playbill_events.program import ProgramLoaded
from playbill_events.run import RunNoted
from playbill_events.settings import Settings
from playbill_projections.checks import odd_space


def with_until(
    settings: Settings, options: ProgramInput, loaded: ProgramLoaded | None, notes: list[RunNoted]
) -> Settings:
    """A lone agent, `task` and `chat` take it. Any other program says itself what to check."""
    if options.until is not None and (not options.until.strip() or "\0" in options.until):
        raise UsageError("--until takes a shell command, as in `--until 'make test'`.")
    if advice := odd_space(options.until or ""):
        raise UsageError(f"--until is wrong. {advice}")
    kinds = [step.kind for step in loaded.plan] if loaded else []
    if loaded and (loaded.name not in ("task", "chat") or kinds != ["agent"]):
        if options.until:
            raise UsageError(
                f"--until is for task and chat, not for {loaded.name}. In a program of your own, "
                'give a step the key "until".'
            )
        return evolve(settings, until="")
    if options.until and settings.rules.read_only:
        text = "In plan mode no command runs, so the check of --until does not either."
        notes.append(RunNoted(text, "warning"))
    if (until := options.until or settings.until) and settings.policies:
        from playbill_actors.policy.commands import command_refusal

        # Else the run would learn of it only when its agent has done all the work.
        folder, home = Path(settings.workspace), os.environ.get("HOME", "")
        if refusal := command_refusal(settings.policies, until, folder, folder, home):
            raise UsageError(f"The command of --until is refused: {refusal}. Give another.")
    return evolve(settings, until=until)
