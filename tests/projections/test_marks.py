import pytest

from playbill_projections.marks import mark_of, step_status


@pytest.mark.parametrize(
    ("status", "run_status", "glyph", "words"),
    [
        ("running", "running", "●", "running"),
        ("running", "queued", "◷", "queued"),
        ("running", "waiting", "?", "waiting"),
        ("running", "crashed", "!", "outcome unknown"),
        ("running", "aborted", "■", "stopped"),
        ("success", "queued", "✓", "success"),
    ],
)
def test_a_step_under_way_is_marked_as_its_run_stands(status, run_status, glyph, words):
    mark = mark_of(step_status(status, run_status))
    assert (mark.glyph, mark.words) == (glyph, words)
