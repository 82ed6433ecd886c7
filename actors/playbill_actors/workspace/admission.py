"""Decides what the log may hold of a file, and keeps a private copy of the rest."""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from attrs import evolve

from playbill_actors.runtime.journal import Journal
from playbill_actors.secrets.env_files import learn_env_files
from playbill_actors.secrets.known import Secrets
from playbill_actors.secrets.names import is_secret_file
from playbill_actors.workspace.disk import read_inside, stamp_inside
from playbill_actors.workspace.spares import Spares, new_token
from playbill_actors.workspace.stamps import Stamp, stamp_digest
from playbill_actors.workspace.survey import Difference
from playbill_events.errors import PlaybillError
from playbill_events.files import FileChange, FileVersion, logged_name

_PRIVATE_KEY = re.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:\\n|\s)+[\w+/=:, -]{20}")
_CREDENTIALS = ("/.netrc", "/.git-credentials", "/.pgpass", "/.pypirc", "/.aws/credentials")


def holds_secret(path: str, content: bytes, secrets: Secrets) -> bool:
    if f"/{path}".endswith(_CREDENTIALS):
        return True
    return bool(secrets.found_in(content) or _PRIVATE_KEY.search(content))


def learn_secret_files(secrets: Secrets, root: Path, paths: Iterable[str]) -> None:
    """Know the values in those that are files for secrets, before any content is judged."""
    for folder in {os.path.dirname(path) for path in paths if is_secret_file(path)}:
        learn_env_files(secrets, root / folder)


class Admission:
    """Turns the differences that a survey finds into changes fit for the log."""

    def __init__(self, root: Path, journal: Journal, secrets: Secrets, spares: Spares) -> None:
        self._root, self._journal, self._secrets, self._spares = root, journal, secrets, spares
        self._inherited_secrets: set[str] = set()

    def take_over(self, logged: Mapping[str, FileVersion | None]) -> None:
        """On a resume: copy again the withheld files that the last stop dropped. It blocks."""
        for path, version in logged.items():
            if version and version.withheld == "secret":
                # The process that withheld it may have known secrets that this one does not.
                self._inherited_secrets.add(path)
            if version and version.spare and not self._spares.has(version.spare):
                with suppress(PlaybillError):
                    self._spare_again(path, version)

    def _spare_again(self, path: str, version: FileVersion) -> None:
        stamp = stamp_inside(self._root, path)
        if stamp is None or stamp_digest(stamp) != version.digest:
            return
        if version.withheld != "secret":
            self._spares.keep_file(version.spare, self._root / path, stamp)
        elif file := read_inside(self._root, path):
            self._spares.keep_secret(version.spare, file.content, stamp[1])

    def spare_large(self, found: list[Difference]) -> None:
        """Copy the files that are withheld for their size, the smallest first. It blocks."""
        large = [(d.stamp, d.after, d) for d in found if d.stamp and d.after and d.after.withheld]
        for stamp, after, each in sorted(large, key=lambda item: item[0][2]):
            if self._spares.keep_file(
                token := new_token(), self._root / (each.at or each.path), stamp
            ):
                each.after = evolve(after, spare=token)

    def admit(self, found: list[Difference]) -> tuple[tuple[FileChange, ...], list[str]]:
        """The changes, whose content is offered to the journal; and the paths with a secret."""
        learn_secret_files(self._secrets, self._root, (each.at or each.path for each in found))
        changes, unnamed = [], []
        doubted = self._secrets.found_in("\n".join(each.path for each in found))
        for each in found:
            if doubted and self._secrets.found_in(each.path):
                unnamed.append(each.path)
                continue
            before = self._version(each.path, each.before, each.old, None)
            after = self._version(each.path, each.after, each.new, each.stamp)
            changes.append(FileChange(logged_name(each.path), before, after))
        return tuple(changes), unnamed

    def _version(
        self, path: str, version: FileVersion | None, content: bytes | None, stamp: Stamp | None
    ) -> FileVersion | None:
        if version is None or content is None:
            return version
        if path not in self._inherited_secrets and not holds_secret(path, content, self._secrets):
            blob = self._journal.put_blob(content)
            return FileVersion(version.mode, version.digest, blob, "", version.permissions)
        kept = self._spares.keep_secret(token := new_token(), content, stamp[1] if stamp else None)
        stand_in = stamp_digest(stamp) if stamp else ""
        return evolve(version, digest=stand_in, withheld="secret", spare=token if kept else "")
