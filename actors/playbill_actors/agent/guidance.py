"""What an agent is told in messages, because a new system prompt would lose the vendor's cache."""

from attrs import Factory

from playbill_events.agent import AgentPrompted, AgentTold
from playbill_events.base import Event
from playbill_events.classes import define
from playbill_events.messages import Guide
from playbill_events.tools import ToolFinished
from playbill_projections.text import some_names


def check_sentence(check: str) -> str:
    return (
        "This command is run for you after your last reply, and your work is done only when it "
        f"passes:\n{check}"
    )


@define
class Guidance:
    """The guides of the folders that an agent has touched, and the check that it is held to."""

    opening: AgentPrompted | None = None
    """The first prompt. The system prompt states its check, for the whole conversation."""
    check: str = ""
    guides: dict[str, str] = Factory(dict)
    """Each text by its path, oldest first."""
    _untold: list[tuple[int, AgentTold]] = Factory(list)
    """Each with the depth of its folder."""

    @property
    def untold(self) -> list[AgentTold]:
        return [told for _, told in self._untold]

    def evolve(self, event: Event) -> None:
        if isinstance(event, ToolFinished):
            self._add([guide for guide in event.guides if guide.path not in self.guides])
        elif isinstance(event, AgentTold) and event.why == "guide":
            del self._untold[:1]
        elif isinstance(event, AgentPrompted):
            changed, self.check = self.opening and event.check != self.check, event.check
            self.opening = self.opening or event
            if changed:
                self._untold.append((0, AgentTold(self._new_check(), "guide")))

    def _add(self, guides: list[Guide]) -> None:
        """The outer folders' guides come first, in whatever order parallel calls end."""
        for guide in guides:
            self.guides[guide.path] = guide.text
            self._untold.append((guides[0].path.count("/"), AgentTold(guide.text, "guide")))
        self._untold.sort(key=lambda each: each[0])

    def _new_check(self) -> str:
        lapsed = "The check that was named earlier is not for this request."
        return f"# The check, from now on\n{check_sentence(self.check)}" if self.check else lapsed

    def carried(self, room: int) -> str:
        """All this again, after a compaction. The oldest guides are only named if room is short."""
        whole, named = list[str](), list[str]()
        for path, text in reversed(self.guides.items()):
            if len(text) <= room:
                whole.insert(0, text)
                room -= len(text)
            else:
                named.append(path)
        if named:
            whole.append(f"Read these guides again where they apply: {some_names(named, 30)}")
        changed = self.opening is not None and self.check != self.opening.check
        return "\n\n".join([self._new_check()] * changed + whole)
