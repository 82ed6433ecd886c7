"""The `grep` tool."""

import json
import re
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

import trio
from attrs import evolve

from playbill_actors.config.built_in_tools import MAX_CONTEXT, GrepArguments
from playbill_actors.permissions.rules import glob_matches
from playbill_actors.tools.grep_worker import Line
from playbill_actors.tools.listing import readable_files, shown_path
from playbill_actors.tools.output import clipped
from playbill_actors.tools.paths import locate, relocate
from playbill_actors.tools.protocol import BuiltInTool, ToolContext, ToolError, ToolOutcome
from playbill_events.messages import ToolCall
from playbill_events.tools import Found, ToolInspected

MAX_LINES = 200
MAX_LINE = 300
TIMEOUT = 20


class Grep(BuiltInTool[GrepArguments]):
    """`grep`: finds the lines that match a pattern."""

    repeatable = True

    async def inspect(self, call: ToolCall, context: ToolContext) -> ToolInspected:
        arguments = self.read(call)
        try:
            with warnings.catch_warnings(action="ignore"):
                re.compile(arguments.pattern)
        except (re.error, RecursionError, OverflowError) as error:
            raise ToolError(f"The pattern is not valid: {error}. Escape ( and [ with \\.") from None
        place = locate(context, call.name, "read", arguments.path)
        return ToolInspected(call.id, accesses=(place.access,))

    async def run(
        self, call: ToolCall, inspected: ToolInspected, context: ToolContext
    ) -> ToolOutcome:
        arguments = self.read(call)
        base = relocate(context, call.name, arguments.path, inspected)
        only = arguments.glob
        if base.path.is_file():
            paths = [str(base.path)]
        elif base.path.is_dir():
            paths = await readable_files(
                context, call.name, base, lambda path: not only or glob_matches(f"**/{only}", path)
            )
        else:
            raise ToolError(f"{base.shown} is no file or folder.")
        found = await _search(arguments, paths)
        more, found = len(found) > MAX_LINES, found[:MAX_LINES]
        if arguments.files_only:
            lines, unit = [shown_path(context, path) for path, *_ in found], "files"
            counted = Found(len(found), "file", more)
        else:
            lines, unit = list(_shown(found, arguments, context)), "lines"
            counted = Found(sum(hit for *_, hit in found), "line", more)
        footer = f"[More {unit} match. Narrow the search.]" if more else ""
        outcome = clipped(context, "\n".join(lines) or "No matches.", footer=footer)
        return evolve(outcome, found=counted)


def _shown(found: list[Line], arguments: GrepArguments, context: ToolContext) -> Iterator[str]:
    for path in {path for path, *_ in found}:
        context.run_context.env_files.learn_file(path)
    following = None
    for path, number, text, hit in found:
        opens, shown = following != (path, number), shown_path(context, path)
        if arguments.context and opens and following:
            yield "--"
        following, text = (path, number + 1), context.run_context.secrets.redact(text)
        cut = text if len(text) <= MAX_LINE else f"{text[:MAX_LINE]}…"
        yield f"{shown}:{number}:{cut}" if hit else f"{shown}-" * opens + f"{number}-{cut}"


async def _search(arguments: GrepArguments, paths: list[str]) -> list[Line]:
    request = {
        "pattern": arguments.pattern,
        "flags": re.IGNORECASE if arguments.ignore_case else 0,
        "paths": paths,
        "context": 0 if arguments.files_only else min(arguments.context, MAX_CONTEXT),
        "each": 1 if arguments.files_only else None,
        "limit": MAX_LINES + 1,
        "seconds": TIMEOUT + 5,
    }
    with trio.move_on_after(TIMEOUT):
        worker = await trio.run_process(
            [sys.executable, "-I", "-S", str(Path(__file__).with_name("grep_worker.py"))],
            stdin=json.dumps(request).encode(),
            capture_stdout=True,
            capture_stderr=True,
            check=False,
            start_new_session=True,
        )
        if worker.returncode:
            raise ToolError(f"The search failed: {worker.stderr.decode(errors='replace')[-200:]}")
        return list(map(tuple, json.loads(worker.stdout)))
    raise ToolError(f"The search took over {TIMEOUT} s. Use a simpler pattern or a smaller path.")
