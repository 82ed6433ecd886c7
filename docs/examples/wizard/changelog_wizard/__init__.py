"""Drafts a release's changelog entry from the git history."""

from pathlib import Path

import playbill


def main() -> None:
    playbill.main(name="changelog-wizard", program=Path(__file__).with_name("changelog.toml"))
