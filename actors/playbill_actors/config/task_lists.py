"""Reads a backlog or a checklist as people save it: a Markdown list, an item a line, a folder."""

import os
import re
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path
from textwrap import dedent
from typing import TypeAlias

from playbill_actors.config.reading import read_stdin, read_text
from playbill_events.classes import frozen
from playbill_events.errors import UsageError, cannot
from playbill_projections.text import count, one_line, without_colours

MAX_TASKS = 1000
MAX_LINES = 20_000
MAX_BYTES = 1_000_000

_FRONT_MATTER = re.compile(r"\A---[ \t]*\n([\w-]+:.*?)\n---[ \t]*$", re.DOTALL | re.MULTILINE)
_ODD_BULLET = re.compile(r"^( *)(?:[•◦‣▪●·–—]\s+|-(?=\[.?\])|(?=\[[ xX]?\]\s|[☐☑☒✅]))")
_NUMBER = re.compile(r"^\d{1,3}(?=[.)] )")
_MARKER = re.compile(r"^ *(?:[-*+]|\d+[.)])(?:\s+|$)")
_BOX = re.compile(r"(?:\[\s?\]|☐|(\[\s?[xX✓✔-]\s?\]|[☑☒✅]))\ufe0f?(?:\s+|$|(?<=[☐☑☒✅])|(?=\w))")
_WRAPPER = re.compile(r"</?(?:details|summary|div)\b")
_STRUCK = re.compile(r"~~[^~]+~~\.?")
_LITTER = re.compile(r"[.#].*|.*~|Thumbs\.db|desktop\.ini|(?i:readme)(\.\w+)?", re.DOTALL)

Warn: TypeAlias = Callable[[str], None]


@frozen
class _Block:
    """An item of an outermost list, or whatever stands between such lists."""

    kind: str
    lines: list[str]

    @property
    def indent(self) -> int:
        return _indent(self.lines[0])


def task_files(path: Path) -> list[Path]:
    """Those that `read_tasks` reads."""
    return _files_in(path) if os.path.isdir(path) else [path] * (str(path) != "-")


def read_tasks(path: Path, warn: Warn = lambda doubt: None) -> list[str]:
    """The open tasks of a file or a folder; `-` is stdin. Raises UsageError if there is none.

    `warn` is told where the writer may have meant something else.
    """
    name = "stdin" if str(path) == "-" else str(path)
    if os.path.isdir(path):
        return [_whole_file(file) for file in _files_in(path)]
    text = read_stdin("The list") if str(path) == "-" else read_text(path, MAX_BYTES)
    try:
        tasks = tasks_in(text, lambda doubt: warn(f"{name} {doubt}"))
    except UsageError as error:
        raise UsageError(f"{name}: {error}") from None
    if not tasks:
        raise UsageError(
            f"{name} has no task to do. Write a Markdown list, or one task a line. Headings and "
            "ticked items are skipped."
        )
    return tasks


def tasks_in(text: str, warn: Warn = lambda doubt: None) -> list[str]:
    """The items of its lists that are not ticked, or its lines if it has no list."""
    if "\0" in text:
        raise UsageError("it is not text. Save the tasks as Markdown or plain text.")
    if len(text) > MAX_BYTES:
        raise UsageError(f"it is larger than the limit of {MAX_BYTES:,} bytes.")
    blocks = list(_blocks(_lines_of(text)))
    read = _items if any(block.kind == "list_item" for block in blocks) else _lines
    tasks = [task for each in read(blocks, warn) if (task := _if_open(each))]
    if len(tasks) > MAX_TASKS:
        raise UsageError(f"it has more than the limit of {MAX_TASKS:,} tasks. Split it.")
    return tasks


def checks_in(text: str) -> list[str]:
    """Every item, each on one line. To an audit a tick is only a claim, and nested items count."""
    lines = _lines_of(text)
    blocks = list(_blocks(lines, nested=True))
    if any(each.kind == "list_item" and _MARKER.match(each.lines[0].lstrip()) for each in blocks):
        items = list(_items(blocks, lambda doubt: None, nested=True))
    else:
        said = (line for each in blocks if _is_said(each) for line in each.lines)
        items = [_unmarked(line) for line in said if not line.lstrip().startswith("#")]
    bare = (item[box.end() :] if (box := _BOX.match(item)) else item for item in items)
    return [check for item in bare if (check := re.sub(r"\s*\n\s*", " ", item.strip()))]


def _lines_of(text: str) -> list[str]:
    lines = re.split(r"\r\n?|\n", _FRONT_MATTER.sub("", without_colours(text)))
    if len(lines) > MAX_LINES:
        raise UsageError(f"it has more than the limit of {MAX_LINES:,} lines. Split it.")
    return [line.rstrip() for line in lines]


def _blocks(lines: list[str], *, nested: bool = False) -> Iterator[_Block]:
    """With `nested`, each bullet outside code and comments starts an item, whatever its indent."""
    from markdown_it import MarkdownIt

    parser = MarkdownIt("commonmark").enable("table").disable(["code", "inline", "reference"])
    written = list(_as_markdown(lines))
    tokens = parser.parse("\n".join(written))
    starts = {at for at, line in enumerate(written) if nested and _has_item(line)}
    for token in tokens:
        if token.map and token.type in ("fence", "html_block", "hr"):
            starts.difference_update(range(*token.map))
    for token in tokens:
        kind = token.type.removesuffix("_open")
        if token.map and token.level == (kind == "list_item") and not kind.endswith("_list"):
            start, end = token.map
            if kind == "heading" and end - start > 2:
                # A rule under several lines parts them from the next, and makes no heading of them.
                kind, end = "paragraph", end - 1
            inner = (at for at in range(start + 1, end) if at in starts)
            for first, last in pairwise([start, *inner, end]):
                yield _Block("list_item" if first in starts else kind, lines[first:last])


def _has_item(line: str) -> bool:
    return bool(_MARKER.match(line) and _MARKER.sub("", line))


def _as_markdown(lines: list[str]) -> Iterator[str]:
    """The same lines, with each list written so that Markdown takes it for one."""
    lines = [_bulleted(line.replace("\xa0", " ").expandtabs(4)) for line in lines]
    margin = min((_indent(line) for line in lines if _MARKER.match(line)), default=0)
    for line in lines:
        # Markdown would take a list right under such a tag for HTML.
        line = "<!-- -->" if _WRAPPER.match(line) else line
        # After a sentence, only a list that starts at 1 counts.
        yield _NUMBER.sub(lambda n: "1".zfill(len(n[0])), line[min(margin, _indent(line)) :])


def _indent(line: str) -> int:
    return len(wide := line.expandtabs(4)) - len(wide.lstrip())


def _bulleted(line: str) -> str:
    return _ODD_BULLET.sub(r"\1- ", line)


def _items(blocks: list[_Block], warn: Warn, *, nested: bool = False) -> Iterator[str]:
    """An item takes the code right after it, and what is indented too little for Markdown."""
    items: list[_Block] = []
    prose: list[str] = []
    last = None
    for block in blocks:
        apart = nested and block.kind == "list_item"
        if last and not apart and (block.kind == "fence" or block.indent > last.indent + 1):
            gap = [""] * (block.kind == "paragraph" and bool(last.lines[-1].strip()))
            last.lines.extend([*gap, *block.lines])
        elif last := block if block.kind == "list_item" else None:
            items.append(block)
        elif block.kind == "paragraph":
            prose += block.lines
    if len(prose) > len(items):
        warn(
            f"has a list, so its {count(len(prose), 'other line')} of text are in no task, from "
            f'"{one_line(prose[0], 40)}" on. Indent a line under an item to add it to that task.'
        )
    for item in items:
        first, *rest = item.lines
        yield "\n".join([_unmarked(first), dedent("\n".join(rest))])


def _unmarked(line: str) -> str:
    return _MARKER.sub("", _bulleted(line.lstrip()))


def _is_said(block: _Block) -> bool:
    return block.kind not in ("heading", "hr") and not block.lines[0].lstrip().startswith("<!--")


def _lines(blocks: list[_Block], warn: Warn) -> Iterator[str]:
    if (headings := sum(block.kind == "heading" for block in blocks)) > 1:
        warn(
            f"has no list, so each line is a task and its {headings} headings are skipped. For "
            "tasks of several lines, write a list, or a folder with a file for each."
        )
    tasks: list[str] = []
    for block in blocks:
        if block.kind == "table":
            raise UsageError("it has a table and no list. Write each task as an item of a list.")
        if block.kind == "fence" and tasks:
            tasks[-1] += "\n" + "\n".join(block.lines)
        elif _is_said(block):
            tasks += [line for line in block.lines if line.strip()]
    return iter(tasks)


def _if_open(task: str) -> str:
    """Its text without the check box. Nothing if it is ticked or struck out."""
    task = task.strip()
    if box := _BOX.match(task):
        task = "" if box[1] else task[box.end() :]
    return "" if _STRUCK.fullmatch(task.partition("\n")[0]) else task


def _files_in(folder: Path) -> list[Path]:
    try:
        names = [name for name in os.listdir(folder) if not _LITTER.fullmatch(name)]
    except OSError as error:
        raise UsageError(cannot(f"read {folder}", error)) from None
    files = [folder / name for name in sorted(names, key=_by_number) if (folder / name).is_file()]
    if not files:
        raise UsageError(f"The folder {folder} has no task. Put a file in it for each.")
    if len(files) > MAX_TASKS:
        raise UsageError(f"{folder} has more than the limit of {MAX_TASKS:,} tasks. Split it.")
    return files


def _whole_file(path: Path) -> str:
    text = without_colours(read_text(path, MAX_BYTES)).strip()
    if not text or "\0" in text:
        what = "is not text" if text else "is empty"
        raise UsageError(f"{path} {what}. Each file is a task, so move it out of the folder.")
    if matter := _FRONT_MATTER.match(text):
        # The first line becomes the title, so the front matter goes last.
        return f"{text[matter.end() :]}\n\n{matter[1]}".strip()
    return text


def _by_number(name: str) -> list[str]:
    """So that 2.md comes before 10.md."""
    return [re.sub(r"\d+", lambda number: number[0].zfill(20), name.casefold()), name]
