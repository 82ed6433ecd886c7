"""Playbill runs coding agents as programs and keeps every run as an append-only log.

The names in `__init__.pyi`, `playbill.testing` and `playbill.frontend` are the whole public
surface. Each is imported on first use, so that the command line starts quickly.
"""

from functools import cache
from importlib import import_module


@cache
def _homes() -> dict[str, str]:
    """The module of each public name, as the stub tells it to type checkers."""
    import ast
    import pkgutil

    stub = ast.parse(pkgutil.get_data(__name__, "__init__.pyi"))
    imports = (each for each in stub.body if isinstance(each, ast.ImportFrom))
    return {alias.name: each.module for each in imports for alias in each.names}


def __getattr__(name: str) -> object:
    if name == "__all__":
        return __dir__()
    if name not in _homes():
        raise AttributeError(f"module 'playbill' has no attribute {name!r}")
    return getattr(import_module(_homes()[name]), name)


def __dir__() -> list[str]:
    return sorted(_homes())
