"""`ask`: questions for a person."""

from playbill_actors.programs.language import keys
from playbill_actors.programs.language.keys import FilePlace, Key
from playbill_actors.programs.language.model import Step
from playbill_actors.programs.language.templates import is_template, references_in
from playbill_actors.programs.language.values import as_text
from playbill_actors.runner.kinds.protocol import StepKind
from playbill_actors.runner.node import StepOutcome
from playbill_actors.runner.scope import Scope, StepError
from playbill_actors.runtime.actor import Decided, Intent
from playbill_events.base import Json
from playbill_events.requests import Question, RequestOpened

QUESTION: keys.Keys = {
    "id": Key(
        keys.either(keys.ID.words, keys.ID.schema, keys.TEMPLATE), "Its name in `answers`.", True
    ),
    "prompt": Key(keys.FILLED, "The question.", True),
    "kind": Key(
        keys.one_of("text", "single", "multi", "confirm"), "Default: single if it has options."
    ),
    "options": Key(keys.TEXTS, "The choices."),
    "sensitive": Key(keys.FLAG, "The answer reaches neither the model nor the log."),
    "default": Key(keys.ANY, "The answer when nobody is there."),
}


def _decide(scope: Scope) -> Intent | StepOutcome:
    node = scope.node
    if node.ending:
        return StepOutcome()
    questions = tuple(_question(scope, table) for table in node.step.body)
    parks = any(question.default is None for question in questions)
    request_id = scope.state.run.next_request_id
    return Decided(node.path, RequestOpened(request_id, "question", questions, parks, node.step.id))


def _question(scope: Scope, table: Json) -> Question:
    kind, default = table["kind"], scope.data("ask", table.get("default"))
    options = tuple(dict.fromkeys(scope.texts("ask", table.get("options"))))
    if kind in ("single", "multi") and not options:
        raise StepError(f"The question {table['id']} has no options to choose from.")
    if default is not None and kind == "multi":
        default = [as_text(each) for each in (default if isinstance(default, list) else [default])]
    elif default is not None and kind != "confirm":
        default = as_text(default)
    name, prompt = scope.text("ask", table["id"]), scope.text("ask", table["prompt"])
    return Question(name, prompt, kind, options, table.get("sensitive", False), default)


def _read(step: Step, file: FilePlace) -> None:
    seen: set[str] = set()
    for number, table in enumerate(step.body, 1):
        place = file / f'"ask", question {table.get("id", number)}'
        place.table(table, QUESTION)
        if table["id"] in seen:
            raise place.error('duplicate "id". Give each question its own.')
        seen.add(table["id"])
        kind = table.setdefault("kind", "single" if "options" in table else "text")
        if (kind in ("single", "multi")) != bool(table.get("options")):
            raise place.error('"options" go with the kinds single and multi, which need them.')
        if table.get("sensitive") and (kind != "text" or "default" in table):
            raise place.error('a "sensitive" question is of the kind text, and has no default.')


def _check_defaults(step: Step, place: FilePlace) -> None:
    for question in step.body:
        default, options = question.get("default"), question.get("options", [])
        if default is None or any(references_in([default, options])):
            continue
        chosen = default if question["kind"] == "multi" and isinstance(default, list) else [default]
        if options and any(each not in options for each in chosen):
            raise place.error(f'the "default" of question {question["id"]} is not in its options.')
        if question["kind"] == "confirm" and not isinstance(default, bool):
            raise place.error(f'the "default" of question {question["id"]} must be true or false.')


def _misread(step: Step, fields: list[str]) -> str:
    ids = [each["id"] for each in step.body]
    if fields[0] != "answers" or not fields[1:] or any(map(is_template, ids)):
        return ""
    return keys.unknown(fields[1], ids, "there is no question")


ASK = StepKind(
    "ask",
    {"ask": Key(keys.TABLES, "Questions for a person.", True, each=QUESTION)},
    templates=("ask",),
    fields=("answers",),
    result=lambda answered: {"answers": answered.values},
    trusted=True,
    read=_read,
    check=_check_defaults,
    misread=_misread,
    decide=_decide,
)
