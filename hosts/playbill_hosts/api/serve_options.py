"""What a host of many runs can start, and with which options."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from playbill_actors.commands.names import command_in, split_call
from playbill_actors.commands.vetting import is_defined
from playbill_actors.config.home import Home
from playbill_actors.config.roots import existing_folder
from playbill_actors.programs.find import ProgramFinder
from playbill_actors.programs.language.model import Input, every_step
from playbill_actors.programs.language.parse import parse
from playbill_actors.programs.load import read_program
from playbill_actors.runner.kinds.table import KINDS
from playbill_actors.runs.holding import surroundings
from playbill_actors.runs.options import ProgramInput
from playbill_actors.runs.settings import SettingsResolver
from playbill_events.classes import frozen
from playbill_events.errors import UsageError
from playbill_events.settings import Settings

_INPUT = re.compile(r"\{\{\s*inputs\.(\w+)\s*\}\}")


@frozen
class Described:
    """What a client is told of a program before it starts one."""

    name: str
    description: str
    converses: bool
    inputs: tuple[Input, ...]
    counts: frozenset[str] = frozenset()
    """The inputs that a step takes as its `attempts` or `parallel`, and so must be 1 or more."""


@frozen
class ServeOptions:
    """Its methods block."""

    program: str
    options: ProgramInput
    credentials: Any = None

    @property
    def home(self) -> Home:
        return surroundings(self.options)[0]

    @property
    def workspace(self) -> Path:
        return existing_folder(Path(self.options.install_dir or "."))

    def settings(self) -> Settings:
        """Those that a new run would have."""
        return SettingsResolver(self.options, *surroundings(self.options)).fresh(self.workspace)

    def calls_a_file(self, message: str, *, strict: bool) -> bool:
        """Whether a first message calls a command that a file defines. Raises Refused."""
        # A built-in command needs a run, so as a first message it is text.
        if split_call(message) is None or command_in(message):
            return False
        return is_defined(message, self.settings(), *surroundings(self.options), strict=strict)

    def describe(self, program: str) -> Described:
        """Raises UsageError for a program that is missing or faulty."""
        loaded = read_program(program, self._finder(), self.options.overlay, KINDS)
        parsed = parse(loaded.sources[0], loaded.overlay, KINDS)
        given = (n for step in every_step(parsed.steps) for n in (step.attempts, step.parallel))
        counts = frozenset(found[1] for n in given if (found := _INPUT.fullmatch(str(n))))
        inputs = tuple(parsed.inputs.values())
        return Described(program, loaded.description, loaded.converses, inputs, counts)

    def programs(self) -> dict[str, Described]:
        """By name, every one that is sound and trusted."""
        found = {}
        for name in sorted({self.program, *(each.name for each in self._finder().all())}):
            with suppress(UsageError):
                found[name] = self.describe(name)
        return found

    def _finder(self) -> ProgramFinder:
        return ProgramFinder.of(self.workspace, self.home, self.options.trust)
