"""The one table of well-known kinds of token, and finding them in text.

`vendor_clis` uses it too, so it imports nothing of Playbill.
"""

import re
import string
from collections.abc import Callable, Iterator
from functools import cache
from hashlib import sha256

_ALNUM, _WORD = "[A-Za-z0-9]", "[A-Za-z0-9_-]"
_BEARER, _PEM = "Bearer ", "-----BEGIN "
_KEY_BODY = r"[A-Z ]*PRIVATE KEY(?: BLOCK)?-----(?:(?!-----)[^;(){}]){0,8000}"

_SHAPES: tuple[tuple[str, tuple[str, ...], str], ...] = (
    # A kind, how its tokens start, and what follows.
    ("github", ("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"), "[A-Za-z0-9_]{20,}"),
    # `x-access-token:` in base64, as actions/checkout leaves a token in .git/config.
    ("git", ("eC1hY2Nlc3MtdG9rZW46",), "[A-Za-z0-9+/]{20,}"),
    ("gitlab", ("glpat-", "glrt-", "gldt-"), rf"{_WORD}{{20,}}(?:\.{_ALNUM}{{2}}\.{_ALNUM}+)?"),
    ("api", ("sk-",), f"{_WORD}{{12,}}"),
    ("stripe", ("sk_live_", "rk_live_", "sk_test_", "rk_test_", "whsec_"), f"{_ALNUM}{{12,}}"),
    ("slack", ("xoxa-", "xoxb-", "xoxp-", "xoxr-", "xoxs-", "xapp-"), f"{_WORD}{{10,}}"),
    ("slack", ("hooks.slack.com/services/",), f"T{_ALNUM}+/B{_ALNUM}+/{_ALNUM}{{20,}}"),
    ("aws", ("AKIA", "ASIA"), f"[A-Z0-9]{{16}}(?!{_ALNUM})"),
    ("google", ("AIza", "GOCSPX-", "ya29."), f"{_WORD}{{20,}}"),
    ("npm", ("npm_",), f"{_ALNUM}{{36,}}"),
    ("pypi", ("pypi-AgE",), f"{_WORD}{{30,}}"),
    ("huggingface", ("hf_",), f"{_ALNUM}{{34,}}"),
    ("groq", ("gsk_",), f"{_ALNUM}{{40,}}"),
    ("xai", ("xai-",), f"{_ALNUM}{{40,}}"),
    ("sendgrid", ("SG.",), rf"{_WORD}{{20,80}}\.{_WORD}{{30,}}"),
    ("shopify", ("shpat_", "shpss_", "shpca_"), f"{_ALNUM}{{32,}}"),
    ("digitalocean", ("dop_v1_",), f"{_ALNUM}{{40,}}"),
    ("docker", ("dckr_pat_",), f"{_WORD}{{20,}}"),
    ("vault", ("hvs.",), f"{_WORD}{{24,}}"),
    ("age", ("AGE-SECRET-KEY-1",), f"{_ALNUM}{{50,}}"),
    ("jwt", ("eyJ",), rf"{_WORD}{{10,4000}}+\.eyJ{_WORD}{{10,}}+\.{_WORD}{{16,}}"),
    ("bearer", (_BEARER,), "[A-Za-z0-9_.~+/=-]{15,}[A-Za-z0-9_=-]"),
    ("private_key", (_PEM,), _KEY_BODY),
)
_ROWS = {start: (kind, body) for kind, starts, body in _SHAPES for start in starts}
_STARTS = "|".join(re.escape(start) for start in _ROWS)
_BEGINNINGS = {start[:length] for start in _ROWS for length in range(1, len(start))}
_LONGEST_START = max(map(len, _ROWS))

_ALSO_WORDS = ("sk-", "xapp-", "hvs.", _BEARER)
"""Ordinary names start so too, as `sk-fading-circle` does. These need a part that is `_RANDOM`."""
_RANDOM = r"(?=[A-Za-z]{0,40}[0-9]|[a-z]{0,20}[A-Z]{2,20}[a-z]{1,20}[A-Z])[A-Za-z0-9]{16}"
_EXAMPLE = r"(?i)x{12}|EXAMPLE|your[_-]"
# In the middle of a word or of base64, a start is chance. An escape or a colour is no word.
_APART = r"(?:(?:\A|[^A-Za-z0-9_-])[-_]?|\\[nrt]|%[0-9A-F]{2}|\x1b\[[\d;]*[mK])\Z"
_HALF_AN_ESCAPE = r"(?:\\|%[0-9A-F]?|\x1b(?:\[[\d;]*)?)\Z"
_KEY_LINE = r"(?<!\\)(?:[A-Za-z0-9+/=]{40,}|[A-Za-z0-9+/=]{12,39}(?=(?:\s|\\[nr])*\Z))"

_HELD = 16_384
"""How much of a stream is held back while a token may still be arriving."""

_LETTERS = (string.ascii_letters + string.digits + "_.~+/=-").encode()
_MASK = bytes(ord("a" if byte in _LETTERS else " ") for byte in range(256))
_SHORTEST = b"a" * 15
_SIGNS = bytes(chr(byte) in string.ascii_uppercase + "_.-" for byte in range(256))
"""Every start has one of these, and no hash or hexadecimal id in lower case does."""

_compiled: Callable[[str], re.Pattern[str]] = cache(re.compile)


def token_name(kind: str, token: str) -> str:
    """The same in every process, so that a placeholder means one token after a resume too."""
    return f"{kind}_token.{sha256(token.encode()).hexdigest()[:8]}"


def is_token_name(name: str) -> bool:
    return _compiled(r"[a-z_]+_token\.[0-9a-f]{8}").fullmatch(name) is not None


def _starts(text: str) -> Iterator[re.Match[str]]:
    """Looks only around long words: a search of all the text costs several times as much."""
    if _PEM in text:
        yield from _compiled(_STARTS).finditer(text)
        return
    plain = text.encode("ascii", "replace")
    mask, signs, end = plain.translate(_MASK), plain.translate(_SIGNS), 0
    while (sign := signs.find(True, end)) != -1:
        if (at := mask.find(_SHORTEST, max(mask.rfind(b" ", end, sign), end))) == -1:
            return
        at = max(at - len(_BEARER), end)
        end = mask.find(b" ", mask.find(_SHORTEST, at)) % (len(mask) + 1)
        yield from _compiled(_STARTS).finditer(text, at, end)


def may_hold_token(text: str) -> bool:
    """A quick test that misses nothing, even in text that JSON has escaped."""
    return any(
        _compiled(_ROWS[start[0]][1]).match(text, start.end()) is not None
        for start in _starts(text)
    )


def find_tokens(text: str, *, doubtful: bool = False) -> Iterator[tuple[str, int, int]]:
    """The kind, start and end of each token. `doubtful` adds what may be a name or an example."""
    done = 0
    for start in _starts(text):
        prefix, (kind, pattern) = start[0], _ROWS[start[0]]
        if start.start() < done or not (prefix == _PEM or _stands_apart(text, start.start())):
            continue
        if not (body := _compiled(pattern).match(text, start.end())):
            continue
        if prefix == _PEM:
            # Line by line, so that a file keeps its line numbers.
            for line in _compiled(_KEY_LINE).finditer(text, *body.span()):
                yield kind, *line.span()
                done = line.end()
        elif doubtful or _is_real(prefix, body[0]):
            yield kind, start.end() if prefix == _BEARER else start.start(), body.end()
            done = body.end()


def holds_token(text: str) -> bool:
    return next(find_tokens(text), None) is not None


def _stands_apart(text: str, at: int) -> bool:
    return _compiled(_APART).search(text, max(at - 24, 0), at) is not None


def _is_real(prefix: str, body: str) -> bool:
    if _compiled(_EXAMPLE).search(body, 0, 24):
        return False
    return prefix not in _ALSO_WORDS or _compiled(_RANDOM).search(body, 0, 200) is not None


def safe_cut(text: str, cut: int) -> int:
    """Moves a cut in a stream back, until it is before any token that more text could lengthen."""
    tail = text[max(cut - _HELD, 0) :]
    skipped = len(text) - len(tail)
    at = tail.encode("ascii", "replace").translate(_MASK).rfind(b" ") + 1
    starts = _compiled(_STARTS).finditer(tail, max(at - len(_BEARER), 0))
    places = [m.start() for m in starts if m.end() >= at and _stands_apart(tail, m.start())][:1]
    for place in range(max(len(tail) - _LONGEST_START, 0), len(tail)):
        if tail[place:] in _BEGINNINGS and (tail[place] == "-" or _stands_apart(tail, place)):
            places.append(place)
    open_key = rf"{_PEM}(?:[A-Z ]*|[A-Z ]*KEY[A-Z ]*-{{1,4}}|{_KEY_BODY}(?:-----(?:EN?)?)?)\Z"
    if _PEM in tail and (key := _compiled(open_key).search(tail)):
        places.append(key.start())
    cut = min([cut - skipped, *places])
    if escape := _compiled(_HALF_AN_ESCAPE).search(tail, max(cut - 24, 0), cut):
        cut = escape.start()
    for _, start, end in find_tokens(tail) if cut < len(tail) else ():
        # The end of one token can look like the start of another.
        if start < cut < end:
            cut = start - len(_BEARER) * tail.endswith(_BEARER, 0, start)
    return skipped + cut
