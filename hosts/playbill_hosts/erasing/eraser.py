"""Erases a text from runs, and then from all that the store made of them. It blocks.

Every step can be done again, so erasing once more completes an erasure that was killed.
"""

import os
from collections.abc import Callable, Collection
from pathlib import Path

from attrs import Factory, evolve

from playbill_actors.config.home import Home
from playbill_actors.runs.names import user_name
from playbill_actors.runs.pruning import sweep
from playbill_events.classes import define
from playbill_events.errors import PlaybillError, RunHeld, UsageError, cannot
from playbill_events.indexes.forgetting import forget_runs
from playbill_events.signing import signing_key
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo
from playbill_hosts.erasing.cleaning import format_words
from playbill_hosts.erasing.copies import Copies, left_in_home
from playbill_hosts.erasing.family import Family, Found, families
from playbill_hosts.erasing.sought import Sought


@define
class Erased:
    """What erasing did, or on a dry run would do."""

    searched: int = 0
    runs: list[Found] = Factory(list)
    copies: list[str] = Factory(list)
    """In words, what else had the text."""
    refused: list[tuple[RunInfo, PlaybillError]] = Factory(list)
    """Each is the first of a run and its forks, whose events are as they were."""
    left: list[str] = Factory(list)
    """What still has the text, and is not Playbill's to change."""

    @property
    def exit_code(self) -> int:
        live = all(isinstance(error, RunHeld) for _, error in self.refused)
        return 0 if not self.refused else RunHeld.exit_code if live else 1


def erase(
    store: Store,
    home: Home,
    sought: Sought,
    uids: Collection[str] | None,
    *,
    dry_run: bool = False,
    progress: Callable[[int, int], object] = lambda done, total: None,
) -> Erased:
    """From these runs with their parents and forks; with None, from every run and schedule."""
    if any(map(sought.spans, format_words())):
        raise UsageError("That text is a word of the log's own format. Give a longer text.")
    key, by = signing_key(home.data, os.environ), sought.replaced(user_name())
    chosen = [f for f in families(store.runs()) if uids is None or any(i.uid in uids for i in f)]
    runs = [info for family in chosen for info in family]
    copies, erased = Copies(store, home, sought, dry_run), Erased(len(runs))
    outdated, on_disk = set[str](), set[Path]()
    done, total = 0, sum(info.head - info.parent_seq for info in runs)
    for members in chosen:
        family = Family(store, sought, members)
        try:
            found = family.look()
            erased.runs += (found := found if dry_run else family.erase(by, key))
            if found or family.cleaner.amended_before:
                outdated.update(info.uid for info in family.runs)
            erased.copies += copies.in_spares(members[0], family.cleaner.spares)
            erased.copies += (each for info in family.runs for each in copies.in_reports(info))
            on_disk |= family.cleaner.on_disk
        except PlaybillError as error:
            erased.refused.append((members[0], error))
        except OSError as error:
            cause = PlaybillError(cannot(f"change {error.filename}", error))
            erased.refused.append((members[0], cause))
        progress(done := done + sum(info.head - info.parent_seq for info in members), total)
    erased.copies += copies.in_inbox(runs)
    if uids is None:
        erased.copies += copies.in_schedules()
    else:
        erased.left += evolve(copies, dry_run=True).in_schedules()
    erased.left += map(str, [*sorted(on_disk), *left_in_home(home, sought, runs)])
    if not dry_run:
        store.drop_snapshots(outdated)
        forget_runs(store, outdated)
        try:
            sweep(store)
        finally:
            store.compact()
    return erased
