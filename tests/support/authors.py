"""A repository that real runs and a person both work in, with the author of each line known."""

import random
import shlex
from pathlib import Path

from playbill import Binding, ProgramInput, run_program_sync
from playbill_events.store.opening import open_store
from playbill_hosts.history.blame import blame
from tests.support.cli import tool
from tests.support.folders import write
from tests.support.landing import Project, shell


def text_of(lines):
    return "".join(f"{line}\n" for line in lines)


class Shop(Project):
    def act(self, name, *turns, folder=None, **options):
        """A run with these turns, in the person's own folder unless `worktree` is given."""
        model = Binding(self.model(name, [*turns, "Done."]))
        given = {"message": f"Do {name}", "run_id": name, "yes": True} | options
        result = run_program_sync(
            "task", ProgramInput(folder or self.folder, binding=model, **given)
        )
        assert result.outcome == "success", result

    def writes(self, name, files, **options):
        """A run that leaves these files, by one command."""
        commands = (f"printf %s {shlex.quote(text)} > {path}" for path, text in files.items())
        self.act(name, shell("; ".join(commands)), **options)

    def by_hand(self, files):
        write(self.folder, files)

    def read(self, path):
        return Path(self.folder, path).read_text()

    def blame(self, path, folder=None):
        with open_store(self.home.store) as store:
            return blame(store, Path(folder or self.folder, path))

    def credits(self, path, folder=None):
        """Each credited line's number, with its run."""
        lines = self.blame(path, folder).lines
        return {line.number: line.credited.run for line in lines if line.credited}


class Story:
    """Takes seeded turns. A file is a list of (text, author), and a person is None.

    Some lines copy another's text. None is put next to a line that is not unique, and the lines
    around it then stay, since otherwise the files themselves could not tell which is which.
    """

    def __init__(self, folder, seed):
        self.chance, self.told, self._lines, self._runs = random.Random(seed), [], 0, 0
        self.files = {name: self._new(None, 14) for name in ("one.py", "two.py")}
        self.twins, self.carried = set(), set()
        self.shop = Shop(folder, self._texts())
        self.commits = 0

    def _new(self, author, many):
        self._lines += many
        numbers = range(self._lines - many, self._lines)
        return [(f"value_{number} = compute({number})", author) for number in numbers]

    def _texts(self):
        return {name: text_of(text for text, _ in lines) for name, lines in self.files.items()}

    def _free(self, lines, length):
        """Where so many lines start that are not near a twin."""
        starts = range(len(lines) - length + 1)
        near = (lines[max(at - 2, 0) : at + length + 2] for at in starts)
        free = [at for at, some in enumerate(near) if self.twins.isdisjoint(t for t, _ in some)]
        return self.chance.choice(free) if free else None

    def _edit(self, author, hows=("add", "replace", "twin", "twin", "move", "carry")):
        lines, other = self.chance.sample(list(self.files.values()), 2)
        how, at = self.chance.choice(hows), self._free(lines, 2)
        if at is None or len(lines) < 8:
            lines += self._new(author, 6)
        elif how == "add":
            lines[at:at] = self._new(author, 3)
        elif how == "replace":
            lines[at : at + 1] = self._new(author, 2)
        elif how == "twin":
            far = [
                n for n in range(len(lines)) if abs(n - at) > 4 and lines[n][0] not in self.twins
            ]
            theirs = [n for n in far if lines[n][1]] or far
            if theirs:
                self.twins.add(text := lines[self.chance.choice(theirs)][0])
                lines[at + 1 : at + 1] = [(text, author)]
            lines += self._new(author, 2)
        else:
            block, lines[at : at + 2] = lines[at : at + 2], []
            self.carried.update(block if (how, author) == ("carry", None) else ())
            target = lines if how == "move" else other
            to = self._free(target, 0)
            to = len(target) if to is None else to
            target[to:to] = block
            lines += self._new(author, 2)
        self.told.append(f"{author or 'person'}: {how}")

    def _run(self, **options):
        self._runs += 1
        name, before = f"run{self._runs}", self._texts()
        self._edit(name)
        changed = {path: text for path, text in self._texts().items() if text != before[path]}
        if self.chance.random() < 0.5:
            self.shop.writes(name, changed, **options)
        else:
            reads = [tool("read_file", path=path) for path in changed]
            edits = [tool("write_file", path=path, content=text) for path, text in changed.items()]
            self.shop.act(name, *reads, *edits, **options)
        return name

    def run_in_place(self):
        self._run()

    def person_edits(self):
        self._edit(None)
        self.shop.by_hand(self._texts())

    def commit(self):
        self.shop.git("add", "--all")
        self.shop.git("commit", "--quiet", "--allow-empty", "--message", "By hand")
        self.commits += 1

    def land(self):
        self.commit()
        self.shop.land(self._run(worktree=True))
        self.commits += 1

    def squash(self):
        self.commit()
        back = self.chance.randint(1, min(self.commits, 3))
        self.shop.git("reset", "--soft", f"HEAD~{back}")
        self.commits -= back
        self.commit()

    def rebase(self):
        """Everything so far goes on top of someone's new first line."""
        self.commit()
        git, lines = self.shop.git, self.files["one.py"]
        git("checkout", "--quiet", "--detach", f"HEAD~{self.commits}")
        [line] = self._new(None, 1)
        self.shop.commit({"one.py": f"{line[0]}\n{self.shop.read('one.py')}"})
        onto = git("rev-parse", "HEAD")
        try:
            git("rebase", "--quiet", onto, "main")
            lines.insert(0, line)
            self.commits = int(git("rev-list", "--count", f"{onto}..main"))
        except AssertionError:  # Some commit changed the first line too.
            git("rebase", "--abort")
            git("checkout", "--quiet", "main")

    def step(self):
        usual = [self.run_in_place, self.person_edits] * 3 + [self.commit, self.land] * 2
        turn = self.chance.choice([*usual, self.squash, self.rebase])
        self.told.append(turn.__name__)
        turn()

    def mistakes(self):
        """The lines that `blame` gives to the wrong run, or to none.

        It may lose one that a person took to another file, if no commit has it in the first.
        """
        for name, lines in self.files.items():
            assert self.shop.read(name) == self._texts()[name], self.told
            credits = self.shop.credits(name)
            for number, line in enumerate(lines, 1):
                credit = credits.get(number)
                if credit != line[1] and (credit or line not in self.carried):
                    yield f"{name}:{number} {line} went to {credit}"
