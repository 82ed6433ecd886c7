"""Reading a request to the provider executable."""

import os
import re
from collections.abc import Mapping

from playbill_actors.vendor_clis import schemas
from playbill_actors.vendor_clis.adapter import Adapter
from playbill_actors.vendor_clis.command import (
    EFFORTS,
    LEVELS,
    OUTPUT_FORMATS,
    Options,
    RequestError,
)
from playbill_actors.vendor_clis.fields import Fields, load_object

# Variables that decide which program runs, or that load code into one as it starts.
_CONTROLS_EXECUTION = re.compile(
    r"PATH|PATHEXT|PWD|COMSPEC|(LD|DYLD|NODE|BUN|DENO|NPM_CONFIG|PLAYBILL_TREE)_.*"
    r"|GCONV_PATH|GLIBC_TUNABLES|OPENSSL_(CONF|ENGINES|MODULES)"
    r"|SHELL|ENV|BASH_.*|BASHOPTS|SHELLOPTS|PROMPT_COMMAND|PS[0-4]|IFS|CDPATH|FPATH|ZDOTDIR|ZSHENV"
    r"|PYTHON.*|PERL(5?LIB|5OPT|5DB)|RUBY(LIB|OPT|PATH)|GEM_(HOME|PATH)|LUA_.*|TCLLIBPATH"
    r"|PHPRC|PHP_INI_SCAN_DIR|R_(PROFILE|ENVIRON)(_USER)?|JULIA_(LOAD|DEPOT)_PATH"
    r"|CLASSPATH|_?JAVA_(TOOL_)?OPTIONS|JDK_JAVA_OPTIONS|DOTNET_STARTUP_HOOKS|PSMODULEPATH"
    r"|GIT_(EXEC_PATH|SSH|SSH_COMMAND|ASKPASS|EXTERNAL_DIFF|PROXY_COMMAND|CONFIG.*)",
    re.IGNORECASE,
)


class Section:
    """An object of the request. Null counts as absent, and a wrong type raises `RequestError`."""

    def __init__(self, fields: Fields, path: str = "") -> None:
        self.fields = fields
        self._path = path

    def error(self, code: str, key: str, complaint: str) -> RequestError:
        return RequestError(code, f"{self._path}{key} {complaint}", self._path + key)

    def invalid(self, key: str, wanted: str) -> RequestError:
        return self.error("invalid-field", key, f"must be {wanted}.")

    def text(self, key: str) -> str | None:
        value = self.fields.get(key)
        if value is None or isinstance(value, str):
            return value
        raise self.invalid(key, "a string")

    def required(self, key: str) -> str:
        if value := self.text(key):
            return value
        raise self.error("missing-field", key, "is required.")

    def flag(self, key: str) -> bool | None:
        value = self.fields.get(key)
        if value is None or isinstance(value, bool):
            return value
        raise self.invalid(key, "true or false")

    def choice(self, key: str, allowed: tuple[str, ...]) -> str | None:
        value = self.text(key)
        if value is None or value in allowed:
            return value
        raise self.invalid(key, f"one of: {', '.join(allowed)}")

    def section(self, key: str) -> "Section":
        value = self.fields.get(key)
        if value is None or isinstance(value, dict):
            return Section(Fields(value), f"{self._path}{key}.")
        raise self.invalid(key, "an object")

    def variables(self, key: str, reserved: tuple[str, ...]) -> dict[str, str]:
        section = self.section(key)
        variables = {}
        for name, value in section.fields.raw.items():
            if _CONTROLS_EXECUTION.fullmatch(name) or name.upper() in map(str.upper, reserved):
                complaint = "is not accepted: the adapter decides what is executed, and how."
                raise section.error("forbidden-field", name, complaint)
            if not isinstance(value, str) or "\0" in value:
                raise section.invalid(name, "a string without NUL")
            if not re.fullmatch(r"[^=\0]+", name):
                raise section.invalid(name, "named without = or NUL")
            variables[name] = value
        return variables


def read_options(request: Section, adapter: Adapter) -> Options:
    """The options of `build-command` and `invoke`."""
    prompt = request.required("context")
    options = request.section("options")
    for key in ("command", "commandArgs"):
        if key in options.fields:
            complaint = "is not accepted: the adapter decides what is executed."
            raise options.error("forbidden-field", key, complaint)
    model, features = options.section("modelSpec"), options.section("cliFeatures")
    cwd = options.text("cwd") or request.text("cwd")
    return Options(
        prompt=prompt,
        cwd=os.path.abspath(cwd) if cwd else None,
        level=model.choice("level", LEVELS),
        model=model.text("model") or None,
        effort=model.choice("reasoningEffort", EFFORTS),
        output_format=options.choice("outputFormat", OUTPUT_FORMATS),
        schema=_schema(options),
        strict_schema=options.flag("strictSchema") is not False,
        auto_approve=bool(options.flag("autoApprove")),
        resume=options.text("resumeSessionId"),
        continue_last=bool(options.flag("continueSession")),
        features={
            name: value
            for name in features.fields.raw
            if name.startswith("supports") and (value := features.flag(name)) is not None
        },
        auth_env=options.variables("authEnv", adapter.reserved_variables),
        mcp_config=_mcp_config(options),
    )


def read_timeout(request: Section) -> float:
    """In seconds; infinite if the request sets none."""
    if request.fields.get("timeoutMs") is None:
        return float("inf")
    milliseconds = request.fields.number("timeoutMs")
    if milliseconds is None or not 0 < milliseconds < 2**53:
        raise request.invalid("timeoutMs", "a positive number")
    return milliseconds / 1000


def _schema(options: Section) -> Mapping[str, object] | None:
    value = options.fields.get("jsonSchema")
    if value is None:
        return None
    if isinstance(value, str) and (parsed := load_object(value)) is not None:
        value = parsed.raw
    if not isinstance(value, dict):
        raise options.invalid("jsonSchema", "a JSON Schema, as an object or as its text")
    if fault := schemas.schema_fault(value):
        raise options.invalid("jsonSchema", f"a valid JSON Schema: {fault}")
    return value


def _mcp_config(options: Section) -> tuple[str, ...]:
    value = options.fields.get("mcpConfig")
    if value is None:
        return ()
    if not isinstance(value, list):
        raise options.invalid("mcpConfig", "an array of strings")
    for index, item in enumerate(value):
        # The option takes many values, so one with a dash would start an option of its own.
        if not isinstance(item, str) or not item.strip() or item.startswith("-") or "\0" in item:
            raise options.invalid(f"mcpConfig[{index}]", "a file's path or JSON text")
    return tuple(value)
