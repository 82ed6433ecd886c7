"""What `pyproject.toml` declares is what the source imports. `make lowest` tests the versions."""

import ast
import re
import sys
import tomllib
from importlib.metadata import files
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
DECLARED = sum(PROJECT["optional-dependencies"].values(), PROJECT["dependencies"])

DATA = {"tzdata"}
"""`zoneinfo` reads it, on a machine that has no time zones of its own."""


def imported():
    """Every module that the source imports, at the top of a file or where it is used."""
    for layer in ("playbill", "actors", "events", "projections", "hosts"):
        for path in (ROOT / layer).rglob("*.py"):
            for node in (
                () if "demo_sample" in path.parts else ast.walk(ast.parse(path.read_bytes()))
            ):
                if isinstance(node, ast.Import):
                    yield from (alias.name for alias in node.names)
                elif isinstance(node, ast.ImportFrom) and not node.level:
                    yield node.module


def modules_of(library):
    paths = (path.with_suffix("").parts for path in files(library) if path.suffix == ".py")
    return {".".join(parts).removesuffix(".__init__") for parts in paths}


def test_each_dependency_has_a_minimum():
    assert [each for each in DECLARED if ">=" not in each] == []


@pytest.mark.slow
def test_each_imported_library_is_declared_and_each_declared_one_is_imported():
    ours = re.compile(rf"(playbill\w*|{'|'.join(sys.stdlib_module_names)})\b")
    needed = {module for module in imported() if not ours.match(module)}
    libraries = {re.match(r"[\w-]+", each)[0] for each in DECLARED}
    offered = {library: modules_of(library) & needed for library in libraries}
    assert needed.difference(*offered.values()) == set()
    assert {library for library, modules in offered.items() if not modules} == DATA
