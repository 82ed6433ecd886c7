"""Says, before any other command, that a worker has gone and left runs of the local store."""

from contextlib import suppress

from playbill_actors.config.home import Home
from playbill_events.errors import PlaybillError
from playbill_events.store.opening import open_store
from playbill_hosts.background.registry import Registry
from playbill_hosts.cli.saying import say
from playbill_hosts.fleet.status import survey
from playbill_projections.text import count, some_names


def tell_what_was_left(home: Home) -> None:
    registry = Registry(home.store)
    # The command itself explains a store that cannot be used.
    with suppress(OSError, PlaybillError):
        if registry.live():
            return
        with registry.undisturbed(), open_store(home.store) as store:
            fleet = survey(store)
            left = fleet.total.statuses["queued"]
            if not (left or fleet.schedules or fleet.workers):
                registry.used.unlink()
        if fleet.workers or not (left or fleet.schedules):
            return
        batches = some_names([each.name for each in fleet.batches if each.statuses["queued"]], 3)
        what = [count(left, "run") + f" (of {batches})" * bool(batches)] * bool(left)
        what += [count(len(fleet.schedules), "schedule")] * bool(fleet.schedules)
        way = "resume --status queued --status crashed --detach" if left else "worker"
        said = f"The worker has stopped, and left {' and '.join(what)}. `playbill {way}` goes on."
        say(said)
