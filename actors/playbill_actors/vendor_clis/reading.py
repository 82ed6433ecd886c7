"""The two ways to listen to a CLI, as state machines without I/O."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

from attrs import frozen

from playbill_actors.vendor_clis.calls import CliToolCall
from playbill_actors.vendor_clis.fields import (
    Fields,
    Message,
    UnknownMessage,
    load_json,
    load_object,
)
from playbill_actors.vendor_clis.output import Diagnostic, Output, Result

MAX_DIAGNOSTICS = 100
MAX_FRAGMENT = 500


class Parser(ABC):
    """Reads the output of an unattended invocation."""

    @abstractmethod
    def read(self, message: Fields) -> Iterator[Output]:
        """May raise `UnknownMessage`."""

    @property
    def looks_finished(self) -> bool:
        """Whether `finish` would give a result, were the stream to end here."""
        return False

    def finish(self) -> Result | None:
        """The result, if only the end of the stream can tell it."""
        return None


@frozen
class Send:
    """A message to write to the CLI's stdin."""

    message: Message

    def encode(self) -> bytes:
        return json.dumps(self.message).encode() + b"\n"


@frozen
class AskLeave:
    """The CLI waits for leave to make `call`. `reply(allowed, reason)` is what to send back."""

    call: CliToolCall
    reply: Callable[[bool, str], Send]


Move = Output | Send | AskLeave


class Dialogue(ABC):
    """Our side of a supervised turn. A `Result` ends it."""

    @abstractmethod
    def open(self) -> Send: ...

    @abstractmethod
    def read(self, message: Fields) -> Iterator[Move]:
        """May raise `UnknownMessage`."""


class Lines:
    """Feeds lines to a parser, and keeps a bounded note of those that it cannot use."""

    def __init__(self, parser: Parser) -> None:
        self._parser = parser
        self._numbers: dict[str, int] = {}
        self.diagnostics: list[Diagnostic] = []

    def feed(self, line: str, source: str = "stdout") -> list[Output]:
        number = self._numbers[source] = self._numbers.get(source, 0) + 1
        line = line.removeprefix("\ufeff").strip()
        if not line:
            return []
        if (message := load_object(line)) is not None:
            try:
                return list(self._parser.read(message))
            except UnknownMessage:
                self._note(Diagnostic("unknown-event", source, number, _fragment(line)))
        elif line.startswith("[{") and (batch := _batch(line)):
            # With verbose output on, the `json` format is one array of all the messages.
            outputs = [output for item in batch for output in self.feed(item, source)]
            self._numbers[source] = number
            return outputs
        elif source != "stderr" or line.startswith("{"):
            self._note(Diagnostic("parse-error", source, number, _fragment(line)))
        return []

    def _note(self, diagnostic: Diagnostic) -> None:
        if len(self.diagnostics) < MAX_DIAGNOSTICS:
            self.diagnostics.append(diagnostic)


def _batch(line: str) -> list[str]:
    try:
        items = load_json(line)
    except ValueError:
        return []
    return [json.dumps(item) for item in items] if isinstance(items, list) else []


def _fragment(line: str) -> str:
    if len(line) <= MAX_FRAGMENT:
        return line
    # Half of a secret would escape redaction, so the cut drops the word that it falls in.
    return re.sub(r"[\w./+=-]*$", "", line[:MAX_FRAGMENT]) + "…"
