"""Refuses small documents that would take a parser, or what follows it, a very long time.

`vendor_clis` uses it too, so it imports nothing of Playbill. Each check raises ValueError.
"""

import re

MAX_DEPTH = 100
MAX_KEY_PARTS = 32
MAX_DOTS = 50_000
MAX_VALUES = 100_000
"""In YAML, counting what each alias stands for."""

TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep"

_KEY_PART = r"""(?:[A-Za-z0-9_-]++|"(?:[^"\\\n]|\\.)*+"?|'[^'\n]*+'?)"""
_TOML_PIECE = (
    r'"""(?:[^"\\]|\\[\s\S]?|"(?!""))*+"{0,5}'
    r"|'''(?:[^']|'(?!''))*+'{0,5}|#.*"
    rf"|({_KEY_PART}(?:[ \t]*+\.[ \t]*+{_KEY_PART})++)|{_KEY_PART}"
)


def check_toml_keys(text: str) -> None:
    """tomllib needs time and memory that grow with the square of a dotted key's length."""
    if text.count(".") < MAX_KEY_PARTS:
        return
    dots = 0
    for key in filter(None, re.findall(_TOML_PIECE, text)):
        if (parts := len(re.findall(_KEY_PART, key))) > MAX_KEY_PARTS:
            raise ValueError(f"a dotted key has more than {MAX_KEY_PARTS} parts")
        if (dots := dots + parts - 1) > MAX_DOTS:
            raise ValueError(f"its keys have more than {MAX_DOTS:,} dots")


def check_depth(data: object) -> None:
    level = [data]
    for _ in range(MAX_DEPTH + 1):
        tables = [item for each in level if isinstance(each, dict) for item in each.values()]
        level = tables + [item for each in level if isinstance(each, list) for item in each]
        if not level:
            return
    raise ValueError(TOO_DEEP)


def check_yaml(text: str) -> None:
    """Counts the values without making them. Also raises YAMLError."""
    import yaml

    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    total = 0
    for event in yaml.parse(text, yaml.BaseLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, total))
            # An alias inside what it names has no end.
            sizes[event.anchor] = MAX_VALUES
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = total - before
        elif isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = 1 + len(event.value) // 100
        total += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(opened) > MAX_DEPTH:
            raise ValueError(TOO_DEEP)
        if total > MAX_VALUES:
            raise ValueError(f"with its aliases spelled out, it has over {MAX_VALUES:,} values")
