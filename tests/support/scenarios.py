"""Generated runs for the crash simulation: a program, and the script of its agents.

Every command and edit has a tag of its own, by which the simulation counts it.
"""

import json
from dataclasses import dataclass, field
from itertools import count

from hypothesis import strategies as st

SECONDS = st.sampled_from([0, 0.05, 0.3])
PLAIN_CALLS = st.one_of(
    st.tuples(st.sampled_from(["read", "write", "edit", "denied", "unknown"])),
    st.tuples(st.just("shell"), SECONDS),
)


def turns_of(calls, most):
    turn = st.tuples(st.lists(calls, min_size=1, max_size=3), SECONDS, st.booleans())
    return st.lists(turn, max_size=most)


CALLS = st.one_of(
    PLAIN_CALLS,
    st.tuples(st.sampled_from(["job", "timer"]), SECONDS),
    st.tuples(st.sampled_from(["subagent", "background subagent"]), turns_of(PLAIN_CALLS, 1)),
)
WORK = st.one_of(
    st.tuples(st.sampled_from(["run", "idempotent", "until"]), SECONDS),
    st.tuples(st.just("agent"), turns_of(CALLS, 2)),
)
STEPS = st.lists(
    st.one_of(
        WORK,
        st.just(("gate",)),
        st.tuples(st.sampled_from(["fan-out", "worktrees"]), WORK, st.integers(1, 3)),
    ),
    min_size=1,
    max_size=3,
)
ITEMS = ("a", "b", "c")


@dataclass
class Scenario:
    """A turn is (calls, seconds that the model takes, whether its first attempt fails)."""

    plan: list
    steps: list = field(default_factory=list)
    agents: list = field(default_factory=list)
    edits: list = field(default_factory=list)
    repeatable: set = field(default_factory=set)
    """The ids of the steps that a resume may run again."""

    def __post_init__(self):
        self._numbers = count()
        for number, step in enumerate(self.plan):
            name = f"s{number}"
            if step[0] == "gate":
                keys = {"gate": "Go on?", "required": True}
            elif step[0] in ("fan-out", "worktrees"):
                keys = self._work(name, *step[1], items=ITEMS)
                keys |= {"for_each": ITEMS, "parallel": step[2], "worktree": step[0] == "worktrees"}
            else:
                keys = self._work(name, *step)
            self.steps.append({"id": name} | keys)

    @property
    def program(self):
        tables = ("\n".join(f"{k} = {json.dumps(v)}" for k, v in s.items()) for s in self.steps)
        return "".join(f"[[step]]\n{table}\n" for table in tables)

    @property
    def script(self):
        return json.dumps({"agents": self.agents, "turns": ["No prompt leads here."]})

    @property
    def files(self):
        return {"notes": "To read.\n"} | dict.fromkeys(self.edits, "END\n")

    def _work(self, name, kind, detail, items=()):
        tag = f"{name}-{{{{ item }}}}" if items else name
        if kind == "agent":
            for item in items or ("",):
                self._agent(f"<{name}-{item}>" if item else f"<{name}>", detail)
            return {"agent": f"<{tag}>"}
        keys = {"run": f"act {tag} {detail}"}
        if kind == "idempotent":
            self.repeatable.add(name)
            return keys | {"idempotent": True}
        return keys | ({"until": f"twice {tag} 0", "attempts": 3} if kind == "until" else {})

    def _agent(self, prompt, turns):
        written = [
            {
                "text": "Working on it.",
                "calls": [self._call(*call) for call in calls],
                "delay": seconds,
                "errors": [{"kind": "transient", "message": "Busy."}] if fails else [],
            }
            for calls, seconds, fails in turns
        ]
        # Each report from the background may take a turn of its own.
        self.agents.append({"prompt": prompt, "turns": written + ["Done."] * 10})

    def _call(self, kind, detail=None):
        tag = f"t{next(self._numbers)}"
        if kind == "edit":
            self.edits.append(f"edit-{tag}")
        elif kind.endswith("subagent"):
            self._agent(f"<{tag}>", detail)
        name, arguments = {
            "read": ("read_file", {"path": "notes"}),
            "write": ("write_file", {"path": f"write-{tag}", "content": "once\n"}),
            "edit": ("edit_file", {"path": f"edit-{tag}", "old": "END", "new": "once\nEND"}),
            "denied": ("shell", {"command": f"forbidden {tag} 0"}),
            "unknown": ("no_such_tool", {}),
            "shell": ("shell", {"command": f"act {tag} {detail}"}),
            "job": ("shell", {"command": f"act {tag} {detail}", "background": True}),
            "timer": ("schedule", {"prompt": tag, "delay": 1}),
            "subagent": ("spawn_agent", {"prompt": f"<{tag}>"}),
            "background subagent": ("spawn_agent", {"prompt": f"<{tag}>", "background": True}),
        }[kind]
        return {"name": name, "arguments": arguments}
