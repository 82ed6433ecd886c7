"""Templates and expressions. They are pure, and what they insert is never expanded again.

Most templates only insert dotted names. Those are handled here, so that the usual start and
the usual replay do not pay for Jinja.
"""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import pairwise

from playbill_actors.programs.language.values import (
    Compiled,
    Context,
    Raw,
    Reference,
    Sparse,
    TemplateError,
    as_data,
    as_text,
    as_words,
    check_size,
)
from playbill_events.base import Json
from playbill_projections.text import suggestion

_DOTTED = r"(?!(?:true|false|none|True|False|None)\b)[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)*"
_INSERTION = re.compile(rf"\{{\{{\s*({_DOTTED})\s*(\|\s*raw\s*)?\}}\}}")
_SOLE = re.compile(r"\s*\{\{(?![#+-])((?:(?!\{\{|\}\}).)*)\}\}\s*", re.DOTALL)


def is_template(text: Json) -> bool:
    return isinstance(text, str) and ("{{" in text or "{%" in text)


def _follow(reference: Reference, context: Context) -> Json:
    value: Json = context
    for name, key in pairwise(("the template", *reference)):
        if isinstance(value, Mapping) and key in value:
            value = value[key]
        elif isinstance(value, Sparse):
            value = Sparse()
        else:
            known = list(value) if isinstance(value, Mapping) else []
            raise TemplateError(f'{name} has no "{key}". {suggestion(key, known)}'.rstrip(". "))
    return value


@lru_cache(maxsize=4096)
def _template(source: str, shell: bool) -> Compiled:
    parts = _INSERTION.split(source)
    literals = parts[::3]
    if any(is_template(literal) for literal in literals):
        from playbill_actors.programs.language.jinja import compile_template

        return compile_template(source, shell)
    references = [tuple(name.split(".")) for name in parts[1::3]]
    filters = parts[2::3]

    def run(context: Context) -> str:
        pieces = [literals[0]]
        for reference, raw, literal in zip(references, filters, literals[1:], strict=True):
            value = _follow(reference, context)
            value = Raw(as_text(value)) if raw else value
            pieces += as_words(value) if shell else as_text(value), literal
        return "".join(pieces)

    return Compiled(run, frozenset(references))


@lru_cache(maxsize=4096)
def _expression(source: str) -> Compiled:
    source = (sole[1] if (sole := _SOLE.fullmatch(source)) else source).strip()
    if re.fullmatch(_DOTTED, source):
        reference = tuple(source.split("."))
        return Compiled(lambda context: _follow(reference, context), frozenset([reference]))
    from playbill_actors.programs.language.jinja import compile_expression

    return compile_expression(source)


def render(source: str, context: Context, *, shell: bool = False) -> str:
    if not is_template(source):
        return source
    text: str = _template(source, shell).run(context)
    check_size(len(text))
    return text


def evaluate(source: str, context: Context) -> Json:
    """An expression's value, as plain data. It may be written with or without braces."""
    value = _expression(source).run(context)
    return None if type(value) is Sparse and not value else as_data(value)


def fill(value: Json, context: Context) -> Json:
    """Data with its templates filled in. A text that is one `{{ … }}` keeps its value's type."""
    if isinstance(value, dict):
        return {key: fill(item, context) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [fill(item, context) for item in value]
    if not is_template(value):
        return value
    return evaluate(value, context) if _SOLE.fullmatch(value) else render(value, context)


def fill_texts(sources: Json, context: Context) -> tuple[str, ...]:
    """A list of texts. An entry that gives a list adds its items; an empty one adds nothing."""
    filled = fill([sources] if isinstance(sources, str) else sources, context)
    values = (item for value in filled for item in (value if isinstance(value, list) else [value]))
    return tuple(text for value in values if (text := as_text(value)).strip())


def references_in(value: Json) -> Iterator[Reference]:
    """What the templates in this data read. Raises if one does not compile."""
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from references_in(item)
    elif is_template(value):
        yield from _template(value, False).references


def references_of(expression: str) -> frozenset[Reference]:
    return _expression(expression).references if expression else frozenset()
