"""Fills in one step's templates from the state of the run."""

import os
import posixpath
from collections.abc import Callable
from functools import lru_cache, partial
from typing import TypeVar

from attrs import asdict

from playbill_actors.programs.language import templates
from playbill_actors.programs.language.quoting import render_command
from playbill_actors.programs.language.values import Context, Sparse, TemplateError, as_text
from playbill_actors.runner.node import Frame, Node
from playbill_actors.runner.results import Results
from playbill_actors.runner.secrecy import disarm, disarmed_in, names_in
from playbill_actors.runner.state import ProgramState
from playbill_events.base import Json
from playbill_events.classes import frozen
from playbill_events.program import ProjectDetected
from playbill_events.run import Failure

T = TypeVar("T")
_UNDETECTED = asdict(ProjectDetected())
_folder_of = lru_cache(os.path.dirname)


class StepError(Exception):
    """The step cannot go on. The message is its reason for failing."""


@frozen
class Setting:
    """Where a step's commands run."""

    dir: str
    env: dict[str, str]
    sandbox: bool


class Scope:
    """What a kind's `decide` is given: its node, and the means to fill in its templates."""

    def __init__(self, state: ProgramState, node: Node, frame: Frame | None = None) -> None:
        """With a `frame`, for the templates of the program that the node calls."""
        self._place = node.follows or node
        self.state, self.node, self.frame = state, node, frame or self._place.frame
        self._armed: Context | None = None

    @property
    def context(self) -> Context:
        self._armed = self._armed or self._context(disarmed=False)
        return self._armed

    def _context(self, *, disarmed: bool) -> Context:
        state, frame = self.state, self.frame
        assert state.loaded
        project = state.project or _UNDETECTED
        context: dict[str, Json] = {
            "inputs": frame.inputs,
            "steps": Results(frame, state.tree.root.called or frame, disarmed),
            "project": project
            | frame.program.project
            | state.programs[0].project
            | state.loaded.project,
            "program_dir": _folder_of(frame.program.file),
            "changed_files": state.run.changes.keys(),
            "flags": Sparse(state.run.settings.flags),
            "_behaviour": state.run.behaviour,
        }
        for node in self._place.lineage():
            if node is frame.caller or node.parent is None:
                break
            if node.index is not None and "item" not in context:
                context |= {"item": node.item, "index": node.index}
            if node.step.loops and not node.fans_out and "previous" not in context:
                previous = node.previous or {}
                previous = Sparse(disarm(previous) if disarmed else previous)
                context |= {"previous": previous, "attempt": node.attempt}
            if cause := node.failure_before:
                failure = asdict(Failure(cause.step, cause.seq, cause.reason))
                context["failure"] = disarm(failure) if disarmed else failure
        return {"previous": Sparse(), "attempt": 1, "failure": Sparse()} | context

    def _use(self, key: str, fill: Callable[[Context], T], *, armed: bool = False) -> T:
        """With `armed`, the value may reach a command, which would reveal its placeholders."""
        try:
            value = fill(self.context)
            if armed and names_in(value):
                value = disarm(fill(self._context(disarmed=True)), self.state.secrecy.granted)
        except TemplateError as error:
            raise StepError(f'The template in "{key}" failed: {error}.') from None
        return value

    def text(self, key: str, source: str) -> str:
        if not templates.is_template(source):
            return source
        return self._use(key, partial(templates.render, source))

    def texts(self, key: str, sources: Json) -> tuple[str, ...]:
        return self._use(key, partial(templates.fill_texts, sources)) if sources else ()

    def data(self, key: str, value: Json) -> Json:
        if not isinstance(value, str | list | dict):
            return value
        return self._use(key, partial(templates.fill, value), armed=True)

    def value(self, key: str, expression: str) -> Json:
        return self._use(key, partial(templates.evaluate, expression), armed=True)

    def command(self, key: str, source: str) -> str:
        command = self._use(key, partial(render_command, source), armed=True)
        if not command.strip():
            raise StepError(f'The command in "{key}" is empty.')
        return str(self.for_process(key, command))

    def for_process(self, key: str, data: Json) -> Json:
        """Filled-in data as a command or a call may get it. Raises Forgotten."""
        for name in disarmed_in(data):
            raise StepError(
                f'"{key}" takes text from which the secret {name} was removed, and would use a '
                "placeholder for it. Pass a secret through a file, the environment or an input."
            )
        return self.state.secrecy.current(data)

    def count(self, key: str, value: int | str, most: int) -> int:
        text = as_text(self.data(key, value)).strip()
        if not (text.isascii() and text.isdigit() and len(text) < 9 and 1 <= int(text) <= most):
            raise StepError(f'"{key}" must be a whole number from 1 to {most}, not {text!r}.')
        return int(text)

    def setting(self) -> Setting:
        """A step has the `dir`, `env` and `sandbox` of those around it, under its own."""
        folder, directory, sandbox = "", "", False
        env: dict[str, str] = {}
        for node in reversed(list(self._place.lineage())):
            step = node.step
            folder, sandbox = node.folder or folder, sandbox or step.sandbox
            if (step.dir or step.env) and not node.fans_out:
                scope = self if node is self._place else Scope(self.state, node)
                directory = scope.text("dir", step.dir) or directory
                filled = scope.data("env", step.env)
                env |= {name: as_text(value) for name, value in filled.items()}
        # The try of a follow-up has a copy, though the step that it follows has none.
        folder = self.node.folder or folder
        directory = posixpath.join(folder, directory) if directory else folder
        return Setting(directory, self.for_process("env", env), sandbox)
