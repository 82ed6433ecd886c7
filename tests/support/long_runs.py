"""Real runs of any length: a fan-out of agents, and then one agent that has the rest to itself.

They read files, write some, keep a list of tasks, start subagents, and fill their windows.
"""

import json
import random
from pathlib import Path

from playbill import Binding, ProgramInput
from playbill_hosts.api.running import run_program_sync
from tests.support.folders import write

EVENTS_A_TURN = 9
FILES = 200
PROGRAM = """
[[step]]
id = "survey"
for_each = {items}
parallel = 3
agent = "Survey package {{{{ item }}}}."

[[step]]
id = "upgrade"
agent = "Upgrade all of them."
until = "true"
"""
ENDING = "All of them are upgraded."


def long_run(root, events, *, window=200_000, seed=0, **options):
    """Make a run of about so many events in `root/work`. Half are those of its last agent."""
    chance, turns = random.Random(seed), events // EVENTS_A_TURN // 2
    items = max(turns // 100, 2)
    sources = Path(random.__file__).read_text()
    files = {f"src/m{n}.py": sources[n * 97 :][: chance.randint(300, 3000)] for n in range(FILES)}
    agents = [
        {"path": "*/agent/*", "turns": [*_turns(chance, 3, spawns=False), "Nothing is amiss."]},
        {"path": "upgrade", "turns": [*_turns(chance, turns), ENDING, *_turns(chance, 9), ENDING]},
        {"turns": [*_turns(chance, turns // items), "Surveyed."]},
    ]
    script = json.dumps({"agents": agents, "context_window": window})
    write(root, {"long.toml": PROGRAM.format(items=list(range(items))), "script.json": script})
    model = Binding(f"script/{root / 'script.json'}")
    given = ProgramInput(write(root / "work", files), binding=model, yes=True, **options)
    ended = run_program_sync(root / "long.toml", given)
    assert ended.outcome == "success", ended.reason
    return ended.run_id


def _turns(chance, count, spawns=True):
    for number in range(count):
        paths = [f"src/m{n}.py" for n in chance.sample(range(FILES), chance.randint(1, 3))]
        calls = [("read_file", {"path": path}) for path in paths]
        if chance.random() < 0.1:
            note = {"path": f"notes/{chance.getrandbits(24):x}.md", "content": f"Turn {number}.\n"}
            calls.append(("write_file", note))
        if chance.random() < 0.05:
            calls.append(("update_tasks", {"tasks": [f"Read {path}" for path in paths]}))
        if spawns and chance.random() < 0.01:
            calls.append(("spawn_agent", {"prompt": f"Look into {paths[0]}."}))
        yield {
            "text": f"Next I read **{paths[0]}**, to see what it imports.",
            "calls": [{"name": name, "arguments": arguments} for name, arguments in calls],
        }
