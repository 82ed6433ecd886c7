"""The `ask` tool."""

import json

from playbill_actors.secrets.known import PLACEHOLDER
from playbill_actors.tools.arguments import Arguments, field, record
from playbill_actors.tools.protocol import Tool, ToolContext, ToolError, ToolOutcome
from playbill_events.base import Json
from playbill_events.messages import ToolCall, ToolSpec
from playbill_events.requests import Question, RequestAnswered
from playbill_events.tools import ToolInspected

MAX_QUESTIONS = 20

UNAVAILABLE = (
    "The ask tool is unavailable: nobody answered. That is not consent. Go on only where a safe "
    "default exists, and say what you assumed; otherwise stop and say what you need."
)

_KINDS = ("text", "single", "multi")
_QUESTION = record(
    {"id": field("string", "A short name for the answer."), "prompt": {"type": "string"}},
    {
        "kind": {"type": "string", "enum": list(_KINDS)},
        "options": field("array", "For single and multi.", items={"type": "string"}),
        "sensitive": field("boolean", "A key or password: you get a placeholder for set_env."),
    },
)


class Ask(Tool):
    repeatable = True
    spec = ToolSpec(
        "ask",
        "Ask the user what you cannot find out or decide yourself. Put all questions in one call.",
        record({"questions": {"type": "array", "items": _QUESTION}}),
    )

    def _questions(self, call: ToolCall) -> tuple[Question, ...]:
        questions = tuple(map(_question, Arguments.of(call, self.spec).items("questions")))
        if not 0 < len(questions) <= MAX_QUESTIONS:
            raise ToolError(f"Ask from 1 to {MAX_QUESTIONS} questions.")
        if len({question.id for question in questions}) < len(questions):
            raise ToolError("Each question needs an id of its own.")
        return questions

    async def inspect(self, call: ToolCall, context: ToolContext) -> ToolInspected:
        self._questions(call)
        return ToolInspected(call.id, "alone")

    async def run(
        self, call: ToolCall, inspected: ToolInspected, context: ToolContext
    ) -> ToolOutcome:
        questions = self._questions(call)
        answer = await context.ask(call, questions)
        if not isinstance(answer, RequestAnswered):
            raise ToolError(UNAVAILABLE)
        text = json.dumps({q.id: answer.values.get(q.id) for q in questions}, ensure_ascii=False)
        if PLACEHOLDER.search(text):
            text += "\nTo store a secret, give its placeholder to set_env as the value."
        return ToolOutcome(text)


def _question(item: Json) -> Question:
    fields = Arguments(item, "a question")
    name, options = fields.text("id"), fields.items("options", required=False)
    kind = fields.choice("kind", ("single", "multi", "text") if options else _KINDS)
    if any(isinstance(option, dict | list) for option in options):
        raise ToolError(f"The options of {name!r} must be strings.")
    if kind != "text" and not options:
        raise ToolError(f"The question {name!r} is a choice, so it needs options.")
    if kind != "text" and fields.flag("sensitive"):
        raise ToolError(f"The question {name!r} is sensitive, so its kind must be text.")
    choices = () if kind == "text" else tuple(dict.fromkeys(map(str, options)))
    return Question(name, fields.text("prompt"), kind, choices, fields.flag("sensitive"))
