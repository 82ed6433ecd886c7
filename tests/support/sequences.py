"""Generates an untidy workspace and a sequence of what runs, people and our commands do to it.

`play` raises AssertionError if one of our commands loses content or says what is not so. The size
limits are made small, so that files over them are cheap.
"""

import os
import re
import shutil
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path
from random import Random
from unittest.mock import patch

from playbill_actors.runtime.context import RunContext
from playbill_actors.workspace import isolation, scanner, spares, survey
from playbill_events.errors import PlaybillError, StoreError
from playbill_events.files import FilesNoted
from playbill_events.program import CommandFinished, StepFinished
from playbill_events.store.opening import open_store
from playbill_projections.patches import object_id
from tests.support.folders import add_submodule, exactly, git, repository, snapshot, write
from tests.support.recording import Recording

LIMITS = [
    (survey, "MAX_FILE", 2000),
    (survey, "MAX_TOTAL", 5000),
    (spares, "MAX_SPARE", 8000),
    (scanner, "MAX_UNTRACKED", 60),
    (scanner, "MAX_IGNORED", 40),
]
SECRET = "sk-test-0123456789abcdefgh"
FOLDERS = ["", "", "src/", "src/deep/", "backend/", "backend/data/", "build/", "node_modules/"]
NAMES = ["a.txt", "b.py", "c.log", "dev.sqlite", "d.csv", "e f.txt"]
RULES = ["*.log", "build/", "backend/dev.sqlite", "*.sqlite", "/backend/data/", "!a.txt", "*.csv"]
ATTRIBUTES = ["* text=auto", "*.txt eol=crlf", "*.py ident", "*.csv -text"]


class Sequence:
    def __init__(self, seed, root, store):
        self.random, self.root, self.store = Random(seed), root, store
        self.seen, self.story, self.written = Counter(), [], 0
        self.top = root / "work"
        self.folder = self._make_workspace()
        self.start, self.people = exactly(self.folder), self.random.random() < 0.5
        self.theirs = {}
        """Files that only a person has touched, and only between effects."""
        self.mixed = False
        """Whether a person has touched anything else."""
        self.hidden = set()
        """What a crashed command touched, and the log does not name."""
        self.run = self._knowing(Recording(store, self.folder))

    def _knowing(self, run):
        run.secrets.add("KEY", SECRET)
        return run

    def _content(self):
        self.written += 1
        line = f"content {self.written} $Id$\n".encode()
        forms = [line] * 4 + [
            line.replace(b"\n", b"\r\n") * 2,
            line + b"mixed\r\n",
            b"\0\xff" + line,
        ]
        forms += [line * 70, line * 200, line * 600, line + SECRET.encode()]
        return self.random.choice(forms)

    def _name(self):
        inside = ["lib/", "lib/"] if (self.top / "lib/.git").exists() else []
        return self.random.choice(FOLDERS + inside) + self.random.choice(NAMES)

    def _write(self, folder, name):
        path = folder / name
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.is_symlink() or self.random.random() < 0.3:
                path.unlink(missing_ok=True)
            path.write_bytes(self._content())
            if self.random.random() < 0.3:
                path.chmod(self.random.choice([0o600, 0o755, 0o640, 0o700]))

    def _make_workspace(self):
        random = self.random
        kind = random.choice(["repository"] * 3 + ["submodule", "subfolder", "no git"])
        folder = self.top / "in" if kind == "subfolder" else self.top
        rules, attributes = random.sample(RULES, random.randint(0, 4)), random.sample(ATTRIBUTES, 2)
        write(folder, {".gitignore": "\n".join(rules) + "\n", "link": ("link", "src")})
        write(folder, {".gitattributes": "\n".join(attributes[: random.randint(0, 2)]) + "\n"})
        for _ in range(random.randint(1, 6)):
            self._write(folder, self._name().replace("node_modules", "src"))
        if kind != "no git":
            repository(self.top, {})
            if random.random() < 0.3:
                for name in git(self.top, "ls-files", "-z").split("\0")[:-1]:
                    (self.top / name).unlink()
                git(self.top, "checkout", "--", ".")
        if kind == "submodule":
            add_submodule(self.top, "lib", {"a.txt": self._content(), "b.py": self._content()})
        for _ in range(random.randint(0, 7)):
            self._write(folder, self._name())
        if random.random() < 0.3:
            (folder / "empty").mkdir(mode=random.choice([0o755, 0o700]))
        if random.random() < 0.1:
            write(folder, {f"build/many/{number}": f"many {number}" for number in range(15)})
        if kind != "no git":
            git(self.top, "status")
        self.story.append(f"{kind}, ignoring {rules}")
        return folder

    def _existing(self, folder, *, folders=False):
        names = [name for name in sorted(exactly(folder)) if name.endswith("/") == folders]
        names = [name for name in names if not name.startswith(("mine", ".gitmodules"))]
        return self.random.choice(names) if names else "absent"

    def _do_something(self, folder):
        """What a command might do. Many of these fail, as commands do."""
        random = self.random
        file, inner, new = (
            self._existing(folder),
            self._existing(folder, folders=True),
            self._name(),
        )
        moved = f"moved{self.written}"
        self.written += 1

        def pack():
            (folder / f"{file}.gz").write_bytes(b"gz" + (folder / file).read_bytes())
            (folder / file).unlink()

        def commit(*first):
            if (self.top / ".git").exists() and folder == self.folder:
                git(self.top, *first)
                with suppress(AssertionError):
                    git(self.top, "commit", "-qam", "By the run")

        deeds = {
            f"write {new}": (6, lambda: self._write(folder, new)),
            f"edit {file}": (6, lambda: self._write(folder, file)),
            f"delete {file}": (3, (folder / file).unlink),
            f"move {file} {new}": (4, lambda: os.rename(folder / file, folder / new)),
            f"move {inner} {moved}": (4, lambda: os.rename(folder / inner, folder / moved)),
            f"delete {inner}": (1, lambda: shutil.rmtree(folder / inner)),
            f"pack {file}": (2, pack),
            f"chmod {file}": (
                2,
                lambda: (folder / file).is_symlink() or (folder / file).chmod(0o600),
            ),
            f"mkdir {moved}": (1, (folder / moved).mkdir),
            "change rules": (2, lambda: write(folder, {".gitignore": random.choice(RULES)})),
            "commit": (1, lambda: commit("status")),
            "switch": (0.3, lambda: commit("switch", "-qc", moved)),
            "flood": (0.3, lambda: write(folder, {f"{moved}/{n}": f"{n}" for n in range(90)})),
        }
        [name] = random.choices(list(deeds), [weight for weight, _ in deeds.values()])
        self.story.append(f"  {name}")
        with suppress(OSError):
            deeds[name][1]()

    def _meddle(self, *, between=False):
        if between and self.random.random() < 0.4:
            self.theirs[name := f"mine{self.written}.md"] = content = self._content()
            write(self.folder, {name: content})
            self.story.append(f"a person writes {name}")
        elif self.people and self.random.random() < 0.4:
            self.mixed = True
            self.story.append("a person:")
            self._do_something(self.folder)

    async def command(self):
        watch = await self.run.begin()
        self._do_something(self.folder)
        self._meddle()
        await self.run.end(watch)

    async def edit(self):
        name = self.random.choice([self._name(), self._existing(self.folder)])
        self.story.append(f"  {name}")
        watch = await self.run.begin(paths=[self.folder / name])
        self._write(self.folder, name)
        await self.run.end(watch)

    async def job(self):
        watch = await self.run.begin("job", job=("job", ""))
        self._do_something(self.folder)
        self._meddle()
        await self.random.choice([self.edit, self.command])()
        await self.run.end(watch, "job")

    async def crash(self):
        await self.run.begin()
        before, seq = exactly(self.folder), self.run.journal.run.seq
        self._do_something(self.folder)
        self._meddle()
        self.run = self._knowing(await self.run.resumed())
        await self.run.files.catch_up("step")
        self.run.journal.append("step", CommandFinished("error"))
        await self.run.journal.flush()
        changes = (getattr(record.event, "changes", ()) for record in self.run.records()[seq:])
        logged = {change.path for each in changes for change in each}
        self.hidden |= {name for name, _ in before.items() ^ exactly(self.folder).items()} - logged

    async def stop(self):
        await self.run.files.leave()
        self._meddle(between=True)
        self.run = self._knowing(await self.run.resumed())
        await self.run.files.catch_up(None)

    async def merge(self):
        run, item = self.run, f"item[{len(self.story)}]"
        context = RunContext(run.journal, run.secrets, run.files, run.home, {}, None, None, None)
        with suppress(scanner.TooManyFiles):
            copy = await isolation.open_copy(context, item)
            for _ in range(2):
                self._do_something(copy)
            self._meddle(between=True)
            before, seq = snapshot(self.folder), run.journal.run.seq
            merged = await isolation.merge_copy(context, item)
            await run.journal.flush()
            said = [getattr(record.event, "text", "") for record in run.records()[seq:]]
            self._check_nothing_lost(before, said, merged=merged.changed)
            self.seen["merges"] += not merged.conflicts
        run.journal.append(item, StepFinished("success"))

    async def fork(self):
        await self.run.effect({})
        before, target = exactly(self.folder), self.root / f"fork{len(self.story)}"
        with suppress(scanner.TooManyFiles):
            notes = " ".join(self.run.restore(target, fork=True))
            assert exactly(self.folder) == before, "a fork changed its parent's folder"
            for name, file in exactly(target).items():
                excused = name.endswith("/") or name in notes or "Recording stopped" in notes
                assert excused or file == before.get(name), f"the fork has another {name}"
            self.seen["forks"] += 1

    async def undo(self, *, last=False):
        await self.run.journal.flush()
        before, head, force = snapshot(self.folder), self.run.journal.run.seq, last
        to = None if last or self.random.random() < 0.5 else self.random.randint(1, head)
        force = force and self.random.random() < 0.7
        self.story.append(f"  to {to}, force {force}")
        try:
            undone = await self.run.undo(to, force=force)
        except StoreError:
            raise
        except PlaybillError as refusal:
            assert snapshot(self.folder) == before, "a refusal changed files"
            assert self.mixed or self._was_blind(), f"a plain undo was refused: {refusal}"
            self.seen["undos refused"] += 1
            return None
        self.story += [f"  | {line}" for line in undone.lines]
        self._check_nothing_lost(before, undone.lines)
        self.seen["undos whole" if undone.whole else "undos that named a loss"] += 1
        self.seen["undos with a rescue"] += any("/rescued/" in line for line in undone.lines)
        way_back = re.search(r"--to (\d+)`$", "\n".join(undone.lines), re.MULTILINE)
        if way_back and not last and self.random.random() < 0.5:
            again = await self.run.undo(int(way_back[1]))
            self.story += [f"  | {line}" for line in again.lines]
            assert snapshot(self.folder) == before, "undoing the undo gave other files"
            self.seen["undos undone"] += 1
        return undone

    def _gaps(self):
        noted = (r.event for r in self.run.records() if isinstance(r.event, FilesNoted))
        return [gap for event in noted for gap in event.gaps]

    def _was_blind(self):
        kinds = {gap.kind for gap in self._gaps()}
        return "stopped" in kinds or ("interrupted" in kinds and bool(self.hidden))

    def _check_nothing_lost(self, before, said, merged=()):
        kept = {content for _, content in snapshot(self.folder).values()}
        for folder in re.findall(r"in (/\S+/rescued/\S+):", " ".join(said)):
            kept |= {content for _, content in snapshot(folder).values()}
        logged = {
            change.before.digest
            for record in self.run.records()
            for change in getattr(record.event, "changes", ())
            if change.before and (change.before.content or (merged and change.before.spare))
        }
        for name, (_, content) in before.items():
            recoverable = object_id(content) in logged and (merged or "--to" in " ".join(said))
            in_git = name in merged and self._is_in_git(content)
            assert content in kept or recoverable or in_git, f"{name} is lost"

    def _is_in_git(self, content):
        for folder in (self.top, self.top / "lib"):
            for form in (content, content.replace(b"\r\n", b"\n")):
                with suppress(AssertionError, OSError):
                    return git(folder, "cat-file", "-t", object_id(form))
        return False

    def _check_start(self, what, excused=()):
        now = exactly(self.folder)
        for name, content in self.theirs.items():
            assert now.pop(name, (0, None))[1] == content, f"{what}, and a person's {name} changed"
        for name in now.keys() | self.start.keys():
            near = any(name.startswith(each) or each.startswith(name) for each in excused)
            assert near or now.get(name) == self.start.get(name), f"{what}, but {name} differs"

    async def play(self):
        deeds = {self.command: 8, self.edit: 3, self.undo: 2, self.stop: 2, self.fork: 1}
        deeds |= {self.crash: 0.7, self.job: 0.7, self.merge: 0.7}
        await self.run.effect({})
        for deed in self.random.choices(
            list(deeds), list(deeds.values()), k=self.random.randint(1, 7)
        ):
            self._meddle(between=True)
            self.story.append(deed.__name__)
            await deed()
        await self.run.journal.flush()
        changes = self.run.patch()
        if not (self.mixed or changes.files or changes.notes):
            self._check_start("diff reports no change")
        self.story.append("undo")
        undone = await self.undo(last=True)
        if undone and undone.whole and not self.mixed:
            named = [path for gap in self._gaps() for path in gap.paths]
            if not self._was_blind():
                self._check_start("undo succeeded", excused=named)
                self.seen["starting trees compared"] += 1


async def play(seed, root):
    """Returns a count of what happened."""
    with ExitStack() as stack:
        for module, name, value in LIMITS:
            stack.enter_context(patch.object(module, name, value))
        store = stack.enter_context(open_store(str(Path(root, "home", "store.db"))))
        sequence = Sequence(seed, Path(root), store)
        try:
            await sequence.play()
        except Exception as error:
            error.add_note("\n".join([f"seed {seed}", *sequence.story]))
            raise
        return sequence.seen
