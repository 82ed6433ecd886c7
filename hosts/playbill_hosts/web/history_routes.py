"""Search and blame for the page. These routes are its own, and change with it."""

import os
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import trio
from attrs import asdict
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from playbill_actors.config.home import Home
from playbill_actors.runs.local_secrets import local_secrets
from playbill_actors.secrets.names import is_secret_file
from playbill_actors.workspace.admission import holds_secret
from playbill_events.base import Json
from playbill_events.errors import UsageError
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo
from playbill_hosts.history.blame import act_facts, blame, place_of
from playbill_hosts.history.catching_up import Progress
from playbill_hosts.history.search import search
from playbill_hosts.web.hub import HostingHub
from playbill_hosts.web.responses import json_response, number_in
from playbill_hosts.web.view import RunView
from playbill_projections.text import cut, printable

SLICE = 1.5
"""Seconds for which one request indexes. The page then asks again, and so shows the progress."""
MAX_LINES = 20_000


class _Unfinished(Exception):
    """Has the number of events that are still to be indexed."""


def history_routes(hub: HostingHub) -> list[BaseRoute]:
    # One at a time, so that many questions cannot keep a commit from its thread.
    in_thread = partial(trio.to_thread.run_sync, limiter=trio.CapacityLimiter(1))

    async def searched(request: Request) -> Response:
        work = partial(_hits, hub.store, request.query_params.get("text", ""))
        return json_response(await in_thread(_in_a_slice, work))

    async def blamed(request: Request) -> Response:
        name = request.query_params.get("text", "").strip()
        work = partial(_lines, hub.store, hub.served.home, hub.served.workspace, name)
        return json_response(await in_thread(_in_a_slice, work))

    async def entry(request: Request) -> Response:
        asked = await hub.find(request), number_in(request, "seq", None) or 0
        return json_response(await trio.to_thread.run_sync(_entry_at, hub.store, *asked))

    return [
        Route("/page/search", searched),
        Route("/page/blame", blamed),
        Route("/page/runs/{run}/entry", entry),
    ]


def _in_a_slice(work: Callable[[Progress], Json]) -> Json:
    deadline = time.monotonic() + SLICE

    def progress(done: int, total: int) -> None:
        if done < total and time.monotonic() > deadline:
            raise _Unfinished(total - done)

    try:
        return work(progress)
    except _Unfinished as unfinished:
        return {"left": unfinished.args[0]}


def _hits(store: Store, text: str, progress: Progress) -> Json:
    found = search(store, text, runs=50, each=10, progress=progress)
    runs = [
        {"id": run.info.id, "title": run.title, "created": run.info.created, "more": run.more}
        | {"hits": [asdict(hit) for hit in run.hits]}
        for run in found.runs
    ]
    return {"runs": runs, "more": found.more, "notes": found.notes}


def _lines(store: Store, home: Home, workspace: Path, name: str, progress: Progress) -> Json:
    file = Path(os.path.realpath(workspace / name.replace("\0", "")))
    if not file.is_relative_to(workspace.resolve()) or ".git" in file.parts[len(workspace.parts) :]:
        raise UsageError(f"Name a file of the project in {workspace}.")
    blamed = blame(store, file, progress)
    secrets = local_secrets(home, "", workspace)
    content = "\n".join(line.text for line in blamed.lines).encode()
    if is_secret_file(str(file)) or holds_secret(str(file), content, secrets):
        raise UsageError(f"{name} holds a secret, so only `playbill blame` shows it.")
    shown, notes = blamed.lines[:MAX_LINES], list(blamed.notes)
    notes += [f"Only the first {MAX_LINES:,} lines are shown."] * (len(blamed.lines) > MAX_LINES)
    notes += [] if blamed.touched else [f"No run has changed {name}."]
    acts = {
        place_of(line): {"run": act.run, "seq": act.seq, "facts": act_facts(act, line.doubt)}
        for line in shown
        if (act := line.act)
    }
    lines = [(place_of(line), cut(printable(line.text), 2000)) for line in shown]
    return {"lines": lines, "acts": acts, "notes": notes}


def _entry_at(store: Store, info: RunInfo, seq: int) -> Json:
    """The entry of the transcript that shows an event; or else the last one before it."""
    if not 1 <= seq <= info.head:
        raise UsageError(f"Run {info.id} has events 1 to {info.head}, so none at {seq}.")
    [record] = store.records(info, seq - 1, seq)
    entries = RunView(store, info).stretch(None, seq)["entries"]
    call_id = getattr(record.event, "call_id", "")

    def likeness(entry: Json) -> tuple[bool, ...]:
        is_call = bool(call_id) and entry["key"].endswith(f":{call_id}")
        is_reply = record.event.TYPE == "model.replied" and entry["kind"] == "assistant"
        return is_call, entry["seq"] == seq and is_reply, entry["actor"] == record.actor, is_reply

    found = max(reversed(entries), key=likeness, default={"key": "", "seq": 1})
    return {"key": found["key"], "seq": found["seq"]}
