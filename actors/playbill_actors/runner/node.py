"""The tree of steps that a run has reached, and how it moves on, revives and is replaced."""

from collections.abc import Iterator
from typing import TypeAlias

from attrs import Factory

from playbill_actors.programs.language.model import Program, Step
from playbill_events.agent import AgentPrompted
from playbill_events.base import Event, Json
from playbill_events.classes import define, frozen
from playbill_events.files import FileChange
from playbill_events.program import FOLLOW_UP, CommandFinished, GateInspected, StepStatus
from playbill_events.run import InputReceived
from playbill_events.tries import TryMeasured
from playbill_projections.checks import has_passed

Fields: TypeAlias = dict[str, Json]
BAD = ("failed", "aborted")
GAVE_UP = "Gave up after "
NO_TRY_PASSES = "The try of an eval never goes past a gate."
_GRAVITY = {"success": 0, "skipped": 0, "stopped": 1, "aborted": 2, "failed": 3}


@frozen
class StepOutcome:
    """How an attempt or a step ended, and at which step and event that was settled."""

    status: StepStatus = "success"
    reason: str = ""
    step: str = ""
    seq: int = 0


@define(eq=False)
class Frame:
    """One call of a program, or one item in it: the steps that its templates can name."""

    program: Program
    inputs: dict[str, Json]
    outer: "Frame | None" = None
    caller: "Node | None" = None
    nodes: dict[str, "Node"] = Factory(dict)

    def find(self, name: str) -> "Node | None":
        return self.nodes.get(name) or (self.outer.find(name) if self.outer else None)


@define(eq=False)
class Node:
    """One step, or one item of a fan-out, and how far it has come in this run."""

    step: Step
    path: str
    parent: "Node | None"
    frame: Frame
    """What the step's own templates see."""
    index: int | None = None
    """Set for an item of a fan-out."""

    started: bool = False
    ended: StepOutcome | None = None
    result: Fields | None = None
    """Kept once the step has ended, so that it is put together only once."""

    items: tuple[Json, ...] | None = None
    parallel: int = 1
    isolated: bool = False
    called: Frame | None = None
    """For a `program` step that has been entered."""
    outdated: bool = False
    """The program was replaced since then, so the inputs are to be worked out again."""
    children: dict[str, "Node"] = Factory(dict)
    active: dict[str, "Node"] = Factory(dict)
    cursor: int = 0
    trouble: StepOutcome | None = None

    attempt: int = 1
    attempts: int = 1
    previous: Fields | None = None
    complaint: str = ""
    """Why the last attempt did not pass, in words for an agent."""
    gave_up_on: str = ""
    """The same for the attempt with which the step ran out, until a resume has shown it."""
    open_effect: Event | None = None
    """The intent whose result is awaited."""
    ending: Event | None = None
    """The event that ended this attempt's own work."""
    outcome: StepOutcome | None = None
    check: CommandFinished | None = None
    seq: int = 0
    """The latest result that the step got."""
    printed: str = ""
    interrupted: str | None = None
    """The output of an effect whose outcome is unknown."""

    agent: str = ""
    prompted: AgentPrompted | None = None
    model_failed: bool = False
    touched: dict[str, FileChange] = Factory(dict)
    """For a step that protects files, its net changes."""
    follows: "Node | None" = None
    """For a follow-up, the step whose checks it is held to."""
    wrote: bool = False
    """Whether a follow-up has changed a file."""

    inspected: GateInspected | None = None
    stale: bool = False
    """The run was resumed, or the gate approved, since the gate looked at the files."""

    folder: str = ""
    merged: bool = False
    recopied: bool = False
    """An earlier copy was given up, though its agents remember their work in it."""

    contest: bool = False
    """Whether its children are tries. `contest.py` has the rules for the rest of these."""
    messages: tuple[InputReceived, ...] = ()
    """Those that the step took from the input queue, to give to each try."""
    replaced: bool = False
    """Whether its tries take over from an agent in the middle of its work."""
    judge: str = ""
    kept: "Node | None" = None
    rival: int | None = None
    """For a try, its number."""
    edition: str = ""
    """What tells a try's agent from those that earlier tries had at the same path."""
    measured: TryMeasured | None = None

    @property
    def whole(self) -> "Node":
        """For a try, its step; for any other node, itself."""
        return self.parent if self.rival is not None and self.parent else self

    @property
    def model(self) -> str:
        """The one that a try was given, if any."""
        return "" if self.rival is None else str((self.whole.items or ())[self.rival])

    @property
    def item(self) -> Json:
        assert self.parent and self.parent.items is not None and self.index is not None
        return self.parent.items[self.index]

    @property
    def fans_out(self) -> bool:
        return self.step.for_each is not None and self.index is None and self.rival is None

    @property
    def in_copy(self) -> bool:
        return self.parent is not None and self.parent.isolated

    @property
    def always(self) -> bool:
        """Whether it is done even after trouble. That goes for a fan-out, not for each item."""
        return self.step.always and self.index is None and self.rival is None

    @property
    def at_gate(self) -> bool:
        """Whether a gate in it has stopped the try of an eval."""
        return any(each.ended and each.ended.reason == NO_TRY_PASSES for each in self.descendants())

    @property
    def failure_before(self) -> StepOutcome | None:
        """For an `always` step, what went wrong in the steps before it."""
        trouble = self.parent.trouble if self.always and self.parent else None
        return trouble if trouble and trouble.status in BAD else None

    @property
    def steps(self) -> tuple[Step, ...]:
        return self.called.program.steps if self.called else self.step.steps

    def hear_of(self, child: "Node") -> None:
        """Keep the gravest end among the children. An `always` step never hides a failure."""
        if self.contest and child is not self.kept:
            return
        so_far = (self.trouble or StepOutcome()).status
        graver = child.ended and _GRAVITY[child.ended.status] > _GRAVITY[so_far]
        if graver and not child.failure_before:
            self.trouble = child.ended

    def lineage(self) -> Iterator["Node"]:
        """This node, then those above it."""
        node: Node | None = self
        while node:
            yield node
            node = node.parent

    def descendants(self) -> Iterator["Node"]:
        for child in self.children.values():
            yield child
            yield from child.descendants()


@define
class Tree:
    """Every node that the run has reached, by path, and the moves that change them."""

    root: Node
    nodes: dict[str, Node] = Factory(dict)

    def adopt(self, parent: Node, step: Step, index: int | None = None) -> Node:
        if index is None:
            path = step.id if parent is self.root else f"{parent.path}/{step.id}"
            frame = parent.called or parent.frame
        else:
            path, outer = f"{parent.path}[{index}]", parent.frame
            frame = Frame(outer.program, outer.inputs, outer, outer.caller)
        if path not in parent.children:
            new = Node(step, path, parent, frame, None if parent.contest else index)
            if parent.contest:
                new.rival, new.follows = index, parent.follows
            parent.children[path] = self.nodes[path] = new
        child = parent.children[path]
        child.frame.nodes[step.id] = child
        return child

    def refill(self, node: Node) -> None:
        """Make the next children active. With none left to do, the node's own work is over."""
        total = len(node.steps if node.items is None else node.items)
        goes_on = node.trouble is None or (
            node.items is not None and node.step.keep_going and node.trouble.status in BAD
        )
        if not goes_on:
            node.active = {
                p: each for p, each in node.active.items() if each.started or each.always
            }
            self._go_to_always(node)
        while goes_on and node.cursor < total and len(node.active) < node.parallel:
            if node.items is None:
                child = self.adopt(node, node.steps[node.cursor])
            else:
                child = self.adopt(node, node.step, node.cursor)
            node.cursor += 1
            if child.ended is None:
                node.active[child.path] = child
        # A called program still has its outputs to give.
        if not node.active and (node.trouble or not node.called or node is self.root):
            node.outcome = node.trouble or StepOutcome()

    def _go_to_always(self, node: Node) -> None:
        """Pass over the steps that trouble has cut off, to the next that is done regardless."""
        for place in range(node.cursor, len(node.steps) if node.items is None else 0):
            if node.steps[place].always and not node.active:
                child, node.cursor = self.adopt(node, node.steps[place]), place + 1
                if child.ended is None:
                    node.active[child.path] = child

    def end(self, node: Node, outcome: StepOutcome) -> None:
        node.ended = outcome
        parent = node.parent
        assert parent
        parent.active.pop(node.path, None)
        parent.hear_of(node)
        self.refill(parent)

    def clear(self, node: Node) -> None:
        """Forget an attempt, so that the next begins afresh."""
        for child in list(node.children.values()):
            self.drop(child)
        node.cursor, node.trouble, node.called, node.interrupted = 0, None, None, None
        node.ending = node.outcome = node.check = node.inspected = node.kept = None

    def drop(self, node: Node) -> None:
        assert node.parent
        for each in (node, *node.descendants()):
            del self.nodes[each.path]
            if each.frame.nodes.get(each.step.id) is each:
                del each.frame.nodes[each.step.id]
        del node.parent.children[node.path]
        node.parent.active.pop(node.path, None)

    def revive(self, node: Node) -> None:
        """Give a failed step fresh attempts. What succeeded inside it stays done."""
        self._rearm_always(node)
        bad = [each for each in node.children.values() if each.ended and each.ended.status in BAD]
        if node is not self.root:
            node.started, node.ended, node.result, node.attempt = False, None, None, 1
            if node.in_copy:
                # Its copy is gone from the run, and the work with it.
                node.folder, node.merged, node.model_failed = "", False, False
                node.recopied = True
                node.previous, node.complaint, node.touched = None, "", {}
            if node.contest:
                # It begins anew, perhaps with another number of tries, or none.
                node.contest, node.items, node.isolated, bad = False, None, False, []
                node.model_failed, node.judge = False, ""
            if node.in_copy or not (bad or node.called and node.ending is None):
                self.clear(node)
                return
        for child in bad:
            self.revive(child)
        stopped = (each.ended for each in node.children.values() if each.ended)
        node.trouble = next((each for each in stopped if each.status == "stopped"), None)
        node.outcome = None
        if node.items is None:
            node.active |= {child.path: child for child in bad}
        else:
            node.cursor = 0

    def _rearm_always(self, node: Node) -> None:
        """The `always` steps that followed a failed step will follow its next try as well."""
        places = {step.id: place for place, step in enumerate(node.steps)}
        own = [each for each in node.children.values() if each.step.id in places]
        bad = (places[each.step.id] for each in own if each.ended and each.ended.status in BAD)
        first = min(bad, default=len(places))
        for child in own:
            if child.always and places[child.step.id] > first:
                self.drop(child)
                node.cursor = first + 1

    def repeat(self) -> bool:
        """After a success, go back to the first step that is marked `again`, if there is one."""
        root = self.root
        place = next((at for at, step in enumerate(root.steps) if step.again), None)
        if place is None or root.outcome is None or root.outcome.status in BAD:
            return False
        paths = [step.id for step in root.steps[place:]]
        if paths[0] not in root.children:
            return False
        for path in paths:
            if child := root.children.get(path):
                self.drop(child)
        root.cursor, root.outcome, root.trouble = place, None, None
        self.refill(root)
        return True

    def doubt_gates(self, node: Node) -> None:
        """Have each required gate look again, if the step right after it is still to be done."""
        for child in list(node.active.values()):
            self.doubt_gates(child)
            if child.started or child.index is not None or child.step not in node.steps[1:]:
                continue
            place = node.steps.index(child.step)
            if node.trouble and not node.steps[place - 1].always:
                continue
            gate = self.adopt(node, node.steps[place - 1])
            if gate.step.required and gate.ended and gate.ended.status == "success" and gate.ending:
                gate.ended, gate.result, gate.stale = None, None, True
                node.active, node.cursor = {gate.path: gate}, place

    def doubt_checks(self, node: Node) -> bool:
        """Go back to each step whose check has passed. Returns whether there is one in `node`.

        Their work stands. So does the check of an item in a copy, which saw only that copy.
        """
        if node.in_copy or (node.ended and (node.ended.status != "success" or node.follows)):
            return False
        inner = [child for child in node.children.values() if self.doubt_checks(child)]
        if not (inner or (node.check and has_passed(node.check))):
            return False
        node.ended = node.result = node.check = None
        node.attempt = 1
        if inner:
            follow_ups = {p: each for p, each in node.active.items() if p.startswith(FOLLOW_UP)}
            node.active, node.cursor, node.outcome = {}, 0, None
            self.refill(node)
            node.active |= follow_ups
            node.outcome = None if node.active else node.outcome
        return True

    def rebind(self, node: Node, programs: tuple[Program, ...]) -> None:
        """Lay an edited program over the tree. A step keeps its place by its path and kind."""
        if node.called:
            node.called.program, node.outdated = programs[node.step.link], True
        steps = {step.id: step for step in (node.steps if node.items is None else [node.step])}
        for child in list(node.children.values()):
            old = child.step
            new = old if old.id.startswith(FOLLOW_UP) else steps.get(old.id)
            same = new and (new.kind, new.for_each is None) == (old.kind, old.for_each is None)
            if new and same and (child.started or child.ended or child.children or child.touched):
                child.step, child.frame.program = new, (node.called or node.frame).program
                self.rebind(child, programs)
            else:
                self.drop(child)
        if node.ended is None and (node.items is not None or node.steps):
            node.trouble = None
            for child in node.children.values():
                node.hear_of(child)
            node.active = {path: each for path, each in node.active.items() if each.started}
            node.cursor, node.outcome = 0, None
            if node.started:
                self.refill(node)
