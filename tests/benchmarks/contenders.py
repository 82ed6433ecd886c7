"""Playbill, its peers and the baseline, each as a command in an environment of its own."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
PLAYBILL, BASELINE = "Playbill", "Baseline"
OTHERS = {
    BASELINE: ("with_httpx", ["httpx"]),
    "OpenAI Agents SDK": ("with_agents_sdk", ["openai-agents"]),
    "LangGraph": (
        "with_langgraph",
        ["langgraph", "langgraph-checkpoint-sqlite", "langchain-openai"],
    ),
    "Pydantic AI with DBOS": ("with_pydantic_dbos", ["pydantic-ai-slim[openai]", "dbos"]),
}
PEERS = [name for name in OTHERS if name != BASELINE]


def python_of(name):
    return ROOT / ".bench" / OTHERS[name][0] / "bin" / "python"


def install(contenders=OTHERS):
    """Make their environments if they are missing, and return the versions in them."""
    versions = []
    for name in contenders:
        packages = OTHERS[name][1]
        python, stamp = python_of(name), python_of(name).with_name("installed")
        if not stamp.exists():
            subprocess.run([sys.executable, "-m", "venv", python.parents[1]], check=True)
            subprocess.run([python, "-m", "pip", "install", "-q", *packages], check=True)
            stamp.touch()
        names = [package.partition("[")[0] for package in packages]
        ask = f"from importlib.metadata import version; print(*map(version, {names}))"
        found = subprocess.check_output([python, "-c", ask], text=True).split()
        versions += [" ".join(pair) for pair in zip(names, found, strict=True)]
    return versions


def environment(folder):
    kept = {
        name: os.environ[name] for name in ("PATH", "PYTHONPYCACHEPREFIX") if name in os.environ
    }
    return {**kept, "HOME": str(folder), "PLAYBILL_HOME": str(folder), "LANG": "C.UTF-8"}


def playbill(*arguments):
    return [Path(sys.executable).with_name("playbill"), *map(str, arguments)]


def command(name, url, folder, mode="start"):
    """Run it in the workspace. Its store is `store.db` in the folder."""
    if name != PLAYBILL:
        script = Path(__file__).with_name("peers") / f"{OTHERS[name][0]}.py"
        return [python_of(name), script, url, folder / "store.db", mode]
    if mode == "resume":
        return playbill("resume", "run")
    model = ("--model", "openai/m", "--base-url", url, "--context-window", 10**9)
    return playbill("run", "-m", "Do the work.", "--run-id", "run", "--yes", *model)
