"""`playbill replay` with `--allow` or `--deny`."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from attrs import asdict

from playbill_actors.config.rule_check import check_rule
from playbill_actors.runs.rejudging import Difference, Rejudged
from playbill_events.base import Record
from playbill_events.run import RunResumed, RunStarted
from playbill_events.settings import Rules
from playbill_hosts.cli.evidence import look_at, names_bundle, open_history
from playbill_hosts.cli.saying import say_next
from playbill_hosts.terminal.hints import Hint
from playbill_projections.text import count, one_line


def try_rules(runs: Sequence[str], rules: Rules, folder: Path | None, as_json: bool) -> int:
    result, python_tools = Rejudged(rules), set[str]()
    bundles: dict[str, str] = {}
    for run in runs:
        with open_history(run, folder, to_read=True) as history:
            result.add(_noting_tools(history.records(), python_tools))
        bundles |= {history.id: run} if names_bundle(run) else {}
    for rule in (*rules.allow, *rules.deny):
        check_rule(rule, allowing=rule in rules.allow, logged=python_tools)
    found, notes = result.differences, []
    if result.unjudged:
        calls = count(result.unjudged, "call")
        notes.append(f"Not judged: {calls} that a vendor's CLI made without asking.")
    if as_json:
        told = {"calls": result.calls, "differences": list(map(asdict, found)), "notes": notes}
        print(json.dumps({"identical": not found, **told}))
    else:
        calls = count(result.calls, "call")
        total = f"{len(found):,} of {calls}" if found else f"None of {calls}"
        print("\n".join([*_lines(found), f"{total} would have been decided differently.", *notes]))
    if found:
        say_next(look_at(bundles.get(found[0].run, found[0].run), found[0].seq))
    else:
        say_next(Hint("", "To keep a rule, add it to `allow` or `deny` in settings.toml."))
    return 1 if found else 0


def _noting_tools(records: Iterable[Record], names: set[str]) -> Iterator[Record]:
    for record in records:
        if isinstance(record.event, RunStarted | RunResumed):
            names.update(record.event.settings.python_tools)
        yield record


def _lines(differences: list[Difference]) -> Iterator[str]:
    for each in differences:
        was = f"{each.was} by {each.by}" if each.by else each.was
        if each.was == "asked":
            answer = f"{'allowed' if each.granted else 'denied'} by {each.by}"
            was = f"asked about, and {'nobody answered' if each.by in ('', 'nobody') else answer}"
        now = "asked about" if each.now == "asked" else each.now
        yield f"{each.run}:{each.seq}  {one_line(each.call, 500)}"
        yield f"  {one_line(f'Was {was}. Would be {now}: {each.reason}.', 500)}"
