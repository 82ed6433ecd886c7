"""What an agent is given again after a compaction, from the log and with no summariser's help.

To carry something more, add a function to `CARRIED`. These texts are part of `decide`.
"""

from collections.abc import Callable, Sequence

from playbill_actors.agent.state import AgentState
from playbill_projections.text import count, head_and_tail, one_line, some_names

LEAST = 400
"""Characters. An entry that would be cut to fewer is not worth giving."""


def carried(agent: AgentState, room: int) -> list[str]:
    return [text for part in CARRIED if (text := part(agent, room))]


def _request(agent: AgentState, room: int) -> str:
    return _titled("The request", head_and_tail("".join(agent.known.requests[:1]), room))


def _instructions(agent: AgentState, room: int) -> str:
    title = "Later requests and instructions, oldest first. Some may be done, and the latest wins"
    return _titled(title, _latest(agent.known.requests[1:], room))


def _answers(agent: AgentState, room: int) -> str:
    return _titled("What the user answered", _latest(agent.known.answers, room // 4))


def _timer(agent: AgentState, room: int) -> str:
    return _titled("Your timer last woke you with", head_and_tail(agent.known.timer, room // 8))


def _tasks(agent: AgentState, room: int) -> str:
    lines = "\n".join(f"- [{task.status}] {task.text}" for task in agent.known.tasks)
    return _titled("Your list of tasks", head_and_tail(lines, room // 2))


def _files(agent: AgentState, room: int) -> str:
    names = some_names(sorted(agent.run.changes), max(room // 400, 10))
    return _titled("Files that this run has changed", names)


def _background(agent: AgentState, room: int) -> str:
    jobs, timers = agent.background.jobs.items(), agent.background.timers.values()
    lines = [f"- {name}: {one_line(j.started.title)}" for name, j in jobs if j.owner == agent.path]
    lines += [
        f"- {timer.id}, due {timer.cron or timer.due}: {one_line(timer.prompt)}"
        for timer in timers
        if timer.to == agent.path
    ]
    title = "Your background jobs and timers that have yet to report"
    return _titled(title, head_and_tail("\n".join(lines), room // 4))


def _skills(agent: AgentState, room: int) -> str:
    title = "Skills that you loaded. Load one again if you still need it"
    return _titled(title, some_names(list(agent.known.skills), 30))


def _guidance(agent: AgentState, room: int) -> str:
    return agent.guidance.carried(room)


CARRIED: tuple[Callable[[AgentState, int], str], ...] = (
    _request,
    _instructions,
    _answers,
    _timer,
    _tasks,
    _files,
    _background,
    _skills,
    _guidance,
)
"""Each gives a paragraph or nothing. Its number is the most characters that it may take."""


def _titled(title: str, body: str) -> str:
    return f"{title}:\n{body}" if body else ""


def _latest(entries: Sequence[str], room: int) -> str:
    """The longest entries are cut first. If that is not enough, the oldest are left out."""
    first, used = len(entries), 0
    while first and (used := used + min(len(entries[first - 1]), LEAST) + 3) <= max(
        room, 2 * LEAST
    ):
        first -= 1
    kept, share, left = entries[first:], room, room
    for place, size in enumerate(sorted(map(len, kept))):
        if size > (share := left // (len(kept) - place)):
            break
        left -= size
    lines = [f"- {head_and_tail(entry, max(share, LEAST))}" for entry in kept]
    return "\n".join([f"[{count(first, 'earlier one')} left out]"] * bool(first) + lines)
