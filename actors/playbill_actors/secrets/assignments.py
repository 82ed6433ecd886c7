"""Finds the secret values in an environment, or in a file as people write it."""

import re
from collections.abc import Iterator
from io import StringIO
from urllib.parse import unquote

from playbill_actors.secrets.names import NOTIFY, is_env_file, is_secret_name
from playbill_events.classes import frozen

SECRET_NOTE = "# secret"
"""On the line before a variable, makes its value a secret whatever it looks like."""

_VENDOR_PREFIX = r"(?:sk-|[sr]k_live_|gh[pousr]_|github_pat_|xox[bap]-|AKIA|AIza)\S{12,}"
_REFERENCE = r"\$\{\w+\}|\$[A-Z][A-Z_]*|\$\(.*|(?=.*\}\})(?>.*?\{\{).*|<%=.*"
_INNER_PASSWORDS = (
    r"://[^/\s:@]*(:([^/\s]+)@)",
    r"(?i)[;?&]\s*((?:password|pwd|accountkey|token|api_?key)=([^;&\s\"']+))",
)
_QUOTED = r""""((?:[^"\\\n]|\\.){0,8000}+)"|'([^'\n]{0,8000}+)'"""
_ASSIGNMENT = (
    r"""(?<![\w.-])([\w.-]{1,100}+)["']?(?:[^\S\n]*+(:=|[=:])[^\S\n]*+|[^\S\n]++(?=["']))"""
    rf"""(?={_QUOTED}|((?!//)[^\s"']{{1,8000}}+))"""
)
_NETRC = r"""(?<!\S)(password\s+"?([^\s"]+))"""
_PGPASS = r"(?m)^#?[^:\n]*:[^:\n]*:[^:\n]*(:[^:\n]*:(\S+))"


@frozen
class Assignment:
    """A value that was given a name."""

    name: str
    value: str
    spelling: str = ""
    """The value with what leads up to it, which hides a weak one without hiding the word."""
    declared: bool = False
    """A secret whatever it looks like."""


def secrets_of(given: Assignment) -> Iterator[Assignment]:
    """What is secret of a variable: all of its value, passwords inside it, or nothing."""
    name, value = given.name, given.value
    if name == NOTIFY:
        yield from (Assignment(name, url, declared=True) for url in value.split() if "://" in url)
    looks_secret = is_secret_name(name) or re.match(_VENDOR_PREFIX, value)
    if given.declared or (looks_secret and not re.fullmatch(_REFERENCE, value)):
        yield given
    yield from _inner_passwords(name, value)


def _inner_passwords(name: str, text: str) -> Iterator[Assignment]:
    for pattern in _INNER_PASSWORDS if "://" in text or "=" in text else ():
        for spelling, password in re.findall(pattern, text):
            if not re.fullmatch(_REFERENCE, password):
                yield Assignment(f"{name}.password", password, spelling)
                if (decoded := unquote(password)) != password:
                    yield Assignment(f"{name}.password", decoded)


def secrets_in_file(name: str, text: str) -> Iterator[Assignment]:
    if is_env_file(name) or name in (".flaskenv", ".dev.vars"):
        yield from _env_file(text)
    elif "netrc" in name or "pgpass" in name:
        for spelling, password in re.findall(_NETRC if "netrc" in name else _PGPASS, text):
            yield Assignment(f"{name.strip('._')}.password", password, spelling)
    else:
        # In these, `key` names a field, and text with spaces is a label or a template.
        for each in _loosely(text, "=:"):
            if each.name != "key" and (" " not in each.value or name.startswith(".")):
                yield from secrets_of(each)
    # A URL may stand by itself, or in a remark.
    yield from _inner_passwords("url", "\n".join(re.findall(r"://\S+", text)))


def _env_file(text: str) -> Iterator[Assignment]:
    from dotenv.parser import parse_stream

    noted = False
    for line in parse_stream(StringIO(text, newline=None)):
        source = rest = line.original.string.strip()
        if line.key and line.value:
            before, found, rest = source.partition(line.value)
            spelling = before[before.find(line.key) :] + found if found else ""
            given = Assignment(line.key, line.value, spelling, noted)
            for each in secrets_of(given):
                yield each
                if each is given:
                    yield from _other_spellings(given, source)
            if not rest and re.search(r"\s\w+=|;\Z", line.value):
                rest = source
        # Commented-out lines, remarks, and what a shell or Windows reads but dotenv does not.
        for each in _loosely(rest, "="):
            yield from secrets_of(each)
        noted = source == SECRET_NOTE


def _other_spellings(given: Assignment, source: str) -> Iterator[Assignment]:
    """A value is also given away by its escaped form, and by single lines of it."""
    if given.value not in source:
        yield Assignment(given.name, source.partition("=")[2].strip().strip("\"'"))
    if "\n" in given.value.strip():
        for part in map(str.strip, given.value.splitlines()):
            if len(part) >= 20 and not part.startswith("-----"):
                yield Assignment(given.name, part, declared=True)


def _loosely(text: str, signs: str) -> Iterator[Assignment]:
    """Names and values as INI, TOML, YAML, JSON and shells have them, even in comments.

    After a name in capitals any sign will do. Otherwise a colon could be that of a sentence.
    """
    pattern, at, inside, end = re.compile(_ASSIGNMENT), 0, 0, 0
    while found := pattern.search(text, at):
        name, sign, double, single, bare = found.groups()
        # A value may hold the name that matters, as in `//host:80/:_authToken=…`, but not far in.
        inside, end = (inside + 1 if found.start() < end else 0), found.end(found.lastindex or 0)
        at = found.end() if inside < 8 else end
        if (sign or ":")[-1] in signs or name.isupper():
            value = double or single or (bare or "").rstrip(";,")
            start = found.end() + (bare is None)
            yield Assignment(name.lstrip("_-"), value, text[found.start() : start] + value)
