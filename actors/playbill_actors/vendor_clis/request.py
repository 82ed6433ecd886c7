"""Reading a request to the provider executable."""

import os
import re
from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

from attrs import Factory, evolve, frozen

from playbill_actors.config.typed import Misfit, Reader
from playbill_actors.vendor_clis.adapter import Adapter
from playbill_actors.vendor_clis.command import Options, RequestError
from playbill_actors.vendor_clis.fields import Fields

T = TypeVar("T")
_READER = Reader(camel_case=True)
# Variables that decide which program runs, or that load code into one as it starts.
_CONTROLS_EXECUTION = re.compile(
    r"PATH|PATHEXT|PWD|COMSPEC|(LD|DYLD|NODE|BUN|DENO|NPM_CONFIG)_.*"
    r"|GCONV_PATH|GLIBC_TUNABLES|OPENSSL_(CONF|ENGINES|MODULES)"
    r"|SHELL|ENV|BASH_.*|BASHOPTS|SHELLOPTS|PROMPT_COMMAND|PS[0-4]|IFS|CDPATH|FPATH|ZDOTDIR|ZSHENV"
    r"|PYTHON.*|PERL(5?LIB|5OPT|5DB)|RUBY(LIB|OPT|PATH)|GEM_(HOME|PATH)|LUA_.*|TCLLIBPATH"
    r"|PHPRC|PHP_INI_SCAN_DIR|R_(PROFILE|ENVIRON)(_USER)?|JULIA_(LOAD|DEPOT)_PATH"
    r"|CLASSPATH|_?JAVA_(TOOL_)?OPTIONS|JDK_JAVA_OPTIONS|DOTNET_STARTUP_HOOKS|PSMODULEPATH"
    r"|GIT_(EXEC_PATH|SSH|SSH_COMMAND|ASKPASS|EXTERNAL_DIFF|PROXY_COMMAND|CONFIG.*)",
    re.IGNORECASE,
)


def _positive(milliseconds: float) -> float:
    if not 0 < milliseconds < 2**53:
        raise ValueError("must be a positive number.")
    return milliseconds


@frozen
class BaseRequest:
    """What every request has."""

    command: str = ""
    provider: str = ""
    env: dict[str, Any] = Factory(dict)


@frozen
class ProbeTexts:
    """What `probe` takes in place of running the CLI."""

    help_text: str | None = None
    version_text: str = ""


@frozen
class Printed:
    """What `parse-output` reads."""

    stdout: str = ""
    stderr: str = ""
    jsonl: str = ""


@frozen
class TimeLimit:
    """What `invoke` takes besides its options."""

    timeout_ms: Annotated[float, _positive] = float("inf")


@frozen
class _Invocation:
    context: str = ""
    cwd: str = ""
    options: Options = Options()


def read(cls: type[T], request: Fields) -> T:
    """Null counts as absent, and an unknown key is ignored. Raises `RequestError`."""
    try:
        return _READER.read(cls, request.raw)
    except Misfit as misfit:
        raise refusal("invalid-field", misfit.path, str(misfit.problem)) from None


def refusal(code: str, field: str, complaint: str) -> RequestError:
    return RequestError(code, f"{field} {complaint}", field)


def required(text: str, field: str) -> str:
    if not text:
        raise refusal("missing-field", field, "is required.")
    return text


def variables(given: Mapping[str, Any], field: str, reserved: tuple[str, ...]) -> dict[str, str]:
    """`given`, if a caller may set all of it in the CLI's environment."""
    for name, value in given.items():
        if _CONTROLS_EXECUTION.fullmatch(name) or name.upper() in map(str.upper, reserved):
            complaint = "is not accepted: the adapter decides what is executed, and how."
            raise refusal("forbidden-field", f"{field}.{name}", complaint)
        if not isinstance(value, str) or "\0" in value:
            raise refusal("invalid-field", f"{field}.{name}", "must be a string without NUL.")
        if not re.fullmatch(r"[^=\0]+", name):
            raise refusal("invalid-field", f"{field}.{name}", "must be named without = or NUL.")
    return dict(given)


def read_invocation(request: Fields, adapter: Adapter) -> tuple[str, Options]:
    """The prompt and the options of `build-command` and `invoke`."""
    for key in ("command", "commandArgs"):
        if key in request.child("options"):
            complaint = "is not accepted: the adapter decides what is executed."
            raise refusal("forbidden-field", f"options.{key}", complaint)
    invocation = read(_Invocation, request)
    prompt, given = required(invocation.context, "context"), invocation.options
    cwd = given.cwd or invocation.cwd
    features = {
        name: value
        for name, value in given.cli_features.items()
        if name.startswith("supports") and value is not None
    }
    for name, value in features.items():
        if not isinstance(value, bool):
            raise refusal("invalid-field", f"options.cliFeatures.{name}", "must be true or false.")
    auth_env = variables(given.auth_env, "options.authEnv", adapter.reserved_variables)
    cwd = cwd and os.path.abspath(cwd)
    return prompt, evolve(given, cwd=cwd, cli_features=features, auth_env=auth_env)
