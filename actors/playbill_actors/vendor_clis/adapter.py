"""What differs from one vendor's CLI to the next, and the rules that hold for all."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import ClassVar

from attrs import define, evolve, field

from playbill_actors.vendor_clis import schemas
from playbill_actors.vendor_clis.catalog import CLIS
from playbill_actors.vendor_clis.command import (
    Caveat,
    Command,
    Options,
    RequestError,
    SupervisedTurn,
)
from playbill_actors.vendor_clis.failures import CliFailure, classify
from playbill_actors.vendor_clis.output import Result
from playbill_actors.vendor_clis.reading import Dialogue, Parser

ADAPTER_VERSION = "1"

# Linux refuses one argument of 128 KiB or more.
MAX_ARGUMENT_BYTES = 120_000

# Neither may start with a dash, or the CLI would read it as an option.
_MODEL = re.compile(r"\w[\w.:/@\[\]+~=-]*")
_CONVERSATION = re.compile(r"\w[\w.:-]*")

Environment = Mapping[str, str]


@define
class Draft:
    """A command under construction."""

    adapter: "Adapter"
    options: Options
    args: list[str] = field(factory=list)
    env: dict[str, str] = field(factory=dict)
    cleanup: list[str] = field(factory=list)
    caveats: list[Caveat] = field(factory=list)
    enforces_schema: bool = False

    def wish(self, feature: str, code: str, *args: str) -> None:
        """Add `args`, or say that this version of the CLI must do without them."""
        if self.options.supports(feature):
            self.args += args
        else:
            self.warn(code, f"This {self.adapter.title} lacks {args[0]}, so it is left out.")

    def need(self, feature: str, option: str, *args: str) -> None:
        """Add `args`, or refuse: without them the request would mean something else."""
        if not self.options.supports(feature):
            raise RequestError(
                "unsupported-capability",
                f"This {self.adapter.title} lacks {args[0]}. {self.adapter.update_hint}",
                f"options.{option}",
            )
        self.args += args

    def warn(self, code: str, message: str) -> None:
        self.caveats.append(Caveat(f"{self.adapter.id}-{code}", message))


class Adapter(ABC):
    """One vendor's CLI. Adapters hold no state and start no process."""

    id: ClassVar[str]
    aliases: ClassVar[tuple[str, ...]] = ()
    title: ClassVar[str]
    package: ClassVar[str]
    sign_in: ClassVar[str]
    help_args: ClassVar[tuple[str, ...]] = ("--help",)
    #: Each feature, and the pattern that shows it in the help text.
    feature_signs: ClassVar[Mapping[str, str]]
    #: Features that no version has.
    lacks: ClassVar[tuple[str, ...]] = ()
    #: The model and the reasoning effort of each level. None leaves the choice to the CLI.
    levels: ClassVar[Mapping[str, tuple[str | None, str | None]]]
    #: Variables that a request may not set: the adapter does, or they name a program to run.
    reserved_variables: ClassVar[tuple[str, ...]] = ()

    @property
    def binary(self) -> str:
        return self.id

    @property
    def credential_keys(self) -> tuple[str, ...]:
        return CLIS[self.id].key_variables + CLIS[self.id].key_file_variables

    @property
    def install_hint(self) -> str:
        return f"Install it with: npm install -g {self.package}"

    @property
    def update_hint(self) -> str:
        return f"Update it with: npm install -g {self.package}@latest"

    def features(self, help_text: str) -> dict[str, bool]:
        """What the help text shows. Without one, the CLI is taken to be current."""
        unknown = not help_text.strip()
        shown = {
            name: unknown or re.search(sign, help_text) is not None
            for name, sign in self.feature_signs.items()
        }
        return shown | dict.fromkeys(self.lacks, False) | {"unknown": unknown}

    def credentials(self, env: Environment) -> list[str]:
        """The variables and files through which the CLI may be signed in. None is read."""
        home = Path(env.get("HOME") or Path.home())
        files = [str(path) for path in self.credential_files(home, env) if os.path.isfile(path)]
        return [key for key in self.credential_keys if env.get(key)] + files

    def auth_variables(self, given: Environment) -> dict[str, str]:
        """A caller's credentials, under the names that the CLI reads."""
        return dict(given)

    def model_fault(self, model: str) -> str | None:
        """Why this cannot name a model. Only the shape is checked: vendors add models weekly."""
        return None if _MODEL.fullmatch(model) else f"{model!r} is not a model name."

    def command(self, options: Options, *, prompt_on_stdin: bool = True) -> Command:
        """The command of an unattended invocation. Raises `RequestError`."""
        model, effort = self.levels.get(options.level or "", (None, None))
        options = evolve(
            options,
            model=options.model or model,
            effort=options.effort or effort,
            features={**options.features, **dict.fromkeys(self.lacks, False)},
        )
        self._check(options.model, options.resume)
        if options.mcp_config and "supportsMcpConfig" in self.lacks:
            message = f"{self.title} takes MCP servers from its own settings only."
            raise RequestError("unsupported-capability", message, "options.mcpConfig")
        draft = Draft(self, options, env=self.auth_variables(options.auth_env))
        self.compose(draft)
        prompt = options.prompt
        if options.schema is not None and not draft.enforces_schema:
            prompt = schemas.ask_for(options.schema, prompt)
            if options.strict_schema:
                message = f"{self.title} cannot enforce this schema, so the prompt asks for it."
                draft.warn("jsonschema", message)
        if not prompt_on_stdin and not fits_argument(prompt):
            prompt_on_stdin = True
            draft.warn("prompt-on-stdin", "The prompt fits no argument: send commandSpec.stdin.")
        return Command(
            binary=self.binary,
            args=(*draft.args, *self.prompt_args(None if prompt_on_stdin else prompt)),
            env=draft.env,
            cwd=options.cwd,
            stdin=prompt if prompt_on_stdin else None,
            cleanup=tuple(draft.cleanup),
            schema_mode=(
                "none"
                if options.schema is None
                else "strict"
                if draft.enforces_schema
                else "prompt"
            ),
            caveats=tuple(draft.caveats),
        )

    def supervise(self, turn: SupervisedTurn, env: Environment) -> tuple[Command, Dialogue]:
        """The command of a supervised turn, and our side of it. Raises `RequestError`."""
        self._check(turn.model, turn.resume)
        return self.route(turn, env)

    def classify(self, error: object, status: int | None = None) -> CliFailure:
        """The CLIs pass on each other's servers' errors, so one vocabulary serves them all."""
        return classify(error, status)

    def exit_status(self, exit_code: int) -> int | None:
        """The HTTP status that an exit code stands for."""
        return None

    def recount_args(self, conversation: str) -> tuple[str, ...] | None:
        """The command that totals a turn of several model calls, where the route does not."""
        return None

    def recount(self, result: Result, printed: str) -> Result:
        """`result`, corrected by what the `recount_args` command printed."""
        return result

    @abstractmethod
    def credential_files(self, home: Path, env: Environment) -> Iterator[Path]: ...

    @abstractmethod
    def compose(self, draft: Draft) -> None:
        """Add everything but the prompt."""

    @abstractmethod
    def prompt_args(self, prompt: str | None) -> tuple[str, ...]:
        """The last arguments: they carry the prompt or, for None, have it read from stdin."""

    @abstractmethod
    def parser(self) -> Parser: ...

    @abstractmethod
    def route(self, turn: SupervisedTurn, env: Environment) -> tuple[Command, Dialogue]:
        """The CLI's own way of asking a host for permission. Never a bypass flag."""

    def _check(self, model: str | None, conversation: str | None) -> None:
        if model is not None and (fault := self.model_fault(model)):
            raise RequestError("invalid-field", fault, "options.modelSpec.model")
        if conversation is not None and not _CONVERSATION.fullmatch(conversation):
            message = f"{conversation!r} is not a conversation id."
            raise RequestError("invalid-field", message, "options.resumeSessionId")


def fits_argument(text: str) -> bool:
    return "\0" not in text and len(text.encode(errors="replace")) <= MAX_ARGUMENT_BYTES
