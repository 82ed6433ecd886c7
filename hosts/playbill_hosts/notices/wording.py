"""What each notice says. It is all from the log, which holds no secret.

Other people's words stay on one line each, so that none can pass for a command of ours.
"""

from collections import Counter
from collections.abc import Sequence
from urllib.parse import quote

from playbill_actors.agent.patience import patience_of
from playbill_events.agent import ModelFailed
from playbill_events.base import Json
from playbill_events.classes import frozen
from playbill_events.errors import Damaged, addressed_to
from playbill_events.requests import Question, RequestOpened
from playbill_hosts.notices.courier import Message
from playbill_projections.answering import how_to_answer, how_to_raise
from playbill_projections.batch_totals import files_changed, spent
from playbill_projections.run_state import RunState
from playbill_projections.text import (
    count,
    duration,
    one_line,
    printable,
    some_names,
    tallied,
)

WIDTH = 500
LISTED = 3
"""More notices than this of one run, due at once, go as one."""

_WANTS = {
    "question": "has a question",
    "permission": "asks for permission",
    "gate": "waits for approval",
    "budget": "has spent its budget",
    "interrupted": "has an interrupted step",
    "stuck": "is stuck",
}


@frozen
class Wording:
    """`command` is the name that the person types, and `address` is where `serve` listens."""

    command: str = "playbill"
    address: str = ""

    def request(self, run: RunState, request: RequestOpened) -> Message:
        pending = [held.request for held in run.pending.values()]
        stopped = run.status != "running"
        if request.kind == "budget":
            ways = [f"resume {run.id} {how_to_raise(request.option, request.policy)}"]
        elif answer := how_to_answer(run.id, request, pending):
            yes_or_no = request.kind in ("permission", "gate")
            ways = [answer + "  # or false" * yes_or_no]
            ways += [f"resume {run.id}"] * (stopped and not run.queued)
        else:
            ways = [f"resume {run.id}  # asks for the secret"] * stopped
        asked = [*map(_asked, request.questions)]
        asked += ["The answer is a secret, so give it where the run is shown."] * (not ways)
        title = f"Run {run.id} {_WANTS[request.kind]}"
        return self._of(run, title, asked, ways, "warning", request.id)

    def failure(self, run: RunState) -> Message:
        assert run.failure
        where = f"In step {run.failure.step}: " if run.failure.step else ""
        title = f"Run {run.id} {'has failed' if run.status == 'failed' else 'was aborted'}"
        ways = [f"show {run.id}", f"resume {run.id}"]
        return self._of(run, title, [where + run.failure.message], ways, "failure")

    def damage(self, run_id: str, damage: Damaged) -> Message:
        ways = [f"verify {run_id}"]
        return self._made(f"Run {run_id} has failed", [str(damage)], ways, "failure", "#/")

    def held_up(self, run: RunState) -> Message:
        batch = run.queued.batch if run.queued else ""
        said = [run.reason, *[f"Other runs of {batch} may wait for the same."] * bool(batch)]
        way = f"resume --batch {batch}" if batch else f"resume {run.id}"
        return self._of(run, f"Run {run.id} cannot go on", said, [way], "warning")

    def outage(self, run: RunState, model: str, fault: ModelFailed) -> Message:
        if run.failure:
            fate = f"Run {run.id} has failed, and other runs may."
        else:
            fate = f"Run {run.id} waits, and fails after {duration(patience_of(run))} of this."
        said = [fault.message, f"{fate} No other run will report it. To go on with what fails:"]
        title = f"The key for {model} is refused" if fault.kind == "auth" else f"{model} is failing"
        way = "resume --status failed" if run.queued else f"resume {run.id}"
        return self._of(run, title, said, [way], "failure" if run.failure else "warning")

    def cap(self, run: RunState, request: RequestOpened) -> Message:
        assert run.queued
        name = run.queued.batch
        said = [request.questions[0].prompt, "Its unfinished runs wait until you raise the cap:"]
        ways = [f"resume --batch {name} {request.option} LARGER"]
        return self._made(f"Batch {name} has reached its cap", said, ways, "warning", "#/")

    def batch(self, runs: Sequence[Json]) -> Message:
        name, statuses = runs[0]["batch"], Counter(run["status"] for run in runs)
        outcomes = f"{count(len(runs), 'run')}: {tallied(statuses)}"
        said = [f"{outcomes}. {files_changed(runs)}, {spent(runs)}."]
        for status in ("waiting", "failed", "aborted"):
            if names := [run["id"] for run in runs if run["status"] == status]:
                said.append(f"{status.capitalize()}: {some_names(names)}.")
        ways = [f"fleet {name}", *[f"land --batch {name}"] * bool(statuses["success"])]
        ending = "has done all that it can without you" if statuses["waiting"] else "has ended"
        kind = "success" if statuses["success"] == len(runs) else "warning"
        return self._made(f"Batch {name} {ending}", said, ways, kind, f"#/batches/{quote(name)}")

    def _of(
        self,
        run: RunState,
        title: str,
        said: Sequence[str],
        ways: Sequence[str],
        kind: str,
        request: str = "",
    ) -> Message:
        page = f"#/runs/{quote(run.id)}" + f"/requests/{quote(request)}" * bool(request)
        about = f"{'Program' if run.title == run.program else 'Task'}: {run.title}"
        return self._made(title, [about, *said], ways, kind, page)

    def _made(
        self, title: str, said: Sequence[str], ways: Sequence[str], kind: str, page: str
    ) -> Message:
        lines = [one_line(addressed_to(self.command, line), WIDTH) for line in said]
        lines += ["", *(printable(f"{self.command} {way}").replace("\n", " ") for way in ways)]
        lines += [f"{self.address.rstrip('/')}/{page}"] * bool(self.address)
        return Message(one_line(title, 200), "\n".join(lines).strip(), kind)


def _asked(question: Question) -> str:
    return question.prompt + (f" ({', '.join(question.options)})" if question.options else "")


def as_one(messages: Sequence[Message]) -> Message:
    """For the gates of a large fan-out, say."""
    first, more = messages[0], len(messages) - LISTED
    bodies = [*(each.body for each in messages[:LISTED]), f"And {more:,} more."]
    return Message(
        f"{first.title}, and {len(messages) - 1:,} more", "\n\n".join(bodies), first.kind
    )
