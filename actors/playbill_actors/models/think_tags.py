"""Some servers leave a model's reasoning in its text, as `<think>…</think>` at the start."""

from typing import Literal

_OPEN, _CLOSE = "<think>", "</think>"


class ThinkTags:
    """Parts streamed text into the answer and the reasoning. A tag may arrive in pieces."""

    def __init__(self) -> None:
        self._place: Literal["start", "inside", "after", "answer"] = "start"
        self._held = ""

    @property
    def unclosed(self) -> bool:
        return self._place == "inside"

    def split(self, piece: str) -> tuple[str, str]:
        """The text and the thinking that this piece settles."""
        if self._place == "answer":
            return piece, ""
        rest, thinking, self._held = self._held + piece, "", ""
        if self._place == "start":
            if rest.lstrip().startswith(_OPEN):
                rest, self._place = rest.lstrip().removeprefix(_OPEN), "inside"
            elif _OPEN.startswith(rest.lstrip()):
                rest, self._held = "", rest
        if self._place == "inside":
            thinking, closed, rest = rest.partition(_CLOSE)
            if closed:
                self._place = "after"
            elif (at := thinking.rfind("<")) >= 0 and _CLOSE.startswith(thinking[at:]):
                thinking, self._held = thinking[:at], thinking[at:]
        if self._place == "after":
            rest = rest.lstrip()
        if rest:
            self._place = "answer"
        return rest, thinking

    def flush(self) -> tuple[str, str]:
        """What was held back as the start of a tag, now that no more comes."""
        held, self._held = self._held, ""
        return ("", held) if self.unclosed else (held, "")
