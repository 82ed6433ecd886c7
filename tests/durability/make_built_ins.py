"""Has a release park a run of each built-in program, in a store that `test_built_ins.py` opens.

    python -m tests.durability.make_built_ins COMMIT

A released fixture is never made again.
"""

import json
import sys
from pathlib import Path
from typing import NamedTuple

from tests.durability.recording import ROOT, check_out, keep, make_cli
from tests.support.cli import tool
from tests.support.folders import repository, write

FILES = {
    "a.js": "var a\n",
    "b.js": "var b\n",
    "checklist.md": "- There is an a.\n",
    "skill/SKILL.md": "Use let in a.js.\n",
}
CHECK = "grep -q let a.js"
FINDING = {"severity": "low", "file": "a.js", "line": 1, "title": "Uses var", "detail": "Use let."}
EVIDENCE = {"note": "Here.", "file": "a.js", "quote": "var a"}
READ = tool("read_file", path="a.js")


def mend(name):
    edit = tool("edit_file", path=f"{name}.js", old="var", new="let")
    return [tool("read_file", path=f"{name}.js"), edit, f"Mended {name}."]


def by_path(turns):
    return {
        "turns": [],
        "agents": [{"path": f"{path}/agent", "turns": turns[path]} for path in turns],
    }


class Scene(NamedTuple):
    options: list[str]
    script: object
    """Every turn, from before the run parks to its end."""


SCENES = {
    "chat": Scene(["-m", "Use let.", "--yes", "--max-calls", "2"], mend("a")),
    "task": Scene(["-m", "Use let.", "--yes", "--max-calls", "1"], mend("a")),
    "fix-tests": Scene(["--set", f"test={CHECK}", "--max-calls", "2"], mend("a")),
    "implement": Scene(
        ["-m", "Use let.", "--set", f"test={CHECK}", "--max-calls", "2"],
        by_path(
            {
                "round/build": mend("a"),
                "round/review": [
                    json.dumps({"approved": True, "summary": "Good.", "problems": []})
                ],
            }
        ),
    ),
    # It parks at the question for its key; the others park at their budgets.
    "integrate": Scene(
        ["--set", "skill=skill", "--set", "keys=ACME_KEY", "--set", f"verify={CHECK}"], mend("a")
    ),
    "migrate": Scene(
        [
            *("-m", "Use let.", "--set", "files=*.js", "--set", "verify=grep -q let $FILE"),
            *("--set", "parallel=1", "--max-calls", "4"),
        ],
        by_path({"migrate[0]": mend("a"), "migrate[1]": mend("b")}),
    ),
    "audit": Scene(
        ["--set", "checklist=checklist.md", "--max-calls", "1"],
        [READ, json.dumps({"status": "pass", "reason": "It is there.", "evidence": [EVIDENCE]})],
    ),
    "review": Scene(
        ["--max-calls", "1"], [READ, json.dumps({"summary": "One fault.", "findings": [FINDING]})]
    ),
}


def store_of(commit):
    return Path(__file__).with_name(f"built-ins-{commit}.db")


def make_runs(commit):
    cli = make_cli()
    cli.env |= check_out(commit)
    for name, scene in SCENES.items():
        if name == "review":
            repository(ROOT / name, {})
        folder, model = write(ROOT / name, FILES), cli.script(scene.script)
        cli("run", name, "--run-id", name, "-C", folder, "--model", model, *scene.options, code=3)


if __name__ == "__main__":
    keep(lambda: make_runs(sys.argv[1]), store_of(sys.argv[1]))
