"""The `grep` tool."""

import json
import re
import sys
import warnings
from pathlib import Path

import trio
from attrs import evolve

from playbill_actors.config.built_in_tools import GrepArguments
from playbill_actors.permissions.rules import glob_matches
from playbill_actors.tools.listing import readable_files, shown_path
from playbill_actors.tools.output import clipped
from playbill_actors.tools.paths import locate, relocate
from playbill_actors.tools.protocol import BuiltInTool, ToolContext, ToolError, ToolOutcome
from playbill_events.messages import ToolCall
from playbill_events.tools import Found, ToolInspected

MAX_MATCHES = 200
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
        found = await _search(arguments.pattern, paths)
        for path in {path for path, _, _ in found}:
            context.run_context.env_files.learn_file(path)
        lines = []
        for path, number, text in found[:MAX_MATCHES]:
            text = context.run_context.secrets.redact(text)
            cut = text if len(text) <= MAX_LINE else f"{text[:MAX_LINE]}…"
            lines.append(f"{shown_path(context, path)}:{number}:{cut}")
        footer = "[More lines match. Narrow the search.]" if len(found) > MAX_MATCHES else ""
        outcome = clipped(context, "\n".join(lines) or "No matches.", footer=footer)
        return evolve(outcome, found=Found(len(lines), "line", bool(footer)))


async def _search(pattern: str, paths: list[str]) -> list[tuple[str, int, str]]:
    request = {"pattern": pattern, "paths": paths, "limit": MAX_MATCHES + 1, "seconds": TIMEOUT + 5}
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
        return [(path, number, text) for path, number, text in json.loads(worker.stdout)]
    raise ToolError(f"The search took over {TIMEOUT} s. Use a simpler pattern or a smaller path.")
