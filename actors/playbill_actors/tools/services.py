"""What the tools of one run share."""

import os
from collections.abc import Awaitable, Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import trio

from playbill_actors.config.python_tools import ToolFunction
from playbill_actors.config.roots import top_of
from playbill_actors.runtime.context import RunContext
from playbill_actors.tools.definitions import Definition, find_skills
from playbill_actors.tools.mcp_config import ServerConfig, find_servers
from playbill_actors.tools.project_files import CommittedFiles, ProjectFiles
from playbill_actors.tools.subagents import SubagentKind, find_kinds
from playbill_actors.triggers.keeping import Triggers

if TYPE_CHECKING:
    from playbill_actors.tools.mcp_servers import McpConnection

InLoop: TypeAlias = Callable[[Callable[[], Awaitable[Any]]], Awaitable[Any]]
"""Awaits a function in the loop of the run's caller. Gives None if that loop cancelled it."""


class ToolServices:
    """Built once by the host. Files are read when a tool first needs them, and on each resume."""

    def __init__(
        self,
        context: RunContext,
        triggers: Triggers,
        functions: Mapping[str, ToolFunction],
        in_callers_loop: InLoop,
    ) -> None:
        self._context, self.triggers = context, triggers
        self.functions, self.in_callers_loop = functions, in_callers_loop
        self.connections: dict[str, McpConnection] = {}
        """The MCP servers that have been started, by name."""
        self.rewriting = trio.Lock()
        """Held while a file is rewritten: parallel agents may edit the same one."""
        self.roots: dict[str, str] = {}
        """What counts as the workspace, for each folder that an agent works in."""
        self._projects: dict[tuple[Path, str], ProjectFiles] = {}

    def project_files(self, folder: Path, commit: str) -> ProjectFiles:
        """The repository around a folder: as the commit has it, if one is named."""
        if (folder, commit) not in self._projects:
            top = top_of(folder.resolve(), self._context.environ.get("HOME", ""))
            files = CommittedFiles(top, commit) if commit else ProjectFiles(top)
            self._projects[folder, commit] = self._projects.setdefault((top, commit), files)
        return self._projects[folder, commit]

    @cached_property
    def skills(self) -> dict[str, Definition]:
        return find_skills(self._context)

    @cached_property
    def kinds(self) -> dict[str, SubagentKind]:
        return find_kinds(self._context)

    @cached_property
    def servers(self) -> dict[str, ServerConfig]:
        return find_servers(self._context)

    @cached_property
    def own_folders(self) -> set[str]:
        """Where Playbill keeps its store and its keys."""
        home = self._context.home
        return {os.path.realpath(folder) for folder in (home.data, home.config)}
