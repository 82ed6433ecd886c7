"""From what a model server says went wrong to what can be done about it."""

import json
import re
from collections.abc import Mapping

from playbill_actors.config import error_words
from playbill_actors.models.protocol import ModelError
from playbill_events.agent import FaultKind
from playbill_events.base import Json

_OVERFLOW = re.compile("|".join(error_words.OVERFLOW), re.I)
_NO_MONEY = re.compile("|".join(error_words.NO_MONEY), re.I)
_BAD_KEY = re.compile("|".join(error_words.BAD_KEY), re.I)
_BUSY = re.compile("|".join(error_words.RATE_LIMIT), re.I)
_REFUSED = re.compile("invalid_(request|argument|prompt)|not_found|permission_|policy", re.I)


def failure(status: int, error: Json, headers: Mapping[str, str] | None = None) -> ModelError:
    """Classify an error response, or with status 200 an error object in a stream."""
    # Its patterns and its time zones take long to load, and most runs meet no error.
    from playbill_actors.models.stated_waits import stated_wait

    whole = error
    if isinstance(error, list) and error:
        error = error[0]
    if isinstance(error, dict) and error.get("error"):
        error = error["error"]
    fields = error if isinstance(error, dict) else {"message": error}
    words = str(
        fields.get("message") or fields.get("detail") or (json.dumps(error) if error else "")
    )
    words += _upstream(fields.get("metadata"))
    clues = " ".join([words, *(str(fields.get(key)) for key in ("type", "code", "status"))])
    code = str(fields.get("code"))
    meant = int(code) if status == 200 and re.fullmatch("[45][0-9][0-9]", code) else status
    lead = "The server reported an error" if status == 200 else f"HTTP {status}"
    words = " ".join(words.split())
    kind, said = _kind(meant, clues), f"{lead}: {words}" if words else lead
    if kind == "permanent" and (meant == 402 or _NO_MONEY.search(clues)):
        return ModelError(kind, said, cause="credit")
    passing = kind in ("rate-limit", "transient")
    failed = ModelError(kind, said, stated_wait(whole, headers) if passing else None)
    failed.status, failed.clues = meant, clues
    return failed


def _upstream(metadata: Json) -> str:
    """A gateway such as OpenRouter says only that its vendor failed, and keeps the cause apart."""
    if not isinstance(metadata, dict) or not (raw := metadata.get("raw")):
        return ""
    vendor = metadata.get("provider_name") or "the vendor"
    return f" (from {vendor}: {raw if isinstance(raw, str) else json.dumps(raw)})"


def _kind(status: int, clues: str) -> FaultKind:
    if status == 401 or (status < 500 and _BAD_KEY.search(clues)):
        return "auth"
    if status == 402 or _NO_MONEY.search(clues):
        return "permanent"
    # A request that alone exceeds the tokens allowed a minute gets 429, and no wait cures it.
    if status == 413 or _OVERFLOW.search(clues):
        return "overflow"
    if status == 403:
        return "auth"
    if status == 429 or (status == 200 and _BUSY.search(clues)):
        return "rate-limit"
    if status == 200:
        return "permanent" if _REFUSED.search(clues) else "transient"
    return "transient" if status in (408, 409, 425) or status >= 500 else "permanent"
