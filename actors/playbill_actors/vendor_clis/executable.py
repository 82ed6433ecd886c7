"""The five commands of the provider executable: one request in, one reply out."""

import os
import signal
import time
from collections.abc import Awaitable, Callable

from attrs import asdict, evolve

from playbill_actors.policy.locating import policy_files
from playbill_actors.secrets.names import MIN_LENGTH, is_surely_secret
from playbill_actors.vendor_clis import reply, request
from playbill_actors.vendor_clis.adapter import ADAPTER_VERSION, Adapter, Environment
from playbill_actors.vendor_clis.command import Command, Options, RequestError
from playbill_actors.vendor_clis.failures import classify
from playbill_actors.vendor_clis.fields import Fields, load_json
from playbill_actors.vendor_clis.invoke import invoke
from playbill_actors.vendor_clis.output import Output
from playbill_actors.vendor_clis.probe import Probe, installed_features, probe
from playbill_actors.vendor_clis.reading import Lines
from playbill_actors.vendor_clis.redaction import Redactor
from playbill_actors.vendor_clis.registry import adapter_named
from playbill_actors.vendor_clis.reply import Wire

SCHEMA_VERSION = 1

_SIGNALS = {member.value: member.name for member in signal.Signals}
_EXIT_CODES = {
    "unknown-command": 3,
    "unknown-provider": 4,
    "unsupported-capability": 4,
    "internal-error": 5,
}


async def serve(body: bytes, environment: Environment) -> tuple[Wire, int]:
    """The reply to one request, and the exit code. Never raises but for cancellation."""
    exchange = _ProviderExchange(Fields(), environment)
    try:
        exchange = _ProviderExchange(_decode(body), environment)
        return exchange.envelope(True, {"result": await exchange.answer()}), 0
    except RequestError as error:
        failure = error
    except Exception as error:
        failure = RequestError("internal-error", f"{type(error).__name__}: {error}")
    complaint = {"code": failure.code, "message": exchange.secrets.text(str(failure))}
    if failure.field is not None:
        complaint["field"] = failure.field
    return exchange.envelope(False, {"error": complaint}), _EXIT_CODES.get(failure.code, 2)


def _decode(body: bytes) -> Fields:
    encoding = "utf-16" if body[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    try:
        data = load_json(body.decode(encoding))
    except ValueError as error:
        raise RequestError("malformed-json", f"The request is not valid JSON: {error}") from None
    if not isinstance(data, dict):
        raise RequestError("invalid-request", "The request must be a JSON object.")
    return Fields(data)


class _ProviderExchange:
    def __init__(self, fields: Fields, environment: Environment) -> None:
        self._fields = fields
        self._environment = environment
        self._adapter: Adapter | None = None
        self._variables: dict[str, str] = {}
        self._caveats: list[tuple[str, str]] = []
        self._evidence: Wire = {}
        # Gathered before any check, since a complaint may quote what it complains of.
        self._given = [
            (name, value)
            for section in (fields.child("env"), fields.child("options", "authEnv"))
            for name, value in section.raw.items()
            if isinstance(value, str)
        ]
        inherited = [
            (name, value)
            for name, value in environment.items()
            if is_surely_secret(name) and len(value) >= MIN_LENGTH
        ]
        named = [(name, value) for name, value in self._given if is_surely_secret(name)]
        # What the CLI printed loses every given value. Our own words, and the command that the
        # caller will run, lose only secrets.
        self._printed = Redactor(inherited + self._given)
        self.secrets = Redactor(inherited + named)

    async def answer(self) -> Wire:
        if self._fields.number("schemaVersion") != SCHEMA_VERSION:
            complaint = f"must be {SCHEMA_VERSION}."
            raise request.refusal("unsupported-schema-version", "schemaVersion", complaint)
        commands: dict[str, Callable[[Adapter], Awaitable[Wire]]] = {
            "probe": self._probe,
            "build-command": self._build_command,
            "parse-output": self._parse_output,
            "classify-error": self._classify_error,
            "invoke": self._invoke,
        }
        address = request.read(request.BaseRequest, self._fields)
        name = request.required(address.command, "command")
        if name not in commands:
            message = f"Unknown command {name!r}. Use one of: {', '.join(commands)}."
            raise RequestError("unknown-command", message, "command")
        self._adapter = adapter_named(request.required(address.provider, "provider"))
        self._variables = request.variables(address.env, "env", self._adapter.reserved_variables)
        return await commands[name](self._adapter)

    def envelope(self, ok: bool, body: Wire) -> Wire:
        adapter, fields = self._adapter, self._fields
        provider = adapter.id if adapter else self.secrets.text(fields.text("provider")) or None
        command = self.secrets.text(fields.text("command")) or None
        given = dict.fromkeys(("env", name) for name, _ in self._given)
        redactions = given | self._printed.found | self.secrets.found
        return {
            "schemaVersion": SCHEMA_VERSION,
            "ok": ok,
            "command": command,
            "provider": provider,
            "adapterVersion": ADAPTER_VERSION if adapter else None,
            "warnings": [
                {"provider": provider, "code": code, "message": message}
                for code, message in self._caveats
            ],
            "redactions": [{"kind": kind, "key": key} for kind, key in redactions],
            "evidence": self._evidence,
            **body,
        }

    async def _probe(self, adapter: Adapter) -> Wire:
        given = request.read(request.ProbeTexts, self._fields)
        if given.help_text is None:
            found = await probe(adapter, self._environment)
        else:
            found = Probe(True, given.help_text, given.version_text)
        features = adapter.features(found.help_text)
        if not found.available:
            features = dict.fromkeys(features, False) | {"unknown": True}
        env = {**self._environment, **self._variables}
        return {
            "provider": {"id": adapter.id, "displayName": adapter.title, "binary": adapter.binary},
            "contractVersion": SCHEMA_VERSION,
            "adapterVersion": ADAPTER_VERSION,
            "available": found.available,
            "helpText": self.secrets.text(found.help_text),
            "versionText": self.secrets.text(found.version_text),
            "capabilities": {"provider": adapter.id, **features},
            "credentials": [
                {"key": key, "present": bool(env.get(key))} for key in adapter.credential_keys
            ],
        }

    async def _build_command(self, adapter: Adapter) -> Wire:
        prompt, options = self._invocation(adapter)
        if not options.cli_features:
            features = await installed_features(adapter, self._environment)
            options = evolve(options, cli_features=features)
        command = adapter.command(prompt, options, prompt_on_stdin=False)
        self._evidence = {"outputFormat": options.output_format, "schemaMode": command.schema_mode}
        spec = self._spec(command, options)
        if command.stdin is not None:
            spec["stdin"] = self.secrets.text(command.stdin)
        return {"commandSpec": spec, **self._evidence}

    async def _parse_output(self, adapter: Adapter) -> Wire:
        parser = adapter.parser()
        lines = Lines(parser)
        outputs: list[Output] = []
        for source, text in asdict(request.read(request.Printed, self._fields)).items():
            # Not splitlines(): JSON may hold U+2028 as it is.
            for line in text.split("\n"):
                outputs += lines.feed(line, source)
        outputs += filter(None, [parser.finish()])
        return reply.parsed(outputs, lines.diagnostics, self._printed)

    async def _classify_error(self, adapter: Adapter) -> Wire:
        error = self._fields.get("error")
        if error is None:
            raise request.refusal("missing-field", "error", "is required.")
        if not isinstance(error, str | dict):
            raise request.refusal("invalid-field", "error", "must be a string or an object.")
        failure = classify(error)
        found = {"message": failure.message, "status": failure.status, "code": failure.code}
        self._evidence = {k: self._printed.value(v) for k, v in found.items() if v is not None}
        return {
            "classification": reply.classification(failure),
            "category": failure.category,
            "evidence": self._evidence,
        }

    async def _invoke(self, adapter: Adapter) -> Wire:
        if files := policy_files(self._environment):
            raise RequestError(
                "unsupported-capability",
                f"The policy {files[0]} is in force, and invoke cannot hold a CLI to it. "
                f"Use `playbill run --model cli/{adapter.id}`.",
            )
        prompt, options = self._invocation(adapter)
        timeout = request.read(request.TimeLimit, self._fields).timeout_ms / 1000
        if options.cwd and not os.path.isdir(options.cwd):
            complaint = f"must be a folder that exists, not {options.cwd}."
            raise request.refusal("invalid-field", "cwd", complaint)
        options = evolve(options, output_format=options.output_format or "stream-json")
        started, env = time.monotonic(), {**self._environment, **self._variables}
        done = await invoke(adapter, prompt, options, env, timeout)
        code, failure = done.returncode, done.failure
        killed = code is not None and code < 0
        self._evidence = {
            "exitCode": None if killed else code,
            "signal": _SIGNALS.get(-code, str(-code)) if code is not None and killed else None,
            "durationMs": round((time.monotonic() - started) * 1000),
            "timedOut": done.timed_out,
            "timeoutMs": self._fields.get("timeoutMs"),
        }
        return {
            "commandSpec": self._spec(done.command, options),
            "outputFormat": options.output_format,
            "schemaMode": done.command.schema_mode,
            "evidence": self._printed.value({"stdout": done.stdout, "stderr": done.stderr}),
            **reply.parsed(done.outputs, done.diagnostics, self._printed),
            **self._evidence,
            "cleanup": [{"path": path, "removed": gone} for path, gone in done.cleanup.items()],
            "classification": failure and reply.classification(failure),
            "category": failure and failure.category,
            "failure": failure and self._printed.text(failure.message),
        }

    def _invocation(self, adapter: Adapter) -> tuple[str, Options]:
        prompt, options = request.read_invocation(self._fields, adapter)
        # The adapter sets these from authEnv, and two sources for one variable would be a guess.
        request.variables(self._variables, "env", tuple(adapter.auth_variables(options.auth_env)))
        return prompt, options

    def _spec(self, command: Command, options: Options) -> Wire:
        self._caveats = command.caveats
        return reply.command_spec(command, {**self._variables, **options.auth_env}, self.secrets)
