"""What the two reports for people, Markdown and HTML, say about a run as a whole."""

from attrs import Factory

from playbill_events.agent import AgentFinished, ModelReplied
from playbill_events.base import Record
from playbill_events.classes import define
from playbill_events.errors import StoreError
from playbill_events.messages import Usage
from playbill_events.repairs import Repair, RequestRepaired
from playbill_events.run import RunForked, RunStarted
from playbill_events.tools import ToolStarted
from playbill_events.tries import TryKept
from playbill_projections.changes import Changes
from playbill_projections.checks import check_lines
from playbill_projections.exports.model_shares import ModelShares
from playbill_projections.exports.subject import Subject, duration
from playbill_projections.landing import landing_data, landing_words
from playbill_projections.patches import FileStat, Patch
from playbill_projections.repairs import name_repairs
from playbill_projections.run_state import RunState
from playbill_projections.steps import StepTree, parent_path
from playbill_projections.text import count, moment, money
from playbill_projections.usage import UsageState


@define
class Overview:
    """The folds behind the summary at the head of a report."""

    subject: Subject
    run: RunState = Factory(RunState)
    steps: StepTree = Factory(StepTree)
    usage: UsageState = Factory(UsageState)
    changes: Changes = Factory(Changes)
    shares: ModelShares = Factory(ModelShares)
    user: str = ""
    forked_at: int = 0
    tool_calls: int = 0
    last_words: str = ""
    repairs: dict[Repair, None] = Factory(dict)

    def evolve(self, record: Record) -> None:
        self.run.evolve(record)
        self.steps.evolve(record)
        self.usage.evolve(record)
        self.changes.evolve(record)
        self.shares.evolve(record)
        event = record.event
        if isinstance(event, ToolStarted):
            self.tool_calls += 1
        elif isinstance(event, ModelReplied):
            self.run.call_ids.clear()  # Only a writer needs them, and they grow with the run.
        elif isinstance(event, AgentFinished) and record.actor not in self.usage.subagents:
            self.last_words = event.text or self.last_words
        elif isinstance(event, TryKept) and self.run.account.reports:
            self.last_words = self.run.account.reports[-1]
        elif isinstance(event, RequestRepaired) and event.kept:
            self.repairs.update(dict.fromkeys(event.repairs))
        elif isinstance(event, RunStarted):
            self.user = event.user
        elif isinstance(event, RunForked):
            self.forked_at, self.tool_calls = event.parent_seq, 0

    @property
    def status(self) -> str:
        return self.subject.unfinished if self.run.status == "running" else self.run.status

    @property
    def program(self) -> str:
        return self.run.program or "agent"

    @property
    def problem(self) -> str:
        """Why the run failed, stopped or waits."""
        if failure := self.run.failure:
            where = f"Step {failure.step}, event" if failure.step else "Event"
            return f"{where} {failure.seq}: {failure.message}"
        return self.run.reason

    @property
    def result(self) -> str:
        return (self.run.result and self.run.result.outro) or self.last_words

    def facts(self) -> list[tuple[str, str]]:
        """Labels and values. A value may be the run's own text."""
        run, used = self.run, self.run.usage
        found = [
            ("Started", moment(run.created) + (f" by {self.user}" if self.user else "")),
            ("Running time", duration(run.seconds)),
            ("Model", ", ".join(run.usage_by_model) or run.settings.binding.model or ""),
            *self.shares.facts(),
            ("Effort", run.settings.effort),
            ("Policy", ", ".join(dict.fromkeys(each.file for each in run.settings.policies))),
            ("Work", f"{count(run.calls, 'model call')}, {count(self.tool_calls, 'tool call')}"),
            ("Tokens", f"{used.input_tokens:,} in, {used.output_tokens:,} out"),
            ("Cost", self.cost),
            ("Requests repaired with", name_repairs(self.repairs)),
            ("Setup", run.settings.setup if run.setup.has_moved_in else ""),
            *(("Check", line) for line in check_lines(run.checks.all(), 20)),
            ("Landing", landing_words(data) if (data := landing_data(run.landing)) else ""),
            ("Forked from", f"{run.parent} at event {self.forked_at}" if run.parent else ""),
            ("Revision", (self.changes.base and self.changes.base.revision) or ""),
            ("Tags", ", ".join(run.tags)),
        ]
        return [(label, value) for label, value in found if value]

    @property
    def cost(self) -> str:
        usages = self.run.usage_by_model.values()
        if not usages:
            return money(0.0)
        partly = self.run.usage.cost is not None and any(used.cost is None for used in usages)
        return money(self.run.usage.cost) + (", plus models of unknown price" if partly else "")

    def usage_by_step(self) -> dict[str, Usage]:
        """A group or a fan-out includes what its steps spent."""
        found: dict[str, Usage] = {}
        for path, used in self.usage.by_step.items():
            while path:
                found[path] = found.get(path, Usage()) + used
                path = parent_path(path)
        return found

    def patch(self) -> Patch:
        note = "File contents are left out of this export."
        if self.subject.content:
            try:
                return self.changes.patch(self.subject.load_blob)
            except StoreError as error:
                note = str(error)
        files = tuple(FileStat(trail.path, withheld="lost") for trail in self.changes.trails())
        return Patch(b"", "", files, (*[note] * bool(files), *self.changes.caveats()))


def change_size(file: FileStat) -> str:
    if file.withheld:
        return "not shown"
    return "binary" if file.binary else f"+{file.added:,} −{file.removed:,}"
