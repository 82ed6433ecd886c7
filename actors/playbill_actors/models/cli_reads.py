"""Recognises the few commands that only read.

Codex has no other way to read a file, so a step without `shell` would leave it blind.
"""

import re
import shlex

from playbill_actors.vendor_clis.calls import Action

ADVICE = (
    "# Commands\nOnly commands that just read are allowed, in these plain forms, which may be "
    "joined by | and by nothing else: cat FILE, nl -ba FILE, sed -n 1,80p FILE, head -n 20 FILE, "
    "tail -n 20 FILE, wc -l FILE, ls -la DIR, rg -n PATTERN PATH, rg --files DIR, "
    "grep -rn PATTERN PATH. Use no wildcards, variables or redirections."
)

# A word that every shell takes literally.
_WORD = r"""(?:[\w./,:+@-]|'[^'\0]*'|"[^"$`\\!\0]*")++"""
_STAGE = rf"{_WORD}(?: +{_WORD})*+"
_PIPELINE = re.compile(rf"{_STAGE}(?: *\| *{_STAGE})*+")

# For each program, its harmless options: those that stand alone, and those that take a value.
_OPTIONS = {
    "cat": ("-n", ""),
    "nl": ("-ba", ""),
    "sed": ("-n", ""),
    "head": (r"-n?\d+", "-n|-c"),
    "tail": (r"-n?\d+", "-n|-c"),
    "wc": ("-[lwc]+", ""),
    "ls": ("-[la1hR]+", ""),
    "rg": (r"-[nilSFwc]+|-[ABC]\d+|--files|--hidden|--no-heading", "-[ABCgt]|--glob"),
    "grep": (r"-[nilrEFwcH]+|-[ABC]\d+", "-[ABC]"),
}


def as_reads(command: str) -> list[Action] | None:
    """What the command reads, or None unless it is certain to do nothing else."""
    if not _PIPELINE.fullmatch(command := command.strip()):
        return None
    actions: list[Action] = []
    for number, stage in enumerate(re.findall(_STAGE, command)):
        name, *words = shlex.split(stage)
        found = _stage(name, words, piped=number > 0) if name in _OPTIONS else None
        if found is None:
            return None
        actions += found
    return actions or None


def _stage(name: str, words: list[str], *, piped: bool) -> list[Action] | None:
    alone, valued = _OPTIONS[name]
    operands, options, rest = [], [], iter(words)
    for word in rest:
        if not word.startswith("-"):
            operands.append(word)
        # Some systems take an option after an operand as a file's name.
        elif operands and name != "rg":
            return None
        elif re.fullmatch(valued, word):
            next(rest, None)
        elif re.fullmatch(alone, word):
            options.append(word)
        else:
            return None
    if name == "ls" or "--files" in options:
        return [Action("find", folder, pattern="**") for folder in operands or ["."]]
    if name in ("rg", "grep"):
        if not operands:
            return None
        filters = piped and name == "rg"
        places = operands[1:] or ([] if filters else ["."])
        return [Action("search", place, pattern=operands[0]) for place in places]
    if name == "sed" and not (operands and re.fullmatch(r"\d+(,(\d+|\$))?p", operands.pop(0))):
        return None
    return [Action("read", path) for path in operands]
