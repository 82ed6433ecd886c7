"""Patterns that find a model's text in a file, exactly or but for what the model cannot see."""

import re

_LOOK_ALIKES = (
    " \u00a0\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u202f\u205f\u3000",
    "'\u2018\u2019\u201a\u201b\u02bc",
    '"\u201c\u201d\u201e\u201f',
    "-\u2010\u2011\u2012\u2013\u2014\u2015\u2212",
)
_EXACT = {"\ufffd": "[\ufffd\udc80-\udcff]"}
"""A byte that is not UTF-8 is shown as U+FFFD."""
_NEAR = _EXACT | {each: f"[{re.escape(kin)}]" for kin in _LOOK_ALIKES for each in kin}
_BLANKS = "\t" + _LOOK_ALIKES[0]
_TRAILING = f"[{_BLANKS}]*+"


def exact_pattern(sought: str) -> str:
    """With any line end."""
    return r"\r?\n".join(_spelled(line, _EXACT) for line in sought.split("\n"))


def near_pattern(sought: str) -> str:
    """Also with look-alike characters, and with any space at the end of a line."""
    *lines, last = sought.split("\n")
    whole = [_spelled(line.rstrip(_BLANKS), _NEAR) + _TRAILING for line in lines]
    if whole[:1] == [_TRAILING]:
        # Or a search would start again at each character of a run of spaces.
        whole[0] = ""
    end = _spelled(last, _NEAR)
    if (bare := last.rstrip(_BLANKS)) and bare != last:
        end = rf"(?:{end}|{_spelled(bare, _NEAR)}{_TRAILING}(?=\r?\n|\Z))"
    return r"\r?\n".join([*whole, end])


def difference(sought: str, found: str) -> str:
    """What a near match has that the model's text has not."""
    from unicodedata import name

    kin = "".join(_LOOK_ALIKES)
    for wanted, actual in zip(sought.split("\n"), found.split("\n"), strict=False):
        for one, other in zip(wanted, actual, strict=False):
            if one != other and one in kin and other in kin:
                has, gave = (f"{name(c).lower()} (U+{ord(c):04X})" for c in (other, one))
                return f"the file had {has} where you gave {gave}"
    return "it differed in spaces at the end of a line"


def _spelled(text: str, classes: dict[str, str]) -> str:
    return "".join(classes.get(each) or re.escape(each) for each in text)
