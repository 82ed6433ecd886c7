"""The `check_env` and `set_env` tools, which handle a .env file without showing its values."""

import os
import re
from collections.abc import Iterable
from io import StringIO

from playbill_actors.config.built_in_tools import CheckEnvArguments, SetEnvArguments
from playbill_actors.processes.commands import command_environ
from playbill_actors.secrets.assignments import SECRET_NOTE
from playbill_actors.secrets.known import PLACEHOLDER, Secrets
from playbill_actors.secrets.names import is_env_file
from playbill_actors.tools.ask import UNAVAILABLE
from playbill_actors.tools.document import Document
from playbill_actors.tools.paths import locate, relocate
from playbill_actors.tools.protocol import BuiltInTool, ToolContext, ToolError, ToolOutcome
from playbill_actors.tools.rewriting import Rewriter, load
from playbill_events.messages import ToolCall
from playbill_events.requests import Question, RequestAnswered
from playbill_events.tools import ToolInspected


class CheckEnv(BuiltInTool[CheckEnvArguments]):
    """`check_env`: says which names a `.env` file sets, and shows no value."""

    repeatable = True

    async def inspect(self, call: ToolCall, context: ToolContext) -> ToolInspected:
        path = self.read(call).path
        return ToolInspected(call.id, accesses=(locate(context, call.name, "read", path).access,))

    async def run(
        self, call: ToolCall, inspected: ToolInspected, context: ToolContext
    ) -> ToolOutcome:
        from dotenv.parser import parse_stream

        arguments = self.read(call)
        place = relocate(context, call.name, arguments.path, inspected)
        lines = parse_stream(StringIO(Document.decode(load(place, context)).text))
        # A line with no `=` may be a stray piece of a secret, and is no name.
        held = {line.key: bool(line.value) for line in lines if line.key and line.value is not None}
        environ = command_environ(context.run_context, context.spec.env)

        def state(name: str) -> str:
            if held.get(name):
                return f"set in {place.shown}"
            if environ.get(name):
                return "set in the environment"
            return f"empty in {place.shown}" if name in held else "missing"

        report = "\n".join(f"{name}: {state(name)}" for name in arguments.names or held)
        return ToolOutcome(report or f"{place.shown} sets no variables.")


class SetEnv(Rewriter[SetEnvArguments]):
    """`set_env`: writes values to a `.env` file."""

    new_mode = 0o600

    async def inspect(self, call: ToolCall, context: ToolContext) -> ToolInspected:
        place = locate(context, call.name, "write", self.read(call).path)
        if not is_env_file(os.path.basename(place.path)):
            raise ToolError(f"{place.shown} is no file for secrets, such as .env or .env.local.")
        preview = "\n".join(f"{name}={value}" for name, value in self.read(call).values.items())
        return ToolInspected(call.id, "write", (place.access,), preview)

    async def run(
        self, call: ToolCall, inspected: ToolInspected, context: ToolContext
    ) -> ToolOutcome:
        secrets = context.run_context.secrets
        _refuse_withheld(self.read(call).values.values(), context)
        lost = {
            name: Question(name, f"Enter {name}, to store it as {variable}.", sensitive=True)
            for variable, value in self.read(call).values.items()
            for name in PLACEHOLDER.findall(value)
            if secrets.value_of(name) is None
        }
        if lost:
            # A sensitive answer is in no log, so it is gone once its process is.
            answer = await context.ask(call, tuple(lost.values()))
            for name in lost:
                given = answer.values.get(name) if isinstance(answer, RequestAnswered) else None
                if not given or PLACEHOLDER.search(value := secrets.reveal(str(given))):
                    raise ToolError(f"{name} is not known, so nothing was written. {UNAVAILABLE}")
                secrets.add(name, value)
        return await super().run(call, inspected, context)

    async def recover(
        self, call: ToolCall, inspected: ToolInspected, printed: str, context: ToolContext
    ) -> ToolOutcome:
        return await self.run(call, inspected, context)

    def rewrite(self, call: ToolCall, old: Document, shown: str, secrets: Secrets) -> str:
        from dotenv.parser import parse_stream

        values, newline = self.read(call).values, old.newline
        text, done = "", set()

        def assign(name: str, start: str) -> str:
            value = secrets.reveal(values[name])
            (plain := Secrets()).learn({name: value})
            unmarked = value != values[name] and not plain.found_in(value)
            noted = text.rstrip().endswith(SECRET_NOTE)
            note = SECRET_NOTE + newline if unmarked and not noted else ""
            return f"{note}{start}{name}={_quoted(value)}"

        for line in parse_stream(StringIO(old.text, newline="")):
            source = line.original.string
            if line.key in values:
                bare = source.strip()
                before, _, after = source.partition(bare)
                start = "export " if bare.startswith("export ") else ""
                remark = re.search(r"\s+#[^\"'\n]*$", bare)
                source = before + assign(line.key, start) + (remark[0] if remark else "") + after
                done.add(line.key)
            text += source
        for name in [name for name in values if name not in done]:
            text += newline if text and not text.endswith("\n") else ""
            text += assign(name, "") + newline
        return text

    def report(self, call: ToolCall, shown: str, *, created: bool) -> str:
        advice = " The file is new: make sure that git ignores it." if created else ""
        return f"Set {', '.join(self.read(call).values)} in {shown}.{advice}"


def _refuse_withheld(values: Iterable[str], context: ToolContext) -> None:
    """A command could read from the file what is kept out of its environment."""
    run_context, secrets = context.run_context, context.run_context.secrets
    seen = command_environ(run_context, context.spec.env)
    kept = [*secrets.withheld, *(v for name, v in run_context.environ.items() if name not in seen)]
    for name in PLACEHOLDER.findall("\n".join(values)):
        secret = None if name in run_context.named_secrets() else secrets.value_of(name)
        if not secret or secret in secrets.offered or any(secret in v for v in seen.values()):
            continue
        if any(secret in each for each in kept):
            raise ToolError(
                f"{name} is kept from this run's commands, so nothing was written. "
                "If the project needs such a secret, ask the user for it."
            )


def _quoted(value: str) -> str:
    """A spelling that a shell and the dotenv libraries all read as this text."""
    if re.fullmatch(r"[\w@%+=:,./-]*", value):
        return value
    if not re.search(r"['\r]|\\\\|\\$", value):
        return f"'{value}'"
    if re.search(r"[$`]", value):
        raise ToolError(
            "That mix of quotes and $ or ` has no spelling that is safe in a .env file."
        )
    return '"' + re.sub(r'["\\]', r"\\\g<0>", value).replace("\r", r"\r") + '"'
