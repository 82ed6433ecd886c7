"""Finds the files that a setup command has added to a workspace."""

from collections import Counter
from pathlib import Path

from playbill_actors.config.home import Home
from playbill_actors.workspace.ledger import FileLedger
from playbill_actors.workspace.scanner import holds_packages
from playbill_actors.workspace.stamps import folders_of
from playbill_actors.workspace.survey import Survey

WHOLE_FROM = 100
"""A new folder with so many files stands for them. In a smaller one the run may add its own."""


def newly_installed(root: Path, home: Home, ledger: FileLedger) -> list[str]:
    """The files that neither the log nor git knows, less those that a rule ignores. It blocks."""
    survey = Survey(root, home, ledger.base, recording=True, installed=ledger.installed)
    known = survey.committed.files.keys() | ledger.files.keys()
    old = {folder for path in known for folder in folders_of(path)}
    tops = {
        path: next((folder for folder in folders_of(path) if folder not in old), path)
        for path in survey.scanner.scan().keys() - known
    }
    sizes = Counter(tops.values())
    ignored = survey.scanner.tops - old - ledger.installed
    packages = [folder for folder in ignored if holds_packages(str(root / folder))]
    named = {top if sizes[top] >= WHOLE_FROM else path for path, top in tops.items()}
    return sorted(named.union(packages))
