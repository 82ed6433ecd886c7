"""The `openai-agents` package's applier is the oracle."""

import runpy
from importlib.util import find_spec
from pathlib import Path
from random import Random

import pytest

from playbill_actors.tools.patch_format import created, patched, read_hunks

# The package as a whole takes seconds to import.
oracle = runpy.run_path(str(Path(find_spec("agents").origin).with_name("apply_diff.py")))
LINES = ["a", "b", "c", "def f():", "  a", "a ", "", "class K:", "  b", "d", "e", "é"]


def verdict(apply):
    try:
        return apply()
    except ValueError:
        return None


def some_patch(random, lines):
    diff, at = [], 0
    for _ in range(random.randint(1, 3)):
        at = random.randint(at if random.random() < 0.9 else 0, len(lines))
        above = lines[:at] if random.random() < 0.9 and at else LINES
        anchors = random.choice([0, 1, 1, 1, 2]) or len(diff[:1])
        diff += [random.choice(["@@", f"@@ {random.choice(above)}"]) for _ in range(anchors)]
        for line in (taken := lines[at : at + random.randint(0, 4)]):
            line = random.choice([line] * 8 + [line.strip(), line + " "])
            diff += [random.choice(" -") + line] + [f"+new {len(diff)}"] * (random.random() < 0.3)
        diff += [f"+new {len(diff)}"] * (not taken)
        if (at := at + len(taken)) == len(lines) and random.random() < 0.6:
            return "\n".join([*diff, "*** End of File"])
    return "\n".join(diff) + random.choice(["", "\n", "\n*** End Patch\n"])


def test_generated_patches_give_what_the_oracle_gives():
    random, applied = Random(1), 0
    for _ in range(5000):
        lines = random.choices(LINES, k=random.randint(0, 14))
        ends = random.choice([["\n"], ["\r\n"], ["\n", "\r\n"]])
        text = "".join(line + random.choice(ends) for line in lines)
        text, diff = (
            text.rstrip("\r\n") if random.random() < 0.2 else text,
            some_patch(random, lines),
        )
        ours = verdict(lambda: patched(text, read_hunks(diff)))  # noqa: B023
        assert ours == verdict(lambda: oracle["apply_diff"](text, diff)), (text, diff)  # noqa: B023
        applied += ours is not None
    assert 2500 < applied < 4900


@pytest.mark.parametrize("diff", ["", "+a", "+a\n+b\n", "+a\n+\n", "+a\r\n+b\r\n", "a", "+a\n\n+b"])
def test_a_new_file_is_what_the_oracle_makes(diff):
    assert verdict(lambda: created(diff)) == verdict(
        lambda: oracle["apply_diff"]("", diff, "create")
    )


@pytest.mark.parametrize(
    ("diff", "said"),
    [
        ("", "no lines"),
        ("@@\n-a\n+x\n*** Update File: other\n@@\n-b", "about one file"),
        ("@@ -1,2 +1,2 @@\n-a\n+x\nb", "cannot have the line 'b'"),
        ("@@\n a\n-z", "Hunk 1 needs 'z', and the file has no such line"),
        ("@@\n a\n-c", "do not follow each other"),
        ("@@\n-c\n@@\n-a", "Hunk 2 fits only above"),
        ("@@ a\n@@ z\n-c", "under 'z'"),
        ("-d", "only begins line 4"),
    ],
)
def test_a_patch_that_cannot_apply_says_why(diff, said):
    with pytest.raises(ValueError, match=said):
        patched("a\nb\nc\nd  # why\n", read_hunks(diff))
