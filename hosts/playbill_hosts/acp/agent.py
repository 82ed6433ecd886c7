"""The methods that an editor calls, in version 1 of the Agent Client Protocol."""

from functools import partial
from pathlib import Path

import trio
from attrs import astuple, evolve

from playbill_actors.config.version import VERSION
from playbill_actors.host.meaning import Suspend
from playbill_actors.runs.names import new_id
from playbill_actors.runs.options import ProgramInput
from playbill_events.base import Json
from playbill_events.errors import quoted
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo
from playbill_hosts.acp import params
from playbill_hosts.acp.content import files_in, read_prompt
from playbill_hosts.acp.offers import mode_state
from playbill_hosts.acp.rpc import INVALID_PARAMS, NOT_FOUND, Call, Method, Peer, RpcError
from playbill_hosts.acp.session import EditorSession
from playbill_hosts.acp.updates import EDITOR
from playbill_hosts.api.serve_options import ServeOptions
from playbill_hosts.api.supervisor import Supervisor
from playbill_projections.modes import MODES

PROTOCOL_VERSION = 1
PAGE = 100


class AcpAgent:
    """One editor's connection: its open sessions, and the methods that it may call."""

    def __init__(
        self, peer: Peer, store: Store, served: ServeOptions, nursery: trio.Nursery
    ) -> None:
        self._peer, self._store, self._served = peer, store, served
        self._supervisor = Supervisor(nursery, store, EDITOR, served.options, served.credentials)
        self._sessions: dict[str, EditorSession] = {}
        self._forms = False
        self.methods: dict[str, Method] = {
            "initialize": self._initialize,
            "session/new": self._new,
            "session/load": partial(self._load, replay=True),
            "session/resume": partial(self._load, replay=False),
            "session/list": self._list,
            "session/prompt": self._prompt,
            "session/set_mode": self._set_mode,
            "session/cancel": self._cancel,
            "session/close": self._close,
        }

    async def close(self, *, signalled: bool = False) -> None:
        """An editor that leaves refuses what is open. A signal leaves it open."""
        for session in self._sessions.values():
            session.announced.set()
        await self._supervisor.stop(Suspend() if signalled else None)

    async def _initialize(self, call: Call) -> Json:
        # The protocol has us name our version whatever was asked for; the client then decides.
        abilities = params.read(params.Greeting, call.params).client_capabilities
        self._forms = abilities.elicitation.get("form") is not None
        return {
            "protocolVersion": PROTOCOL_VERSION,
            "agentInfo": {"name": "playbill", "title": "Playbill", "version": VERSION},
            "agentCapabilities": {
                "loadSession": True,
                "promptCapabilities": {"image": True, "embeddedContext": True},
                "sessionCapabilities": {"list": {}, "resume": {}, "close": {}},
            },
            "authMethods": [],
        }

    async def _new(self, call: Call) -> Json:
        session_id = self._served.options.run_id or f"acp-{new_id()[:8]}"
        if session_id in self._sessions:
            raise RpcError(INVALID_PARAMS, f"The run id {quoted(session_id)} is taken.")
        served = evolve(self._served, options=evolve(self._options_for(call), run_id=session_id))
        session = self._open(session_id, served, call)
        # Any other program would set to work at once, so it starts with the first prompt.
        if (await trio.to_thread.run_sync(served.describe, served.program)).converses:
            await session.go_live()
        self._sessions[session_id] = session
        return {"sessionId": session_id, "modes": mode_state(await session.mode())}

    async def _load(self, call: Call, *, replay: bool) -> Json:
        session_id = params.read(params.SessionName, call.params).session_id
        options = self._options_for(call)
        found = await trio.to_thread.run_sync(self._store.runs)
        info = next((info for info in found if info.id == session_id), None)
        if info is None:
            raise RpcError(NOT_FOUND, f"There is no run {quoted(session_id[:100])}.")
        if not self._belongs(info, Path(options.install_dir or "")):
            place = info.workspace or "another machine"
            raise RpcError(INVALID_PARAMS, f"Run {info.id} belongs to {place}. Open it there.")
        if earlier := self._sessions.pop(session_id, None):
            await earlier.close()
        session = self._open(session_id, evolve(self._served, options=options), call)
        await session.catch_up(shown=replay)
        self._sessions[session_id] = session
        return {"modes": mode_state(await session.mode())}

    async def _list(self, call: Call) -> Json:
        folder, cursor = astuple(params.read(params.ListFilter, call.params))
        runs = [info for info in await trio.to_thread.run_sync(self._store.runs) if info.workspace]
        if folder:
            runs = [info for info in runs if Path(info.workspace) == Path(folder).resolve()]
        if cursor:
            runs = [info for info in runs if info.created < cursor]
        sessions = [
            {
                "sessionId": info.id,
                "cwd": info.workspace,
                "title": f"{info.summary.get('program') or 'agent'} {info.id}",
                "updatedAt": info.summary.get("updated"),
            }
            for info in runs[:PAGE]
        ]
        more = {"nextCursor": runs[PAGE - 1].created} if len(runs) > PAGE else {}
        return {"sessions": sessions, **more}

    async def _prompt(self, call: Call) -> Json:
        session = self._session(call)
        blocks = params.read(params.PromptBlocks, call.params).prompt
        submit = read_prompt(blocks)
        if files := files_in(blocks):
            await session.check_attachments(files)
        return {"stopReason": await session.prompt(submit)}

    async def _set_mode(self, call: Call) -> Json:
        session, mode = self._session(call), params.read(params.ModeChoice, call.params).mode_id
        if mode not in MODES:
            raise RpcError(INVALID_PARAMS, f'"modeId" is one of {", ".join(MODES)}.')
        await session.set_mode(mode)
        return {}

    async def _cancel(self, call: Call) -> Json:
        self._session(call).cancel()
        return {}

    async def _close(self, call: Call) -> Json:
        session = self._sessions.pop(self._session(call).id)
        session.cancel()
        await session.close()
        return {}

    def _session(self, call: Call) -> EditorSession:
        session_id = params.read(params.SessionName, call.params).session_id
        if session_id not in self._sessions:
            raise RpcError(NOT_FOUND, f"There is no open session {quoted(session_id[:100])}.")
        return self._sessions[session_id]

    def _open(self, session_id: str, served: ServeOptions, call: Call) -> EditorSession:
        session = EditorSession(session_id, served, self._peer, self._supervisor, forms=self._forms)

        async def announce() -> None:
            try:
                await session.offer_commands()
            finally:
                session.announced.set()

        call.afterwards.append(announce)
        return session

    def _options_for(self, call: Call) -> ProgramInput:
        setup = params.read(params.SessionSetup, call.params)
        folder = Path(setup.cwd)
        if not folder.is_absolute() or "\0" in str(folder):
            raise RpcError(INVALID_PARAMS, '"cwd" must be an absolute path.')
        servers = {
            server.name: {
                "command": server.command,
                "args": server.args,
                "env": {variable.name: variable.value for variable in server.env},
            }
            for server in setup.mcp_servers
        }
        return evolve(self._served.options, install_dir=folder.resolve(), mcp_servers=servers)

    def _belongs(self, info: RunInfo, folder: Path) -> bool:
        """A fork or a worktree lives in Playbill's own folder, and opens from any project."""
        workspace = Path(info.workspace)
        return workspace == folder or workspace.is_relative_to(self._served.home.data.resolve())
