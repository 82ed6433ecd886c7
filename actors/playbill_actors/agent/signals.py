"""Markers with which an agent reports, each at the start of a line of its reply."""

import re
from enum import StrEnum


class AgentSignals(StrEnum):
    """Each marker line becomes an `agent.signalled` event; `ABORT` also ends the agent."""

    STATUS = "[STATUS]"
    TASK = "[TASK]"
    NOTICE = "[NOTICE]"
    ABORT = "[ABORT]"


MARKED_LINE = re.compile(rf"^({'|'.join(map(re.escape, AgentSignals))})(.*)", re.MULTILINE)
"""Its groups are the marker and the rest of the line."""
