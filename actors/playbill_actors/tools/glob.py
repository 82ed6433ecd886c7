"""The `glob` tool."""

import os
import re

from attrs import evolve

from playbill_actors.config.built_in_tools import GlobArguments
from playbill_actors.permissions.rules import glob_matches
from playbill_actors.tools.listing import readable_files, shown_path
from playbill_actors.tools.output import clipped
from playbill_actors.tools.paths import locate, relocate
from playbill_actors.tools.protocol import BuiltInTool, ToolContext, ToolOutcome
from playbill_events.messages import ToolCall
from playbill_events.tools import Found, ToolInspected

MAX_PATHS = 500


class Glob(BuiltInTool[GlobArguments]):
    """`glob`: finds files by name."""

    repeatable = True

    def _split(self, call: ToolCall) -> tuple[str, str]:
        """The folder that the pattern cannot leave, and the rest of it."""
        arguments = self.read(call)
        pattern = os.path.join(arguments.path, arguments.pattern)
        pattern += "**" if pattern.endswith("/") else ""
        cut = re.split(r"[*?\[{]", pattern)[0].rfind("/") + 1
        return pattern[:cut] or ".", pattern[cut:]

    async def inspect(self, call: ToolCall, context: ToolContext) -> ToolInspected:
        place = locate(context, call.name, "read", self._split(call)[0])
        return ToolInspected(call.id, accesses=(place.access,))

    async def run(
        self, call: ToolCall, inspected: ToolInspected, context: ToolContext
    ) -> ToolOutcome:
        folder, pattern = self._split(call)
        base = relocate(context, call.name, folder, inspected)
        paths = await readable_files(context, call.name, base, lambda p: glob_matches(pattern, p))
        if not paths:
            hint = "" if "**" in pattern else " To look in every folder, use **/."
            return ToolOutcome(f"No files match.{hint}", found=Found(0, "file"))
        more = len(paths) - MAX_PATHS
        footer = f"[… and {more:,} more. Narrow the pattern.]" if more > 0 else ""
        listing = "\n".join(shown_path(context, path) for path in paths[:MAX_PATHS])
        found = Found(min(len(paths), MAX_PATHS), "file", more > 0)
        return evolve(clipped(context, listing, footer=footer), found=found)
