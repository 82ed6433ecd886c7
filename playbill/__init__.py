"""Playbill runs coding agents as programs and keeps every run as an append-only log.

The names here, in `playbill.testing` and in `playbill.frontend` are the whole public surface.
Each is imported on first use, so that the command line starts quickly.
"""

from importlib import import_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from playbill.actors.agent.signals import AgentSignals as AgentSignals
    from playbill.actors.agent.tools.names import TOOL_NAMES as TOOL_NAMES
    from playbill.actors.credentials.protocol import Credentials as Credentials
    from playbill.actors.credentials.protocol import CredentialsProvider as CredentialsProvider
    from playbill.actors.orders import DEFAULT_BINDING as DEFAULT_BINDING
    from playbill.actors.orders import ProgramInput as ProgramInput
    from playbill.events.errors import PlaybillError as PlaybillError
    from playbill.events.errors import RunHeld as RunHeld
    from playbill.events.errors import UsageError as UsageError
    from playbill.events.messages import Image as Image
    from playbill.events.requests import Question as Question
    from playbill.events.run import RunOutcome as RunOutcome
    from playbill.events.settings import Binding as Binding
    from playbill.hosts.abort import AbortSignal as AbortSignal
    from playbill.hosts.answerers import StepRequest as StepRequest
    from playbill.hosts.api import RunConfig as RunConfig
    from playbill.hosts.api import RunInput as RunInput
    from playbill.hosts.api import run_agent as run_agent
    from playbill.hosts.api import run_agent_sync as run_agent_sync
    from playbill.hosts.api import run_program as run_program
    from playbill.hosts.api import run_program_sync as run_program_sync
    from playbill.hosts.results import EventRecord as EventRecord
    from playbill.hosts.results import ProgramOutcome as ProgramOutcome
    from playbill.hosts.results import ProgramProgress as ProgramProgress
    from playbill.hosts.results import RunResult as RunResult
    from playbill.hosts.sign_in import ApiKeys as ApiKeys
    from playbill.hosts.sign_in import OAuthProvider as OAuthProvider
    from playbill.hosts.task import Task as Task
    from playbill.hosts.wizard import main as main

_HOMES = {
    "actors.agent.signals": "AgentSignals",
    "actors.agent.tools.names": "TOOL_NAMES",
    "actors.credentials.protocol": "Credentials CredentialsProvider",
    "actors.orders": "DEFAULT_BINDING ProgramInput",
    "events.errors": "PlaybillError RunHeld UsageError",
    "events.messages": "Image",
    "events.requests": "Question",
    "events.run": "RunOutcome",
    "events.settings": "Binding",
    "hosts.abort": "AbortSignal",
    "hosts.answerers": "StepRequest",
    "hosts.api": "RunConfig RunInput run_agent run_agent_sync run_program run_program_sync",
    "hosts.results": "EventRecord ProgramOutcome ProgramProgress RunResult",
    "hosts.sign_in": "ApiKeys OAuthProvider",
    "hosts.task": "Task",
    "hosts.wizard": "main",
}
_MODULES = {name: module for module, names in _HOMES.items() for name in names.split()}

if not TYPE_CHECKING:
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'playbill' has no attribute {name!r}")
        return getattr(import_module(f"playbill.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
