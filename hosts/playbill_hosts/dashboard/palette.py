"""The dashboard's two themes, and the colours and marks that its widgets draw with."""

from collections.abc import Mapping
from functools import cache

from textual.color import Color
from textual.dom import DOMNode
from textual.theme import Theme

from playbill_events.classes import frozen
from playbill_projections.marks import mark_of

DARK = Theme(
    "playbill-dark",
    primary="#f0b95b", secondary="#7fb4f0", accent="#c9a0f0",
    success="#7fcf8f", warning="#f0a35b", error="#f47f7f",
    foreground="#e3e1dc", background="#16171c", surface="#1e2027", panel="#292c35",
    variables={"footer-key-foreground": "#f0b95b", "footer-background": "#1e2027"},
)  # fmt: skip
LIGHT = Theme(
    "playbill-light",
    primary="#8f5700", secondary="#1f5fb0", accent="#7442b0",
    success="#1d7436", warning="#a84e00", error="#b92b2b",
    foreground="#24252b", background="#fcfbf8", surface="#f2f0ea", panel="#e4e1d8",
    variables={"footer-key-foreground": "#8f5700", "footer-background": "#f2f0ea"},
    dark=False,
)  # fmt: skip

_COLOURS = {"busy": "accent", "quiet": "muted"}


@frozen(cache_hash=True)
class Palette:
    """Colours as Rich styles. No meaning rests on colour alone: each status has its mark too."""

    dark: bool
    text: str
    muted: str
    faint: str
    accent: str
    link: str
    good: str
    warn: str
    bad: str
    shade: str
    added: str
    removed: str

    def mark(self, status: str) -> tuple[str, str]:
        """The glyph and the colour of a status of a run, step, call or task."""
        mark = mark_of(status)
        return mark.glyph, getattr(self, _COLOURS.get(mark.tone, mark.tone))


def palette_of(node: DOMNode) -> Palette:
    return _palette(node.app.current_theme.dark)


@cache
def _palette(dark: bool) -> Palette:
    theme = DARK if dark else LIGHT
    ground = Color.parse(str(theme.background))

    def tint(colour: str | None, share: float = 1.0) -> str:
        return ground.blend(Color.parse(str(colour)), share).hex6

    return Palette(
        dark,
        text=tint(theme.foreground),
        muted=tint(theme.foreground, 0.66),
        faint=tint(theme.foreground, 0.26),
        accent=tint(theme.primary),
        link=tint(theme.secondary),
        good=tint(theme.success),
        warn=tint(theme.warning),
        bad=tint(theme.error),
        shade=tint(theme.foreground, 0.07),
        added=tint(theme.success, 0.14),
        removed=tint(theme.error, 0.14),
    )


def starting_theme(environ: Mapping[str, str]) -> str:
    """`PLAYBILL_THEME`, or else light if the terminal says that its background is."""
    chosen = environ.get("PLAYBILL_THEME", "").strip().lower()
    pale = environ.get("COLORFGBG", "").rpartition(";")[2] in ("7", "15")
    return LIGHT.name if chosen == "light" or (pale and chosen != "dark") else DARK.name
