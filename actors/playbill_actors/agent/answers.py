"""Finds the JSON answer in a reply, and holds it against a schema."""

import json
import re
from collections.abc import Iterator

from playbill_actors.config.reading import refuse_number
from playbill_actors.config.schemas import violations
from playbill_events.agent import AnswerChecked
from playbill_events.base import Json
from playbill_projections.text import one_line

MAX_CANDIDATES = 200


def check_answer(text: str, schema: Json) -> AnswerChecked:
    """Accept the last JSON value that fits, bare or amid prose and code fences."""
    problem = ""
    for value in reversed(list(_values(text))):
        try:
            errors = violations(schema, value)
        except ValueError as error:
            return AnswerChecked(problem=str(error))
        if not errors:
            return AnswerChecked(value)
        problem = problem or "; ".join(
            f"{error.json_path}: {one_line(error.message, 300)}" for error in errors[:5]
        )
    return AnswerChecked(problem=problem or "the reply holds no JSON value.")


def _values(text: str) -> Iterator[Json]:
    decoder = json.JSONDecoder(parse_constant=refuse_number)
    try:
        yield decoder.decode(re.sub(r"^```\w*\n|\n```$", "", text.strip()))
        return
    except (ValueError, RecursionError):
        pass
    end, opening = 0, re.compile(r"[{\[]")
    for _ in range(MAX_CANDIDATES):
        if not (found := opening.search(text, end)):
            return
        try:
            value, end = decoder.raw_decode(text, found.start())
            yield value
        except (ValueError, RecursionError):
            end = found.end()
