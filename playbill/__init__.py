"""Playbill runs coding agents as programs and keeps every run as an append-only log.

The names here, in `playbill.testing` and in `playbill.frontend` are the whole public surface.
Each is imported on first use, so that the command line starts quickly.
"""

from importlib import import_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from playbill_actors.agent.signals import AgentSignals as AgentSignals
    from playbill_actors.credentials.protocol import Credentials as Credentials
    from playbill_actors.credentials.protocol import CredentialsProvider as CredentialsProvider
    from playbill_actors.permissions.tool_names import TOOL_NAMES as TOOL_NAMES
    from playbill_actors.runs.options import DEFAULT_BINDING as DEFAULT_BINDING
    from playbill_actors.runs.options import ProgramInput as ProgramInput
    from playbill_events.errors import PlaybillError as PlaybillError
    from playbill_events.errors import RunHeld as RunHeld
    from playbill_events.errors import UsageError as UsageError
    from playbill_events.messages import Image as Image
    from playbill_events.requests import Question as Question
    from playbill_events.run import RunOutcome as RunOutcome
    from playbill_events.settings import Binding as Binding
    from playbill_hosts.api.abort import AbortSignal as AbortSignal
    from playbill_hosts.api.answerers import StepRequest as StepRequest
    from playbill_hosts.api.results import EventRecord as EventRecord
    from playbill_hosts.api.results import ProgramOutcome as ProgramOutcome
    from playbill_hosts.api.results import ProgramProgress as ProgramProgress
    from playbill_hosts.api.results import RunResult as RunResult
    from playbill_hosts.api.running import RunConfig as RunConfig
    from playbill_hosts.api.running import RunInput as RunInput
    from playbill_hosts.api.running import run_agent as run_agent
    from playbill_hosts.api.running import run_agent_sync as run_agent_sync
    from playbill_hosts.api.running import run_program as run_program
    from playbill_hosts.api.running import run_program_sync as run_program_sync
    from playbill_hosts.api.sign_in import ApiKeys as ApiKeys
    from playbill_hosts.api.sign_in import OAuthProvider as OAuthProvider
    from playbill_hosts.api.task import Task as Task
    from playbill_hosts.cli.wizard import main as main

_HOMES = {
    "playbill_actors.agent.signals": "AgentSignals",
    "playbill_actors.credentials.protocol": "Credentials CredentialsProvider",
    "playbill_actors.permissions.tool_names": "TOOL_NAMES",
    "playbill_actors.runs.options": "DEFAULT_BINDING ProgramInput",
    "playbill_events.errors": "PlaybillError RunHeld UsageError",
    "playbill_events.messages": "Image",
    "playbill_events.requests": "Question",
    "playbill_events.run": "RunOutcome",
    "playbill_events.settings": "Binding",
    "playbill_hosts.api.abort": "AbortSignal",
    "playbill_hosts.api.answerers": "StepRequest",
    "playbill_hosts.api.results": "EventRecord ProgramOutcome ProgramProgress RunResult",
    "playbill_hosts.api.running": (
        "RunConfig RunInput run_agent run_agent_sync run_program run_program_sync"
    ),
    "playbill_hosts.api.sign_in": "ApiKeys OAuthProvider",
    "playbill_hosts.api.task": "Task",
    "playbill_hosts.cli.wizard": "main",
}
_MODULES = {name: module for module, names in _HOMES.items() for name in names.split()}

if not TYPE_CHECKING:
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'playbill' has no attribute {name!r}")
        return getattr(import_module(_MODULES[name]), name)

    def __dir__() -> list[str]:
        return __all__
