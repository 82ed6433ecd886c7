"""What an error means: whose fault it is, and whether another try can help."""

import json
import re
from collections.abc import Iterator
from typing import Literal

from attrs import evolve, frozen

from playbill_actors.config import error_words
from playbill_actors.vendor_clis.fields import Fields, load_object

Category = Literal["auth", "rate-limit", "schema", "retryable", "permanent"]
Cause = Literal["missing", "too-old", "hang", "no-result", "lost-conversation", "reported"]


@frozen
class CliFailure:
    """`kind` names the evidence that decided, in the words of the executable's protocol."""

    message: str
    category: Category
    retryable: bool
    kind: str
    status: int | None = None
    code: str | None = None
    cause: Cause = "reported"


def _phrases(*alternatives: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![\w/.-])(?:{'|'.join(alternatives)})(?![\w/-]|\.\w)", re.IGNORECASE)


# A number is a status only where the words around it say so: "line 429" is not one.
_STATUS = re.compile(
    r"\b(?:status(?:[ _]?code)?|http(?:/[\d.]+)?(?: error)?|api ?error|error code)[\s:=\"(]+"
    r"([45]\d\d)\b|^(?:error:? )?([45]\d\d)(?:$|[ :]+(?:\{|status\b))|\b([45]\d\d):? \(?"
    r"(?:unauthorized|forbidden|not found|bad request|too many requests|internal server error"
    r"|bad gateway|service unavailable|gateway time-?out|overloaded)",
    re.IGNORECASE,
)
_NETWORK_CODE = _phrases("ECONN(?:RESET|REFUSED|ABORTED)", "ETIMEDOUT", "EAI_AGAIN", "EPIPE")
_AUTH = _phrases(
    *error_words.BAD_KEY,
    "unauthori[sz]ed",
    "unauthenticated",
    r"^(?:error: )?forbidden\.?$",
    "permission_error",
    "auth(?:entication)?[ _](?:error|failed|required)",
    "failed to authenticate",
    "invalid (?:authentication |auth )?credentials",
    "not (?:logged|signed) in",
    "please (?:run /login|log ?in|sign in|set an auth method)",
    "(?:oauth|access|refresh|bearer) token (?:has |is |was )?(?:expired|revoked|invalid)",
    r"missing environment variable:? `?\w*(?:KEY|TOKEN)",
    "ProviderAuthError",
)
_SPENT = _phrases(
    *error_words.NO_MONEY,
    "usage limit",
    "(?:hit|reached) your (?:\\w+ )?limit",
    r"\w*(?:usage|spend)LimitExceeded",
    "daily quota",
)
_RATE = _phrases(*error_words.RATE_LIMIT)
_SCHEMA = _phrases(
    "schema validation",
    "invalid[ _](?:json|output|response)?[ _]?schema",
    "(?:does not|did not|failed to) (?:match|satisfy|conform to) (?:the )?(?:\\w+ )?schema",
    "(?:invalid|malformed|not valid) json",
    "json parse error",
    "(?:failed to|could not|cannot) parse (?:the )?(?:json|output|response)",
    "unexpected (?:token .{1,20} in|end of) json",
    "error_max_structured_output_retries",
)
_TOO_OLD = _phrases(
    "unknown (?:option|arguments?|flag|command)",
    "unexpected argument",
    "unrecognized (?:subcommand|option|arguments?)",
    "option '[^']+' argument '[^']+' is invalid",
)
_LOST = _phrases(
    "no conversation found",
    "no rollout found",
    "(?:session|thread) not found",
    "invalid session identifier",
    "no previous sessions found",
)
_PERMANENT = _phrases(
    "model[ _]?not[ _]?(?:found|available)(?:error)?",
    *error_words.OVERFLOW,
    "invalid[ _](?:request(?:_error)?|argument)",
    "command not found",
    "permission denied",
    "E(?:NOENT|ACCES)",
    "error_max_(?:turns|budget_usd)",
    "cannot be used with root",
)
_TRANSIENT = _phrases(
    "(?:server)?overloaded(?:_error)?",
    "timed? ?out",
    "deadline[ _]exceeded",
    "(?:temporarily|service)[ _]unavailable",
    "(?:internal[ _])?server[ _]error",
    "connection (?:reset|refused|closed|error)",
    "network (?:error|is unreachable)",
    "stream disconnected",
    "socket hang up",
    "fetch failed",
    "try again",
    "no messages returned",
)


def classify(error: object, status: int | None = None) -> CliFailure:
    """Judge an error, given as text or as a JSON object.

    A status outranks words, and words count only as whole phrases, so that "author" is no
    failed sign-in and "generate" no rate limit. The CLIs pass on each other's servers' errors, so
    one vocabulary serves them all.
    """
    layers = list(_layers(error))
    message = error if isinstance(error, str) else _message(layers) or json.dumps(error)
    codes = [layer.text(key) for layer in layers for key in ("code", "type", "status", "name")]
    words = "\n".join([message.strip(), *filter(None, codes)])
    status = status or _status(layers, message)
    code = layers[0].text("code") if layers else ""

    def failure(category: Category, retryable: bool) -> CliFailure:
        outcome = "retryable" if retryable else "permanent"
        by_status = status is not None and retryable == _passes(status)
        kind = f"status-{outcome}" if by_status else f"{outcome}-pattern"
        return CliFailure(message, category, retryable, kind, status, code or None)

    if status in (None, 400, 402, 403, 429) and _SPENT.search(words):
        return failure("rate-limit", False)
    if status is not None and _passes(status):
        return failure("rate-limit" if status == 429 else "retryable", True)
    if status is None and _NETWORK_CODE.search(code):
        return evolve(failure("retryable", True), kind="code-retryable")
    if status in (401, 403) or _AUTH.search(words):
        return failure("auth", False)
    if _SCHEMA.search(words):
        return failure("schema", False)
    if _LOST.search(words):
        return evolve(failure("permanent", False), cause="lost-conversation")
    if status is not None:
        return failure("permanent", False)
    if _RATE.search(words):
        return failure("rate-limit", True)
    if _TOO_OLD.search(words):
        return evolve(failure("permanent", False), cause="too-old")
    if _PERMANENT.search(words):
        return failure("permanent", False)
    if _TRANSIENT.search(words) or _NETWORK_CODE.search(words):
        return failure("retryable", True)
    return evolve(failure("retryable", True), kind="unknown-retryable")


def known_failure(cause: Cause, message: str, *, retryable: bool) -> CliFailure:
    """A failure that we saw for ourselves, and need not guess at."""
    category: Category = "retryable" if retryable else "permanent"
    return CliFailure(message, category, retryable, f"{category}-pattern", cause=cause)


def _passes(status: int) -> bool:
    return status in (408, 429) or status >= 500


def _layers(error: object, depth: int = 0) -> Iterator[Fields]:
    """The error's objects, outermost first: CLIs wrap the server's JSON, often as text."""
    if isinstance(error, str) and "{" in error:
        error = (load_object(error[error.index("{") : error.rfind("}") + 1]) or Fields()).raw
    if depth < 5 and (layer := Fields(error)):
        yield layer
        for key in ("error", "response", "data", "cause", "message"):
            yield from _layers(layer.get(key), depth + 1)


def _message(layers: list[Fields]) -> str:
    return next(filter(None, (layer.text("message", "error") for layer in layers)), "")


def _status(layers: list[Fields], message: str) -> int | None:
    for layer in layers:
        for key in ("status", "statusCode", "status_code", "code"):
            if re.fullmatch(r"[45]\d\d", value := str(layer.get(key))):
                return int(value)
    match = _STATUS.search(message)
    return int(next(filter(None, match.groups()))) if match else None
