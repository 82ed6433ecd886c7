"""A gateway's own headers. In a value, `${NAME}` stands for that variable."""

import re
from collections.abc import Iterator, Mapping

from playbill_actors.credentials.vendors import Vendor
from playbill_actors.secrets.names import is_secret_name
from playbill_events.errors import UsageError

_VARIABLE = r"(?a)\$\{([A-Za-z_]\w*)\}"
_GENERATED = r"(?=.*\d)(?=.*[A-Za-z])[\w+/=.~-]{20,}"


def is_header_text(text: str) -> bool:
    return text.isascii() and text.isprintable()


def has_stray_variable(text: str) -> bool:
    """Whether it has such as `$TOKEN` or `${TOKEN`, which would be sent as it stands."""
    return bool(re.search(r"\$\{|(^|[ =])\$[A-Z][A-Z0-9_]+($|[ ;])", re.sub(_VARIABLE, "", text)))


def header_variables(vendor: Vendor) -> list[str]:
    return [name for _, value in vendor.headers for name in re.findall(_VARIABLE, value)]


def headers_of(vendor: Vendor, environ: Mapping[str, str]) -> dict[str, str]:
    """Raises UsageError."""
    for header, value in vendor.headers:
        for name in re.findall(_VARIABLE, value):
            given = environ.get(name, "").strip()
            if not given or not is_header_text(given):
                fault = "is not one line of ASCII text" if given else "is not set"
                place = f"The header {header} of [vendors.{vendor.account}]"
                raise UsageError(f"{place} needs {name}, which {fault}.")
    return {
        header.lower(): re.sub(_VARIABLE, lambda found: environ[found[1]].strip(), value).strip()
        for header, value in vendor.headers
    }


def secret_variables(vendor: Vendor, environ: Mapping[str, str]) -> Iterator[str]:
    """Those that the headers name, less such as USER."""
    for header, value in vendor.headers:
        for name in re.findall(_VARIABLE, value):
            if is_secret_name(name) or _is_secret(header, environ.get(name, "").strip()):
                yield name


def written_secrets(vendor: Vendor) -> Iterator[tuple[str, str]]:
    """The secrets that stand in the settings themselves, each with its header."""
    for header, value in vendor.headers:
        text = re.sub(r"(?i)^(bearer|basic|token) +", "", value.strip())
        if not re.search(_VARIABLE, text) and _is_secret(header, text):
            yield header, text


def _is_secret(header: str, text: str) -> bool:
    named = is_secret_name(header) or re.search("(?i)cookie|signature", header)
    return bool(named or re.fullmatch(_GENERATED, text))
