"""Reads the `[vendors.NAME]` tables of the person's settings. No error shows a value."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal

from attrs import Factory, evolve

from playbill_actors.clouds.headers import has_stray_variable, is_header_text
from playbill_actors.config.typed import Misfit, Reader
from playbill_actors.credentials.addresses import check_url
from playbill_actors.credentials.vendors import DialectName, Vendor, is_added
from playbill_events.base import Json
from playbill_events.classes import frozen
from playbill_events.errors import UsageError
from playbill_projections.text import suggestion

_DIALECTS: dict[str, DialectName] = {
    "anthropic": "messages",
    "openai": "chat",
    "openai-responses": "responses",
}
_FRAMING = ("host", "content-length", "content-type", "transfer-encoding", "connection")


def _variable(name: str) -> str:
    # Some keys are only letters, digits and _, and an error that named the variable would show one.
    is_key = len(name) >= 24 and name != name.upper() and re.search(r"\d", name)
    if is_key or not re.fullmatch(r"[A-Za-z_]\w{0,99}", name, re.ASCII):
        raise ValueError('must be the name of a variable, such as "WORK_API_KEY", and not a key.')
    return name


def _headers(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
            raise ValueError('must have names such as "X-Team", with no space or colon.')
        if name.lower() in _FRAMING:
            raise ValueError(f"cannot set {name}, which is part of each request. Leave it out.")
        if not is_header_text(value):
            raise ValueError(f"must give {name} one line of ASCII text.")
        if has_stray_variable(value):
            raise ValueError(f"must write a variable in {name} as ${{NAME}}, with no default.")
    return headers


@frozen
class _Table:
    protocol: Literal["anthropic", "openai", "openai-responses"] | None = None
    base_url: str = ""
    key: Annotated[str, _variable] = ""
    headers: Annotated[dict[str, str], _headers] = Factory(dict)


_READER = Reader(suggest=suggestion)


def read_vendor_tables(
    tables: Mapping[str, Json], path: Path, shipped: Mapping[str, Vendor]
) -> dict[str, Vendor]:
    """A table with the name of a shipped vendor changes only what it sets. Raises UsageError."""
    return {name: _vendor(name, table, path, shipped.get(name)) for name, table in tables.items()}


def _vendor(name: str, data: Json, path: Path, row: Vendor | None) -> Vendor:
    if not re.fullmatch(r"[A-Za-z0-9][\w-]{0,39}", name, re.ASCII):
        raise UsageError(
            f'{path}: {name[:40]!a} in "vendors" is no name for a vendor. Use up to 40 letters, '
            "digits, - and _, as in [vendors.work]."
        )
    place = f"{path}, [vendors.{name}]"
    if not is_added(name):
        raise UsageError(f"{place}: {name} is a built-in back end. Choose another name.")
    if not isinstance(data, dict):
        raise UsageError(f'{path}: "vendors.{name}" must be a table, as in [vendors.work].')
    try:
        table = _READER.read(_Table, data, place)
    except Misfit as misfit:
        raise UsageError(str(misfit)) from None
    if row is None:
        if table.protocol is None:
            raise UsageError(f'{place} needs "protocol": one of {", ".join(_DIALECTS)}.')
        if not table.base_url:
            raise UsageError(f'{place} needs "base_url": the address of the gateway.')
        row = Vendor(name, None, "", (), (), table.protocol.removesuffix("-responses"))
    if "${" in table.base_url:
        raise UsageError(f'{place}: "base_url" cannot hold a variable. Write the address out.')
    if table.base_url:
        row = evolve(row, url=check_url(table.base_url, f'{place}: "base_url"'), url_variables=())
    return evolve(
        row,
        dialect=_DIALECTS[table.protocol] if table.protocol else row.dialect,
        key_variables=(table.key,) if table.key else row.key_variables,
        headers=tuple(table.headers.items()),
    )
