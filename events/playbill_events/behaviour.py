"""Each change to what `decide` does, by name.

A log holds the behaviour version under which it was written, and is replayed by the rules of that
version. So code that changes a decision asks `run.has(Change.NAME)`, and keeps the old rule.
"""

from enum import Enum
from typing import Self


class Change(Enum):
    """A rule that older logs do not follow. The number is the first version that has it."""

    since: int

    def __new__(cls, since: int) -> Self:
        # Members of equal value would be aliases, and a version has many changes.
        change = object.__new__(cls)
        change._value_, change.since = len(cls.__members__), since
        return change

    def is_in(self, behaviour: int) -> bool:
        return behaviour >= self.since

    COMPOUND_RULE_GRANTS_TOGETHER = 2
    """An allow rule of several commands grants them only together. It granted each alone."""

    READ_ONLY_DENIAL_OF_COMMANDS = 2
    """A command's denial in read-only mode says that none may be run. It spoke only of changes."""

    TRIMMING_NEEDS_NO_RULE = 2
    """A bare `head` or `tail` after an allowed command is allowed too. It needed its own rule."""

    ALWAYS_COVERS_FOLDER = 2
    """The answer "always" to a write covers the file's folder. It covered the one file."""

    ALWAYS_COVERS_TEST_RUNNER = 2
    """The answer "always" to `python -m pytest` and its like covers any arguments."""

    REQUEST_QUOTES_COMMAND = 2
    """A permission request quotes the command line. It listed the commands in the line."""

    DENIAL_NAMES_ALLOWED_COMMANDS = 2
    """When nobody answers for a command, the denial names the commands that are allowed."""

    NOTES_BEFORE_INPUT = 2
    """Notes and a cancelled turn reach the model before the next message. Notes came after."""

    CHECK_AGAIN_AFTER_GIVING_UP = 2
    """An agent that gave up is told on a resume to check again. It was told only to go on."""

    FOLLOW_UP_HELD_TO_STEP = 2
    """A follow-up is held to the `until` and `protect` of its step. It was not checked."""

    EMPTY_ALLOW_GRANTS_NOTHING = 2
    """An `allow` pattern that starts with an empty value is dropped. It allowed anything."""

    FRESH_COPY_IS_TOLD = 2
    """An item that is tried again in a fresh copy of the workspace is told so."""

    MARKDOWN_ESCAPES_BACKTICKS = 2
    """The `markdown` filter escapes the backticks of a span that it cannot keep. It left them."""

    FORK_ASKS_FOR_PARENT_FOLDER = 3
    """In a fork, a call or a step that names the parent's folder needs a person's yes.

    Calls that were pending are inspected again. They ran as the parent had judged them.
    """

    BRIEF_AGAIN_BEFORE_INPUT = 3
    """An agent that is taken up again is briefed before its next input. It was optional."""

    OUTAGES_ARE_OUTLASTED = 3
    """A failing model is waited for until patience ends, or left for a fallback.

    It got six tries, and no wait of over ten minutes.
    """

    LOOPS_ARE_NOTICED = 3
    """An agent that repeats itself is told, and is `stuck` if it keeps failing. It went on."""

    LAST_FAILED_CHECK_IS_SHOWN = 3
    """A step that ran out of attempts is shown its last failure on a resume. It was not."""

    READ_ONLY_DENIAL_SPARES_GIT = 3
    """In read-only mode, a denial speaks of commands that need permission, as `git log` does not.

    It said that no command may be run, even to read.
    """

    APPROVAL_IS_CHECKED = 3
    """An approved gate looks at the files again, and reopens if they changed. Only a resume did."""

    COMPACTION_KEEPS_WHAT_IS_KNOWN = 3
    """Instructions, working state and unseen results outlive a compaction, as far as they fit.

    Only the input that began the turn did, even if that was a background job's report.
    """

    BAD_SUMMARY_IS_ASKED_AGAIN = 3
    """A summary that is empty, refused or cut short is asked for again. It was used."""

    AGENT_KNOWS_ITS_CHECK = 3
    """A prompt names its step's check and the project's test command. It named neither."""

    OLD_OUTPUT_IS_TRIMMED = 3
    """Old tool output is replaced by stubs, in batches. It stayed until a summary."""


BEHAVIOUR = max(change.since for change in Change)
"""The version that new logs are written under."""
