"""Reads a backlog as people save it: a Markdown list, a task a line, or a folder of files."""

import os
import re
from collections.abc import Callable, Iterator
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


def read_tasks(path: Path, warn: Warn = lambda doubt: None) -> list[str]:
    """The open tasks of a file or a folder; `-` is stdin. Raises UsageError if there is none.

    `warn` is told where the writer may have meant something else.
    """
    name = "stdin" if str(path) == "-" else str(path)
    if os.path.isdir(path):
        return _from_folder(path)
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
    lines = re.split(r"\r\n?|\n", _FRONT_MATTER.sub("", without_colours(text)))
    if len(lines) > MAX_LINES:
        raise UsageError(f"it has more than the limit of {MAX_LINES:,} lines. Split it.")
    blocks = list(_blocks([line.rstrip() for line in lines]))
    read = _items if any(block.kind == "list_item" for block in blocks) else _lines
    tasks = [task for each in read(blocks, warn) if (task := _if_open(each))]
    if len(tasks) > MAX_TASKS:
        raise UsageError(f"it has more than the limit of {MAX_TASKS:,} tasks. Split it.")
    return tasks


def _blocks(lines: list[str]) -> Iterator[_Block]:
    from markdown_it import MarkdownIt

    parser = MarkdownIt("commonmark").enable("table").disable(["code", "inline", "reference"])
    for token in parser.parse("\n".join(_as_markdown(lines))):
        kind = token.type.removesuffix("_open")
        if token.map and token.level == (kind == "list_item") and not kind.endswith("_list"):
            own = lines[token.map[0] : token.map[1]]
            # A rule under several lines parts them from the next, and makes no heading of them.
            underlined = kind == "heading" and len(own) > 2
            yield _Block("paragraph", own[:-1]) if underlined else _Block(kind, own)


def _as_markdown(lines: list[str]) -> Iterator[str]:
    """The same lines, with each list written so that Markdown takes it for one."""
    lines = [_bulleted(line.replace("\xa0", " ").expandtabs(4)) for line in lines]
    margin = min((_indent(line) for line in lines if _MARKER.match(line)), default=0)
    for line in lines:
        # After a sentence, only a list that starts at 1 counts.
        yield _NUMBER.sub(lambda n: "1".zfill(len(n[0])), line[min(margin, _indent(line)) :])


def _indent(line: str) -> int:
    return len(wide := line.expandtabs(4)) - len(wide.lstrip())


def _bulleted(line: str) -> str:
    return _ODD_BULLET.sub(r"\1- ", line)


def _items(blocks: list[_Block], warn: Warn) -> Iterator[str]:
    """An item takes the code right after it, and what is indented too little for Markdown."""
    items: list[_Block] = []
    prose: list[str] = []
    last = None
    for block in blocks:
        if last and (block.kind == "fence" or block.indent > last.indent + 1):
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
        yield "\n".join([_MARKER.sub("", _bulleted(first.lstrip())), dedent("\n".join(rest))])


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
        elif block.kind not in ("heading", "hr") and not block.lines[0].lstrip().startswith("<!--"):
            tasks += [line for line in block.lines if line.strip()]
    return iter(tasks)


def _if_open(task: str) -> str:
    """Its text without the check box. Nothing if it is ticked or struck out."""
    task = task.strip()
    if box := _BOX.match(task):
        task = "" if box[1] else task[box.end() :]
    return "" if _STRUCK.fullmatch(task.partition("\n")[0]) else task


def _from_folder(folder: Path) -> list[str]:
    try:
        names = [name for name in os.listdir(folder) if not _LITTER.fullmatch(name)]
    except OSError as error:
        raise UsageError(cannot(f"read {folder}", error)) from None
    files = [folder / name for name in sorted(names, key=_by_number) if (folder / name).is_file()]
    if not files:
        raise UsageError(f"The folder {folder} has no task. Put a file in it for each.")
    if len(files) > MAX_TASKS:
        raise UsageError(f"{folder} has more than the limit of {MAX_TASKS:,} tasks. Split it.")
    return [_whole_file(file) for file in files]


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
