"""What later steps see of a step."""

import re
from collections.abc import Iterator, Mapping

from playbill_actors.programs.language.model import every_step
from playbill_actors.programs.language.values import Sparse, TemplateError
from playbill_actors.runner.node import BAD, Fields, Frame, Node
from playbill_actors.runner.secrecy import disarm
from playbill_events.base import Json
from playbill_events.program import CommandFinished

_NOT_RUN = Sparse(skipped=True, failed=False, error="", approved=False, attempts=0)


class _CutResult(Fields):
    """A fan-out over some of the lines would pass for one over all of them."""

    def __getitem__(self, key: str) -> Json:
        if key == "lines":
            raise TemplateError("the output was too long to keep whole, so it has no lines")
        return super().__getitem__(key)


def command_fields(finished: CommandFinished) -> Fields:
    stdout = finished.output if finished.stdout is None else finished.stdout
    return {
        "output": finished.output.rstrip("\r\n"),
        "stdout": stdout.rstrip("\r\n"),
        "lines": [line for line in re.split(r"\r?\n|\0", stdout) if line.strip()],
        "exit_code": finished.exit_code,
    }


def result_of(node: Node, *, disarmed: bool = False) -> Fields:
    """With `disarmed`, only a token that a command printed stands for a secret."""
    if node.result is not None and not disarmed:
        return node.result
    status = node.ended.status if node.ended else "success"
    fields = _own_fields(node, disarmed) | {
        "skipped": status == "skipped",
        "failed": status in BAD,
        "error": node.ended.reason if node.ended and status in BAD else "",
        "attempts": node.attempt if node.started else 0,
    }
    if node.index is not None:
        fields["item"] = node.item
    if node.step.loops and node.ended is None:
        # A step with a loop of its own reaches the last attempt of its group this way.
        fields["previous"] = Sparse(
            disarm(node.previous or {}) if disarmed else node.previous or {}
        )
    if disarmed:
        fields["error"] = disarm(fields["error"])
    if status != "success" or (node.ended is None and node.outcome is None and not node.ending):
        fields = Sparse({"approved": False} | fields)
    elif isinstance(node.ending, CommandFinished) and node.ending.truncated:
        fields = _CutResult(fields)
    if node.ended and not disarmed:
        node.result = fields
    return fields


def _own_fields(node: Node, disarmed: bool) -> Fields:
    if node.fans_out:
        return {"items": [result_of(each, disarmed=disarmed) for each in node.children.values()]}
    if node.step.kind == "steps":
        done = {each.step.id: result_of(each, disarmed=disarmed) for each in node.children.values()}
        inner = {step.id: done.get(step.id, _NOT_RUN) for step in node.step.steps}
        return {"steps": inner} | inner
    form, ending = node.step.form, node.ending
    if ending is None:
        return {}
    fields = form.result(ending) if form.result else {f: getattr(ending, f) for f in form.fields}
    return disarm(fields, form.spared(ending)) if disarmed and not form.trusted else fields


class Results(Mapping[str, Json]):
    """The `steps` of a template. Nothing is gathered until it is read."""

    def __init__(self, frame: Frame, top: Frame, disarmed: bool) -> None:
        self._frame, self._top, self._disarmed = frame, top, disarmed

    def _find(self, name: str) -> Node | None:
        required = any(step.id == name for step in self._frame.program.requires)
        return (self._top if required else self._frame).find(name)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and (self._find(name) is not None or name in list(self))

    def __getitem__(self, name: str) -> Json:
        if node := self._find(name):
            return result_of(node, disarmed=self._disarmed)
        if name in list(self):
            return _NOT_RUN
        raise KeyError(name)

    def __iter__(self) -> Iterator[str]:
        return iter({step.id: None for step in every_step(self._frame.program.steps)})

    def __len__(self) -> int:
        return sum(1 for _ in self)
