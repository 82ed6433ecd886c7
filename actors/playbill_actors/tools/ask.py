"""The `ask` tool."""

import json

from playbill_actors.config.built_in_tools import AskArguments, QuestionArguments
from playbill_actors.secrets.known import PLACEHOLDER
from playbill_actors.tools.protocol import BuiltInTool, ToolContext, ToolError, ToolOutcome
from playbill_events.messages import ToolCall
from playbill_events.requests import Question, RequestAnswered
from playbill_events.tools import ToolInspected

UNAVAILABLE = (
    "The ask tool is unavailable: nobody answered. That is not consent. Go on only where a safe "
    "default exists, and say what you assumed; otherwise stop and say what you need."
)


class Ask(BuiltInTool[AskArguments]):
    """`ask`: puts the model's questions to a person."""

    repeatable = True

    async def run(
        self, call: ToolCall, inspected: ToolInspected, context: ToolContext
    ) -> ToolOutcome:
        questions = tuple(map(_question, self.read(call).questions))
        answer = await context.ask(call, questions)
        if not isinstance(answer, RequestAnswered):
            raise ToolError(UNAVAILABLE)
        text = json.dumps({q.id: answer.values.get(q.id) for q in questions}, ensure_ascii=False)
        if PLACEHOLDER.search(text):
            text += "\nTo store a secret, give its placeholder to set_env as the value."
        return ToolOutcome(text)


def _question(given: QuestionArguments) -> Question:
    choices = () if given.kind == "text" else tuple(dict.fromkeys(given.options))
    return Question(given.id, given.prompt, given.kind, choices, given.sensitive)
