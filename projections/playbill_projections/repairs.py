"""The words in which every view tells of a request that Playbill has repaired or trimmed."""

from collections.abc import Iterable

from playbill_events.agent import ContextTrimmed
from playbill_events.repairs import Repair, RepairKind, RequestRepaired
from playbill_projections.text import count, some_names

_WORDS: dict[RepairKind, str] = {
    "again": "no change",
    "nudge": "a reminder that an answer or a call is due",
    "add-reasoning": "a reasoning field on each earlier reply",
    "drop-reasoning": "the earlier reasoning left out",
    "roles": "the roles in strict order and short call ids",
    "schemas": "simpler tool schemas",
    "old-images": "notes in place of the earlier images",
    "new-images": "notes in place of the latest images",
    "images": "notes in place of the images",
    "summary": "a summary in place of the conversation",
}


def describe_trim(event: ContextTrimmed) -> str:
    results = count(len(event.calls), "old tool result")
    return f"Replaced {results} with stubs, which frees about {event.tokens:,} tokens."


def describe_repair(event: RequestRepaired) -> str:
    if event.repairs[-1].kind == "new-summary":
        return "The summary was empty, refused or cut short. Asking for another."
    changes = name_repairs(event.repairs)
    if event.kept:
        return f"The repair worked. Going on with {changes}."
    return f"The next attempt goes with {changes}."


def name_repairs(repairs: Iterable[Repair]) -> str:
    return ", and ".join(map(_words, repairs))


def _words(repair: Repair) -> str:
    if repair.kind == "tools":
        return f"{count(len(repair.tools), 'tool')} left out ({some_names(repair.tools)})"
    return _WORDS[repair.kind]
