"""The page of an eval. It has no script, and its policy forbids loading anything."""

from collections.abc import Iterator, Sequence

from playbill_projections.exports.html import POLICY
from playbill_projections.exports.html_style import STYLE
from playbill_projections.exports.markup import badge, row, safe, table_head
from playbill_projections.scores import HEADS, Result, Standing, remarks, standings
from playbill_projections.text import count, duration, money, one_line

_STYLE = """
svg { width: 100%; height: auto; font-size: 13px }
svg text { fill: var(--soft) }
svg .grid { stroke: var(--line) }
svg .mark { fill: var(--accent); stroke: var(--accent); stroke-width: 2 }
svg .name { fill: var(--ink) }
.scores :is(td, th):nth-child(n+3) { text-align: right; white-space: nowrap }
.tries td:nth-child(-n+4) { white-space: nowrap }
"""
_ROW, _TOP = 54, 34
_RATES, _COSTS = (20, 560), (640, 200)
"""Where each of the plot's two panels begins, and how wide it is."""


def render_eval(batch: str, results: Sequence[Result]) -> str:
    return "".join(_pieces(batch, results))


def _pieces(batch: str, results: Sequence[Result]) -> Iterator[str]:
    ranks, runs = standings(results), len({each.original for each in results})
    title = f"Eval {safe(batch.removeprefix('eval-'))}"
    yield (
        '<!doctype html>\n<html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">'
        f"<title>{title}</title><style>{STYLE}{_STYLE}</style>"
        f"<header><h1>{title}</h1><p>{count(len(ranks), 'contender')} on "
        f"{count(runs, 'past run')}, each scored by that run's own checks.</p></header>"
    )
    yield from _plot(ranks)
    yield table_head("scores", *HEADS)
    yield from (row(*map(safe, each.cells())) for each in ranks)
    yield "</table>"
    yield from (f"<p>{safe(remark)}</p>" for remark in remarks(results))
    for each in ranks:
        yield f"<h2>{safe(_name(each))}</h2>"
        yield table_head("tries", "Try", "Of", "Score", "Cost and time", "Why")
        yield from map(_try, each.results)
        yield "</table>"
    yield "</html>\n"


def _name(standing: Standing) -> str:
    return ", ".join(standing.cells()[:2])


def _try(result: Result) -> str:
    marks = {
        True: ("success", "passed"),
        False: ("failed", "failed"),
        None: ("waiting", "no score"),
    }
    spent = f"{money(result.cost)}, {duration(result.seconds)}"
    why = safe(one_line(result.reason, 400))
    return row(safe(result.run), safe(result.original), badge(*marks[result.passed]), spent, why)


def _plot(ranks: list[Standing]) -> Iterator[str]:
    """A row for each contender: its pass rate with the interval, and beside that its cost."""
    bottom, (left, width) = _TOP + _ROW * len(ranks), _RATES
    yield (
        f'<svg viewBox="0 0 920 {bottom + 28}" role="img" aria-label="The table below, as a plot">'
        f'<text x="{left}" y="24">Pass rate, with its 95% interval</text>'
        f'<text x="{_COSTS[0]}" y="24">Cost a try</text>'
    )
    for percent in range(0, 101, 25):
        x = left + width * percent / 100
        yield (
            f'<path class="grid" d="M{x} {_TOP}V{bottom}"/>'
            f'<text x="{x}" y="{bottom + 18}" text-anchor="middle">{percent}%</text>'
        )
    dearest = max((each.cost_a_try or 0.0 for each in ranks), default=0.0) or 1.0
    for number, each in enumerate(ranks):
        y, name = _TOP + _ROW * number + 36, _name(each)
        name = name if len(name) <= 80 else f"…{name[-79:]}"
        yield f'<text class="name" x="{left + 6}" y="{y - 15}">{safe(name)}</text>'
        if not each.scored:
            yield f'<text x="{left + 6}" y="{y + 4}">No try has a score.</text>'
            continue
        rate = each.passed / len(each.scored)
        low, high, at = (round(left + width * share, 1) for share in (*each.interval, rate))
        bar = round(_COSTS[1] * (each.cost_a_try or 0.0) / dearest, 1)
        yield (
            f'<path class="mark" d="M{low} {y - 5}v10m0 -5H{high}m0 -5v10"/>'
            f'<circle class="mark" cx="{at}" cy="{y}" r="5"/>'
            f'<rect class="mark" x="{_COSTS[0]}" y="{y - 5}" width="{bar}" height="10"/>'
            f'<text x="{_COSTS[0] + bar + 8}" y="{y + 4}">{money(each.cost_a_try)}</text>'
        )
    yield "</svg>"
