"""Whether a fork's call names the folder of a run that it was forked from.

A fork inherits a conversation and results that are full of its parent's absolute paths. What
they name is the parent's to change, so no rule and no `--yes` covers it.
"""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from urllib.parse import unquote

from playbill_events.base import Json
from playbill_projections.run_state import RunState

_QUOTING = re.compile(r"""["'\\]""")
_WORD = re.compile(r"[^\s=:,;|&<>()`]+")
_NAME_ENDS = r"(?![\w-]|\.\w)"
_MID_PATH = re.compile(r"[\w.~)}\]*]\Z")
_OPTION = re.compile(r"(?<!\S)-\w+\Z")
_HOME = re.compile(r"(?:~|\$HOME|\$\{HOME\})(?=/|\Z)")
_HERE = re.compile(r"\A(?:\$PWD|\$\{PWD\})(?=/)")
_LONGEST_PATH = 4096


def objection(run: RunState, folder: str) -> str:
    if run.trial and folder in run.trial.folders:
        return f"it names {folder}, the folder of the run whose work this one does again"
    return f"it names {folder}, the folder of a run that this one was forked from"


def in_text(run: RunState, data: Json) -> str:
    """The parent's folder that some string of the data spells out, or nothing."""
    own = run.settings.workspace
    for text in _texts(data):
        for folder in run.parent_folders:
            for spell in (str, _unquoted, unquote):
                if _spells(spell(text), spell(folder), spell(own)):
                    return folder
    return ""


def in_paths(
    run: RunState,
    paths: Iterable[str],
    directory: str,
    home: str = "",
    resolve: Callable[[str], str] = posixpath.normpath,
) -> str:
    """The parent's folder into which one of the paths leads from `directory`, or nothing.

    A decision can neither follow links nor know the home, so it leaves those two out. Any folder
    above a parent's may then be the home.
    """
    # Where one of these folders holds another, a path belongs to the inner one.
    folders = sorted((run.settings.workspace, *run.parent_folders), key=len, reverse=True)
    homes = [home] if home else [above for f in run.parent_folders for above in _above(f)]
    for path in dict.fromkeys(paths):
        if len(path) > _LONGEST_PATH or "\0" in path:
            continue
        tilde = _HOME.match(path)
        meanings = [each + path[tilde.end() :] for each in homes] if tilde else [path]
        for meant in meanings:
            real = resolve(posixpath.join(directory, _HERE.sub(".", meant)))
            holder = next((f for f in folders if f"{real}/".startswith(f"{f.rstrip('/')}/")), "")
            if holder in run.parent_folders:
                return holder
    return ""


def words_in(data: Json) -> Iterator[str]:
    """What a command, or any tool whose arguments we do not know, might take for a path."""
    for text in _texts(data):
        yield text
        yield from _WORD.findall(_unquoted(text))
        yield from (_unquoted(quoted[0]) for quoted in re.finditer(r"""(["']).*?\1""", text))


def _spells(text: str, folder: str, own: str) -> bool:
    inner = re.compile(re.escape(own) + _NAME_ENDS) if len(own) > len(folder) else None
    for found in re.finditer(re.escape(folder) + _NAME_ENDS, text):
        before = text[max(found.start() - 20, 0) : found.start()]
        # `src/app` does not name /app, but `-C/app` does.
        starts = not _MID_PATH.search(before) or _OPTION.search(before)
        if starts and not (inner and inner.match(text, found.start())):
            return True
    return False


def _above(folder: str) -> Iterator[str]:
    return (folder[:end] for end, char in enumerate(folder) if char == "/" and end)


def _unquoted(text: str) -> str:
    return _QUOTING.sub("", text)


def _texts(data: Json) -> Iterator[str]:
    if isinstance(data, str):
        yield data
    elif isinstance(data, dict | list | tuple):
        for item in data.items() if isinstance(data, dict) else data:
            yield from _texts(item)
