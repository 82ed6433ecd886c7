"""Kills real commands at random moments, goes on with their work, and counts what goes wrong.

    python -m tests.benchmarks.soak [KILLS] [SEED] [SCENE...]

The kills are shared equally among the scenes of `soak_scenes.py`. The forge's need `gitea` on
PATH. The seed chooses the aims, but where a kill falls also depends on the machine.
"""

import argparse
import json
import multiprocessing
import random
import shutil
import signal
import sys
import tempfile
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path

from playbill_actors.runs.replay import replay
from playbill_events import chain
from playbill_events.errors import PlaybillError
from playbill_events.store.opening import open_store
from tests.benchmarks.soak_killing import Aim, Victim
from tests.benchmarks.soak_scenes import SCENES, Forge

PLACES = {
    "effect": "a command, a tool call or a model call",
    "hook": "a hook",
    "forge": "an action on the forge",
    "best_of": "`best_of`, from its copies to its merge",
    "land": "`land`",
    "erase": "`erase`",
    "between": "start-up, or between two effects",
}
FAULTS = {
    "lost": "Shown events lost",
    "repeated": "Commands, hooks or replies repeated in silence",
    "unguarded": "Commands that ran though their guard was cut short",
    "twice": "Pull requests, commits, comments or reviews not made exactly once",
    "kept": "Steps with `best_of` that did not keep exactly the best try",
    "landed": "Changes not landed exactly once",
    "destroyed": "Uncommitted work of the person's that was changed",
    "trace": "Traces of an erased text",
    "unverified": "Runs that did not verify during or after `erase`",
    "unopened": "Runs that would not open",
    "unfinished": "Work that would not finish, or finished wrongly",
    "diverged": "Replays that diverged",
}
_OPENS = {"hook.started": "hook", "forge.called": "forge"}
_OPENS |= dict.fromkeys(("tool.started", "command.started", "model.called"), "effect")
_CLOSES = {"hook.finished": "hook", "forge.replied": "forge"}
_CLOSES |= dict.fromkeys(("tool.finished", "command.finished", "model.replied"), "effect")


def place_of_kill(command, records, before):
    """By what the victim left open in the log, of which it wrote all after `before` events.

    `land` and `erase` are killed only after a cue from their own work.
    """
    unfinished, contests = Counter(), set()
    for record in records:
        event, is_new = record.event, record.seq > before
        if is_new and event.TYPE in _OPENS:
            unfinished[_OPENS[event.TYPE], record.actor] += 1
        elif unfinished[key := (_CLOSES.get(event.TYPE), record.actor)]:
            unfinished[key] -= 1
        elif event.TYPE == "step.started" and event.contest:
            contests.add(record.actor)
        elif event.TYPE == "step.finished":
            contests.discard(record.actor)
    kinds = {command, *(kind for kind, _ in +unfinished)}
    kinds |= {"best_of"} if contests and len(records) > before else set()
    inmost_first = ("hook", "forge", "land", "erase", "best_of", "effect")
    return next((kind for kind in inmost_first if kind in kinds), "between")


class Torment:
    """Takes one scene, in a new store, to its end, and kills it on the way."""

    def __init__(self, name, tally):
        self.name, self.tally, self.faults, self.shown = name, tally, 0, set()
        self.root = Path(tempfile.mkdtemp(prefix=f"soak-{name}-")).resolve()
        self.scene = SCENES[name](self.root, self.run_in_peace, self.fault)

    def fault(self, kind, sentence):
        self.tally[kind] += 1
        self.faults += 1
        print(f"{FAULTS[kind]}: {sentence} The evidence is in {self.root}.", file=sys.stderr)

    def run(self, arguments, aim):
        victim = Victim(self.root, arguments, self.scene.environ, self.scene.stdin, aim)
        self.scene.notice = victim.notice
        victim.wait()
        with (self.root / "story").open("a") as story:
            print(*arguments, aim, f"exit {victim.code}", file=story)
        if arguments[0] in ("run", "resume", "fork"):
            for event in map(json.loads, victim.output.splitlines()):
                self.shown.add((event["run"], event["seq"], event["hash"]))
        return victim

    def run_in_peace(self, arguments, fault="unfinished"):
        """Returns the output. An exit code other than 0 counts as that fault."""
        victim = self.run(arguments, None)
        if victim.code and fault:
            self.failed(fault, arguments, victim)
        return victim.output

    def failed(self, fault, arguments, victim):
        said = f"{victim.output[-1000:]}\n{(self.root / 'stderr').read_text()[-1000:]}"
        self.fault(fault, f"`{arguments[0]}` exited with {victim.code}:\n{said}")

    def examine(self):
        """Open the store as the kill left it. Returns the records of each run."""
        with open_store(str(self.root / "home/store.db")) as store:
            logs = {info.id: list(store.records(info)) for info in store.runs()}
            for info in () if self.scene.amends else store.runs():
                previous = chain.GENESIS
                for e in store.entries(info):
                    digest = chain.payload_digest(e.salt, e.payload)
                    previous = chain.link(
                        previous, e.seq, e.time, e.actor, e.type, e.format, digest
                    )
                    if previous != e.hash:
                        raise PlaybillError(f"The chain of {info.id} breaks at {e.seq}.")
        stored = {(run, each.seq, each.hash) for run, records in logs.items() for each in records}
        for run, seq, _ in self.shown - stored:
            self.fault("lost", f"Event {seq} of {run}.")
        return logs

    def play(self, kills, chance):
        scene, tally = self.scene, self.tally
        scene.prepare()
        logs = self.examine() if (self.root / "home/store.db").exists() else {}
        for left in range(min(kills, scene.most_kills), -1, -1):
            cue, cues, seconds = chance.choice(scene.aims)
            aim = Aim(cue, chance.randint(1, cues), chance.uniform(0, seconds))
            arguments, before = scene.command(logs), len(logs.get("r", ()))
            victim = self.run(arguments, aim if left else None)
            logs = self.examine()
            if not left or victim.code != -signal.SIGKILL:
                break
            tally["kills"] += 1
            tally[f"in {place_of_kill(arguments[0], logs.get('r', ()), before)}"] += 1
            scene.after_kill()
        tally.update(runs=len(logs), shown=len(self.shown))
        if victim.code:
            self.failed("unfinished", arguments, victim)
            return
        scene.judge(logs)
        for run, records in logs.items():
            tally["unknown"] += sum(getattr(r.event, "status", "") == "unknown" for r in records)
            if not replay(records).identical:
                self.fault("diverged", f"The run {run}.")


def soak(name, kills, seed):
    """Play one scene until it has had its kills, or has gone wrong three times."""
    chance, tally, failures = random.Random(f"{name} {seed}"), Counter(), 0
    # The first is left in peace, to learn which modules the scene imports.
    peace = kills > 10
    while tally["kills"] < kills and failures < 3:
        with closing((torment := Torment(name, tally)).scene):
            try:
                torment.play(0 if peace else kills - tally["kills"], chance)
            except PlaybillError:
                torment.fault("unopened", traceback.format_exc())
            except (AssertionError, OSError):
                torment.fault("unfinished", traceback.format_exc())
        peace, failures = False, failures + bool(torment.faults)
        if not torment.faults:
            shutil.rmtree(torment.root, ignore_errors=True)
    return tally


def main(kills, seed, names):
    on_forge = {name for name, scene in SCENES.items() if issubclass(scene, Forge)}
    names = names or [name for name in SCENES if name not in on_forge or shutil.which("gitea")]
    shares = [len(range(place, kills, len(names))) for place in range(len(names))]
    with ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as pool:
        tally = sum(pool.map(soak, names, shares, [seed] * len(names)), Counter())
    detail = (
        f"{tally['runs']:,} runs, {tally['shown']:,} events shown, "
        f"{tally['unknown']:,} effects reported as unknown"
    )
    print(f"| SIGKILLs at random moments | {kills:,} | {tally['kills']:,} ({detail}) |")
    for place, words in PLACES.items():
        untried = "; not tried" * (place == "forge" and on_forge.isdisjoint(names))
        print(f"| Of those, in {words} | | {tally[f'in {place}']:,}{untried} |")
    for fault, words in FAULTS.items():
        print(f"| {words} | 0 | {tally[fault]} |")
    return any(tally[fault] for fault in FAULTS)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("kills", nargs="?", type=int, default=1000)
    parser.add_argument("seed", nargs="?", type=int, default=0)
    parser.add_argument("names", nargs="*", metavar="scene", help=", ".join(SCENES))
    given = parser.parse_args()
    if unknown := set(given.names) - SCENES.keys():
        parser.error(f"No scene {', '.join(unknown)}. Choose from: {', '.join(SCENES)}.")
    sys.exit(main(**vars(given)))
