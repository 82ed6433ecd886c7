"""What differs from one vendor's CLI to the next, and the rules that hold for all."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar

from attrs import define

from playbill_actors.vendor_clis import schemas
from playbill_actors.vendor_clis.catalog import CLIS
from playbill_actors.vendor_clis.command import Command, Options, RequestError, SupervisedTurn
from playbill_actors.vendor_clis.output import Result
from playbill_actors.vendor_clis.reading import Dialogue, Parser

ADAPTER_VERSION = "1"

# Linux refuses one argument of 128 KiB or more.
MAX_ARGUMENT_BYTES = 120_000

# Neither may start with a dash, or the CLI would read it as an option.
_MODEL = re.compile(r"\w[\w.:/@\[\]+~=-]*")
_CONVERSATION = re.compile(r"\w[\w.:-]*")

Environment = Mapping[str, str]


@define(kw_only=True)
class Draft(Command):
    """The command of an unattended invocation, with the means to put it together."""

    adapter: "Adapter"
    options: Options
    model: str | None
    effort: str | None

    def supports(self, feature: str) -> bool:
        return feature not in self.adapter.lacks and self.options.cli_features.get(feature, True)

    def wish(self, feature: str, code: str, *args: str) -> None:
        """Add `args`, or say that this version of the CLI must do without them."""
        if self.supports(feature):
            self.args += args
        else:
            self.warn(code, f"This {self.adapter.title} lacks {args[0]}, so it is left out.")

    def need(self, feature: str, option: str, *args: str) -> None:
        """Add `args`, or refuse: without them the request would mean something else."""
        if not self.supports(feature):
            message = f"This {self.adapter.title} lacks {args[0]}. {self.adapter.update_hint}"
            raise RequestError("unsupported-capability", message, f"options.{option}")
        self.args += args

    def warn(self, code: str, message: str) -> None:
        self.caveats.append((f"{self.adapter.id}-{code}", message))

    def name_model(self, flag: str) -> None:
        if self.model:
            self.wish("supportsModel", "model", flag, self.model)

    def approve_all(self, *args: str) -> None:
        if self.options.auto_approve:
            self.wish("supportsAutoApprove", "auto-approve", *args)

    def resume(self, flag: str, *latest: str) -> None:
        """`flag` takes a conversation's id, and `latest` goes on with the last one."""
        if conversation := self.options.resume_session_id:
            self.need("supportsResume", "resumeSessionId", flag, conversation)
        elif self.options.continue_session:
            self.need("supportsResume", "continueSession", *latest)

    def enforceable(self, feature: str) -> dict[str, Any] | None:
        """The schema, if the CLI is to hold the answer to it and has the feature for that."""
        wanted = self.options.strict_schema and self.supports(feature)
        return self.options.json_schema if wanted else None


class Adapter(ABC):
    """One vendor's CLI. Adapters hold no state and start no process."""

    id: ClassVar[str]
    aliases: ClassVar[tuple[str, ...]] = ()
    title: ClassVar[str]
    package: ClassVar[str]
    sign_in: ClassVar[str]
    parser: ClassVar[type[Parser]]
    help_args: ClassVar[tuple[str, ...]] = ("--help",)
    #: Each feature, and the pattern that shows it in the help text.
    feature_signs: ClassVar[Mapping[str, str]]
    #: Features that no version has.
    lacks: ClassVar[tuple[str, ...]] = ()
    #: The model and the reasoning effort of each level. None leaves the choice to the CLI.
    levels: ClassVar[Mapping[str, tuple[str | None, str | None]]]
    #: The efforts that a supervised turn takes. The CLI would ignore another in silence.
    efforts: ClassVar[tuple[str, ...]] = (
        "none",
        "minimal",
        "low",
        "medium",
        "high",
        "xhigh",
        "max",
    )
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

    def command(self, prompt: str, options: Options, *, prompt_on_stdin: bool = True) -> Command:
        """The command of an unattended invocation. Raises `RequestError`."""
        spec = options.model_spec
        model, effort = self.levels.get(spec.level or "", (None, None))
        model, effort = spec.model or model, spec.reasoning_effort or effort
        self._check(model, options.resume_session_id)
        if options.mcp_config and "supportsMcpConfig" in self.lacks:
            message = f"{self.title} takes MCP servers from its own settings only."
            raise RequestError("unsupported-capability", message, "options.mcpConfig")
        draft = Draft(self.binary, adapter=self, options=options, model=model, effort=effort)
        draft.env, draft.cwd = self.auth_variables(options.auth_env), options.cwd
        self.compose(draft)
        if options.json_schema is not None and draft.schema_mode != "strict":
            draft.schema_mode = "prompt"
            prompt = schemas.ask_for(options.json_schema, prompt)
            if options.strict_schema:
                message = f"{self.title} cannot enforce this schema, so the prompt asks for it."
                draft.warn("jsonschema", message)
        if not prompt_on_stdin and not fits_argument(prompt):
            prompt_on_stdin = True
            draft.warn("prompt-on-stdin", "The prompt fits no argument: send commandSpec.stdin.")
        draft.args += self.prompt_args(None if prompt_on_stdin else prompt)
        draft.stdin = prompt if prompt_on_stdin else None
        return draft

    def prompt_args(self, prompt: str | None) -> tuple[str, ...]:
        """The last arguments: they carry the prompt or, for None, have it read from stdin."""
        return () if prompt is None else ("--", prompt)

    def supervise(self, turn: SupervisedTurn, env: Environment) -> tuple[Command, Dialogue]:
        """The command of a supervised turn, and our side of it. Raises `RequestError`."""
        self._check(turn.model, turn.resume)
        return self.route(turn, env)

    def exit_status(self, exit_code: int) -> int | None:
        """The HTTP status that an exit code stands for."""
        return None

    def recount_args(self, conversation: str) -> list[str] | None:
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
