"""Jinja, made deterministic and bounded: no clock, chance, file or endless loop is in reach."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from contextvars import ContextVar
from functools import cache, partial

import jinja2
from jinja2 import meta, nodes
from jinja2.runtime import Context as JinjaContext
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.visitor import NodeTransformer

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
from playbill_events.behaviour import BEHAVIOUR, Change
from playbill_projections.text import head_and_tail, printable

MAX_WORK = 1_000_000
"""Loop turns, and items of lists that were built, in one rendering."""

_FILTERS = """abs capitalize count d default dictsort e escape first float groupby int items last
length list lower map max min reject rejectattr reverse round select selectattr sort title trim
truncate unique upper urlencode wordcount""".split()  # noqa: SIM905
_METHODS = """capitalize count endswith find get index isdigit items keys lower lstrip partition
removeprefix removesuffix rpartition rsplit rstrip split splitlines startswith strip title upper
values""".split()  # noqa: SIM905
_FORBIDDEN = (nodes.Macro, nodes.CallBlock, nodes.Include, nodes.Import, nodes.FromImport)
_work: ContextVar[int] = ContextVar("work")


def _spend(work: int) -> None:
    _work.set(_work.get() + work)
    if _work.get() > MAX_WORK:
        raise TemplateError(f"it takes more than the limit of {MAX_WORK:,} operations")


def _size(value: Json) -> int:
    """Counts shared parts each time, as printing would."""
    if isinstance(value, dict | list | tuple):
        _spend(len(value))
        return sum(map(_size, value.values() if isinstance(value, dict) else value))
    return len(value) if isinstance(value, str) else 1


@jinja2.pass_context
def _bounded(context: JinjaContext, value: Json) -> Json:
    if isinstance(value, Iterable) and not isinstance(value, str | Mapping | jinja2.Undefined):
        # A generator would print its address.
        value = value if isinstance(value, list | tuple) else list(value)
    if isinstance(value, int) and value.bit_length() > 256:
        raise TemplateError("a number is too large")
    check_size(size := _size(value))
    _spend(1 + size // 4096)
    return value


@jinja2.pass_context
def _counted(context: JinjaContext, items: Iterable[Json]) -> Iterator[Json]:
    for item in items:
        _spend(1)
        yield item


def _join(items: Iterable[Json], separator: str = "", attribute: str | None = None) -> str:
    texts = [as_text(item if attribute is None else item[attribute]) for item in items]
    check_size(len(texts) * len(separator))
    return separator.join(texts)


def _replace(text: Json, old: str, new: str, count: int = -1) -> str:
    check_size(as_text(text).count(old) * len(new))
    return as_text(text).replace(old, new, count)


def _indent(text: Json, width: int = 4, first: bool = False) -> str:
    check_size(width)
    return " " * width * first + _replace(text, "\n", "\n" + " " * width)


def _sum(items: Iterable[Json], attribute: str | None = None) -> Json:
    return sum(item if attribute is None else item[attribute] for item in items)


def _tojson(value: Json, indent: int | None = None) -> str:
    return json.dumps(as_data(value), indent=indent and min(indent, 8), ensure_ascii=False)


@jinja2.pass_context
def _markdown(context: JinjaContext, text: Json) -> str:
    """Text that opens no HTML tag, link, image or table cell. Simple code spans are kept."""
    any_span = Change.MARKDOWN_ESCAPES_BACKTICKS.is_in(context.get("_behaviour", BEHAVIOUR))
    inside = r"[^`\n]" if any_span else r"[^`<\[|\n]"
    found = rf"(?<![`\\])`{inside}+`(?!`)|[\\<\[|]"
    return re.sub(found, _escaped, printable(as_text(text)))


def _escaped(found: re.Match[str]) -> str:
    """A span that is not simple becomes plain text, since in a span the backslashes would show."""
    is_simple = re.fullmatch(r"`[^<\[|]+`", found[0])
    return found[0] if is_simple else re.sub(r"[\\<\[|`]", r"\\\g<0>", found[0])


_OWN_FILTERS: dict[str, Callable[..., Json]] = {
    "raw": lambda value: Raw(as_text(value)),
    "string": as_text,
    "join": _join,
    "replace": _replace,
    "indent": _indent,
    "sum": _sum,
    "tojson": _tojson,
    "fromjson": lambda text: as_data(json.loads(text)),
    "lines": lambda text: [line for line in as_text(text).splitlines() if line.strip()],
    "clip": lambda text, limit=12_000: head_and_tail(as_text(text), limit),
    "literal": lambda text: re.sub(r"[*?{[]", r"[\g<0>]", as_text(text)),
    "markdown": _markdown,
    "_bounded": _bounded,
    "_counted": _counted,
    "_text": as_text,
}


class _Sandbox(ImmutableSandboxedEnvironment):
    """The Jinja environment in which a program's templates run."""

    intercepted_binops = frozenset(["*", "**", "%"])

    def getattr(self, obj: Json, attribute: str) -> Json:
        # Keys come first, or `data.items` would be a method.
        if isinstance(obj, Mapping) and attribute in obj:
            return obj[attribute]
        if isinstance(obj, Sparse | jinja2.ChainableUndefined):
            is_get = attribute == "get" and isinstance(obj, Sparse)
            return obj.get if is_get else jinja2.ChainableUndefined()
        if isinstance(obj, str) and attribute in ("join", "replace"):
            own = _OWN_FILTERS[attribute]
            return lambda *given: own(*given, obj) if attribute == "join" else own(obj, *given)
        return super().getattr(obj, attribute)

    def getitem(self, obj: Json, argument: Json) -> Json:
        if isinstance(argument, str):
            return self.getattr(obj, argument)
        return super().getitem(obj, argument)

    def is_safe_attribute(self, obj: Json, attr: str, value: Json) -> bool:
        allowed = not callable(value) or attr in _METHODS
        return allowed and super().is_safe_attribute(obj, attr, value)

    def wrap_str_format(self, value: Json) -> None:
        """`format` takes widths, and so has no bound."""

    def call_binop(self, context: JinjaContext, operator: str, left: Json, right: Json) -> Json:
        if operator == "%" and isinstance(left, str):
            raise TemplateError('"%" does not format text here. Join text with "~"')
        if operator == "**" and abs(right) > 256:
            raise TemplateError("a number is too large")
        for sized, times in ((left, right), (right, left)):
            if operator == "*" and isinstance(sized, Sized) and isinstance(times, int):
                check_size(len(sized) * times)
        return super().call_binop(context, operator, left, right)


class _Bounds(NodeTransformer):
    """Passes whatever can grow through `_bounded`, and each loop through `_counted`."""

    def generic_visit(self, node: nodes.Node, *args: Json, **kwargs: Json) -> nodes.Node:
        if isinstance(node, (*_FORBIDDEN, nodes.Extends, nodes.Block)) or (
            isinstance(node, nodes.For) and node.recursive
        ):
            raise TemplateError("macros, includes and recursive loops are not available")
        node = super().generic_visit(node)
        if isinstance(node, nodes.For):
            node.iter = _through("_counted", node.iter)
        elif isinstance(node, nodes.AssignBlock | nodes.FilterBlock):
            raise TemplateError("set and filter blocks are not available. Use {% set x = … %}")
        elif isinstance(node, nodes.Concat):
            node.nodes = [_through("_text", part) for part in node.nodes]
        grows = nodes.Filter | nodes.Call | nodes.Concat | nodes.List | nodes.Dict
        if isinstance(node, grows | nodes.Add | nodes.Mul | nodes.Pow) or (
            isinstance(node, nodes.Tuple) and node.ctx == "load"
        ):
            return _through("_bounded", node)
        return node


def _through(name: str, node: nodes.Node) -> nodes.Filter:
    return nodes.Filter(node, name, [], [], None, None, lineno=node.lineno)


@cache
def _environment(shell: bool) -> _Sandbox:
    show = as_words if shell else as_text
    environment = _Sandbox(
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
        # Jinja's own "{#" would swallow the shell's "${#name}".
        comment_start_string="{{#",
        comment_end_string="#}}",
        finalize=jinja2.pass_context(lambda context, value: show(value)),
        optimized=False,
    )
    environment.filters = {name: environment.filters[name] for name in _FILTERS} | _OWN_FILTERS
    environment.globals = {"range": environment.globals["range"]}
    return environment


def _references(node: nodes.Node, keys: Reference = ()) -> Iterator[Reference]:
    if isinstance(node, nodes.Name):
        yield (node.name, *keys)
    elif isinstance(node, nodes.Getattr):
        yield from _references(node.node, (node.attr, *keys))
    elif isinstance(node, nodes.Getitem) and isinstance(node.arg, nodes.Const):
        yield from _references(node.node, (str(node.arg.value), *keys))
    else:
        for child in node.iter_child_nodes():
            called = isinstance(node, nodes.Call) and child is node.node
            read = child.node if called and isinstance(child, nodes.Getattr) else child
            yield from _references(read)


def _compile(source: str, shell: bool) -> tuple[jinja2.Template, frozenset[Reference]]:
    environment = _environment(shell)
    try:
        tree = environment.parse(source)
        for used in tree.find_all(nodes.Filter):
            if used.name not in environment.filters:
                raise TemplateError(f'there is no filter "{used.name}"')
        bounded = _Bounds().visit(environment.parse(source)).set_environment(environment)
        own = {name.name for name in tree.find_all(nodes.Name) if name.ctx != "load"}
        free = meta.find_undeclared_variables(bounded) - own
        references = frozenset(found for found in _references(tree) if found[0] in free)
        return environment.from_string(bounded), references
    except jinja2.TemplateSyntaxError as error:
        line = f" (line {error.lineno})" if "\n" in source.strip() else ""
        raise TemplateError(f"{error.message}".rstrip(".") + line) from None
    except (RecursionError, SyntaxError, MemoryError, ValueError):
        raise TemplateError("it is too large or too deeply nested") from None


def _guarded(run: Callable[[dict[str, Json]], Json], context: Context) -> Json:
    variables = dict(context)
    for name in ("previous", "failure"):
        variables[name] = context.get(name) or jinja2.ChainableUndefined()
    token = _work.set(0)
    try:
        return run(variables)
    except TemplateError:
        raise
    except Exception as error:
        raise TemplateError(str(error).rstrip(".").replace("'dict object'", "the table")) from None
    finally:
        _work.reset(token)


def compile_template(source: str, shell: bool) -> Compiled:
    template, references = _compile(source, shell)

    def run(variables: dict[str, Json]) -> str:
        pieces, size = [], 0
        for piece in template.generate(variables):
            check_size(size := size + len(piece))
            pieces.append(piece)
        return "".join(pieces)

    return Compiled(partial(_guarded, run), references)


def compile_expression(source: str) -> Compiled:
    try:
        _environment(False).compile_expression(source)
    except (jinja2.TemplateSyntaxError, RecursionError) as error:
        raise TemplateError(str(error).partition("\n")[0].rstrip(".")) from None
    template, references = _compile(f"{{% set result = ({source}) %}}", False)

    def run(variables: dict[str, Json]) -> Json:
        return as_data(vars(template.make_module(variables))["result"])

    return Compiled(partial(_guarded, run), references)
