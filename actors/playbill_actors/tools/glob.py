"""The `glob` tool."""

import os
import re

from playbill_actors.permissions.rules import glob_matches
from playbill_actors.tools.arguments import Arguments, field, record
from playbill_actors.tools.listing import readable_files, shown_path
from playbill_actors.tools.output import clipped
from playbill_actors.tools.paths import locate, relocate
from playbill_actors.tools.protocol import Tool, ToolContext, ToolOutcome
from playbill_events.messages import ToolCall, ToolSpec
from playbill_events.tools import ToolInspected

MAX_PATHS = 500


class Glob(Tool):
    repeatable = True
    spec = ToolSpec(
        "glob",
        "List the files whose paths match a pattern, less those that git ignores.",
        record(
            {"pattern": field("string", "Such as src/**/*.py or **/*.{js,ts}.")},
            {"path": field("string", "Where it starts; the working directory by default.")},
        ),
    )

    def _split(self, call: ToolCall) -> tuple[str, str]:
        """The folder that the pattern cannot leave, and the rest of it."""
        arguments = Arguments.of(call, self.spec)
        pattern = os.path.join(arguments.text("path", ""), arguments.text("pattern"))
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
            return ToolOutcome(f"No files match.{hint}")
        more = len(paths) - MAX_PATHS
        footer = f"[… and {more:,} more. Narrow the pattern.]" if more > 0 else ""
        listing = "\n".join(shown_path(context, path) for path in paths[:MAX_PATHS])
        return clipped(context, listing, footer=footer)
