"""The caller's `interaction` and `workflow`, as the broker's answerer."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Protocol

from playbill_actors.protocol.frames import Reply
from playbill_events.base import Json
from playbill_events.classes import frozen
from playbill_events.requests import Question, RequestOpened
from playbill_hosts.api.callers import Caller


class Interaction(Protocol):
    """The caller's way to answer a run's questions and permission requests."""

    def ask(self, question: Question) -> Json:
        """Plain or async. Give text, an option, a list of options, or None for no answer.

        A permission comes as a question of kind `confirm`, which only True grants.
        """


@frozen
class StepRequest:
    """A gate."""

    id: str
    step_id: str
    prompt: str
    required: bool
    changes: str


class Workflow(Protocol):
    """The caller's way to pass or refuse a program's gates."""

    def confirm_step(self, request: StepRequest) -> bool | Awaitable[bool | None] | None:
        """Plain or async. Give True or False, or None for no answer."""


@frozen
class CallerAnswers:
    """Given a request, returns how to ask the caller, or None if the caller cannot answer it."""

    caller: Caller
    interaction: Interaction | None
    workflow: Workflow | None

    def __call__(self, request: RequestOpened) -> Callable[[], Awaitable[Reply | None]] | None:
        if request.kind == "gate":
            return partial(self._confirm, self.workflow, request) if self.workflow else None
        return partial(self._ask, self.interaction, request) if self.interaction else None

    async def _confirm(self, workflow: Workflow, request: RequestOpened) -> Reply | None:
        prompt = request.questions[0].prompt
        gate = StepRequest(request.id, request.step, prompt, request.parks, request.detail)
        answer = await self.caller.ask(workflow.confirm_step, gate)
        return None if answer is None else Reply(request.id, answer)

    async def _ask(self, interaction: Interaction, request: RequestOpened) -> Reply | None:
        values = {}
        for question in request.questions:
            value = await self.caller.ask(interaction.ask, question)
            if value is None and question.default is None:
                return None
            values[question.id] = question.default if value is None else value
        return Reply(request.id, values)
