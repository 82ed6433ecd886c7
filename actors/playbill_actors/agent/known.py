"""What an agent has been asked and has set up, folded apart from its conversation."""

from attrs import Factory

from playbill_events.agent import AgentPrompted
from playbill_events.base import Event
from playbill_events.classes import define
from playbill_events.requests import RequestAnswered, RequestOpened
from playbill_events.run import InputReceived
from playbill_events.tools import TaskItem, TasksUpdated, ToolStarted
from playbill_projections.text import one_line, spell_answer


@define
class Known:
    """The facts from which `carried.py` writes what follows a compaction."""

    requests: list[str] = Factory(list)
    """Each prompt and each message of a person, oldest first."""
    answers: list[str] = Factory(list)
    timer: str = ""
    """The prompt of the agent's own timer, if that was its latest input."""
    tasks: tuple[TaskItem, ...] = ()
    skills: dict[str, None] = Factory(dict)
    _asked: dict[str, RequestOpened] = Factory(dict)

    def evolve(self, event: Event) -> None:
        if type(event) not in _FOLDED:
            return
        match event:
            case AgentPrompted(text) if text:
                self._request(text)
            case TasksUpdated(tasks):
                self.tasks = tasks
            case ToolStarted(_, "load_skill", {"name": str(name)}):
                self.skills[name] = None
            case RequestOpened(request_id, "question" | "permission"):
                self._asked[request_id] = event
            case RequestAnswered() if request := self._asked.pop(event.id, None):
                self._answer(request, event)

    def take(self, taken: InputReceived) -> None:
        # Only timers and background work address an agent by its path.
        if not taken.to:
            attached = [*taken.attached, *["an image"] * len(taken.images)]
            self._request(taken.as_typed + f"\n(Attached: {', '.join(attached)}.)" * bool(attached))
        elif not taken.id.startswith("job-"):
            self.timer = taken.text

    def _request(self, text: str) -> None:
        self.timer = ""
        if text not in self.requests[-1:]:
            self.requests.append(text)

    def _answer(self, request: RequestOpened, answer: RequestAnswered) -> None:
        for question in request.questions:
            asked = one_line(question.prompt, 300)
            if request.kind == "question":
                self.answers.append(f"{asked}\n{spell_answer(answer.values.get(question.id))}")
            elif not answer.approved:
                self.answers.append(f"{asked}\nNo. {answer.reason}".strip())


_FOLDED = {AgentPrompted, TasksUpdated, ToolStarted, RequestOpened, RequestAnswered}
