"""Markers with which an agent reports, each at the start of a line of its reply."""

from enum import StrEnum


class AgentSignals(StrEnum):
    """Each marker line becomes an `agent.signalled` event; `ABORT` also ends the agent."""

    STATUS = "[STATUS]"
    TASK = "[TASK]"
    NOTICE = "[NOTICE]"
    ABORT = "[ABORT]"
