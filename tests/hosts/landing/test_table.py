"""A batch's table fits its terminal, and ends with what to do."""

import pytest
from rich.cells import cell_len

from playbill_hosts.landing.review import Row
from playbill_hosts.landing.table import next_steps, table

ROWS = [
    Row("night-1", "日本語の題名 " * 12, "ready", 12, 1200, 3, "passed", 0.5, "", "land night-1"),
    Row("night-2", "Short", "waiting", needs="Which one? " * 30, command="answer night-2 q=VALUE"),
    Row("night-3", "Third", "check failed", 1, 1, 1, "failed", None, "It exited.", "land night-3"),
]


@pytest.mark.parametrize("width", [40, 60, 80, 120, 400])
def test_no_line_is_wider_than_the_terminal(width):
    lines = table(ROWS, width, "playbill")
    assert max(map(cell_len, lines)) <= width
    assert "ready" in lines[1] and "    $ playbill answer night-2 q=VALUE" in lines
    assert ("$0.50" in lines[1]) == (width >= 80)


@pytest.mark.parametrize(
    ("verdicts", "commands"),
    [
        (["landed", "discarded"], []),
        (["ready", "unchanged"], ["diff r0", "land --batch b"]),
        (["landed", "conflict"], ["land --batch b --fix"]),
        (["running", "waiting", "blocked"], ["own r1", "land --batch b", "fleet b --wait"]),
        (["landed", "unchanged"], ["discard --batch b"]),
        (["failed", "unchanged"], ["own r0"]),
        (["failed"] * 9, [f"own r{n}" for n in range(5)]),
    ],
)
def test_these_verdicts_lead_to_these_commands(verdicts, commands):
    rows = [
        Row(f"r{n}", "", verdict, command="" if verdict in ("landed", "discarded") else f"own r{n}")
        for n, verdict in enumerate(verdicts)
    ]
    assert [command for command, _ in next_steps(rows, "b")] == commands


def test_a_run_that_waits_for_the_clock_is_given_no_command():
    row = Row("night-1", "Sleepy", "queued", needs="It waits for a timer.")
    assert table([row], 80, "playbill")[-1] == "    It waits for a timer."
