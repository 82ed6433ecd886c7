"""Recognises the git commands that only read, by a list of their harmless options."""

import re

from playbill_events.classes import frozen


@frozen
class _Options:
    """Regular expressions. An option that is in neither needs permission."""

    alone: str
    valued: str = "(?!)"
    """Those whose value may also be the next word."""


_LOOKS = (
    r"-[spuzwbW]|-U\d+|--unified=\d+|--(?:no-)?patch|--(?:short|num|dir)?stat(?:=[\w,]+)?|--summary"
    r"|--compact-summary|--name-only|--name-status|--check|--exit-code|--quiet|--no-ext-diff"
    r"|--no-textconv|--no-color|--(?:color|word-diff|color-words|decorate|abbrev)(?:=\w+)?"
    r"|--ignore-(?:all-space|space-change|space-at-eol|blank-lines)|--function-context|--minimal"
    r"|--patience|--histogram|--oneline|--graph|--no-decorate|--abbrev-commit|--parents"
    r"|--(?:format|pretty|date)=.*|--pretty|--relative-date|--left-right"
)
"""These change how a diff or a log looks, and not which files it is about."""
_CHANGES = r"-M\d*%?|--find-renames|--no-renames|--diff-filter=\w+|-[SG].+"
_COMMITS = _Options(
    rf"{_LOOKS}|{_CHANGES}|-n?\d+|-[iEF]|--(?:all|branches|tags|remotes|reverse|follow|merges)"
    r"|--no-merges|--first-parent|--(?:topo|date)-order",
    r"-[nSG]|--(?:max-count|skip|since|until|after|before|author|committer|grep)",
)
_COMMANDS = {
    "status": _Options(
        r"-[sbz]+|-u(?:no|normal|all)?|--(?:short|branch|long|show-stash)"
        r"|--(?:porcelain|untracked-files|ignored)(?:=\w+)?"
    ),
    "diff": _Options(rf"{_LOOKS}|{_CHANGES}|--cached|--staged|--merge-base", "-[SG]"),
    "log": _COMMITS,
    "show": _COMMITS,
    "blame": _Options(r"-[wsel]+|-L[\d,+-]+|--(?:line-)?porcelain|--date=\w+", "-L"),
    "branch": _Options(r"-[arv]+|--(?:all|remotes|verbose|list|show-current|no-color)"),
    "ls-files": _Options(
        r"-[cdmosuz]+|--(?:cached|deleted|modified|others|stage|unmerged|exclude-standard)"
    ),
    "rev-parse": _Options(
        r"-q|--short(?:=\d+)?|--(?:abbrev-ref|verify|quiet|show-toplevel|show-prefix|git-dir)"
        r"|--is-inside-work-tree"
    ),
    "merge-base": _Options("--all|--is-ancestor"),
}
_PATCH = re.compile(r"-[puWSG].*|-U\d+|--(?:patch|unified|word-diff|color-words|check|func).*")
_SUMMARY = re.compile(r"-s|--(?:no-patch|(?:short|num|dir)?stat.*|name-only|name-status)")
_EXPANDS = re.compile(r"[$`]|\A~|\{.*(?:,|\.\.).*\}|%[-+ ]?G", re.DOTALL)
"""The shell could make other words of these, and `%G` in a format runs gpg."""
_WILDCARD = re.compile(r"[*?\[]")

_INERT = {"echo", "pwd", "true", "ls", "cat", "head", "tail", "wc", "grep", "cut"}


@frozen
class GitRead:
    """A git command whose options are all harmless. Its repository may still not be."""

    verb: str
    selection: tuple[str, ...]
    """The options that choose commits and files."""
    operands: tuple[str, ...]
    """Revisions or paths, before any `--`."""
    paths: tuple[str, ...]
    shows_content: bool
    """Whether it prints lines of files, and not only their names."""


def as_git_read(words: list[str]) -> GitRead | None:
    """None unless the command is certain to be one that only reads."""
    name, *rest = words or [""]
    verb, *rest = (rest[1:] if rest[:1] == ["--no-pager"] else rest) or [""]
    if name != "git" or verb not in _COMMANDS or any(map(_EXPANDS.search, rest)):
        return None
    cut = rest.index("--") if "--" in rest else len(rest)
    listed, paths, left = _COMMANDS[verb], rest[cut + 1 :], iter(rest[:cut])
    options, operands = list[str](), list[str]()
    for word in left:
        if not word.startswith("-"):
            operands.append(word)
        elif re.fullmatch(listed.valued, word):
            if not (value := next(left, "")) or _WILDCARD.search(value):
                return None
            options.append(f"{word}={value}" if word.startswith("--") else word + value)
        elif re.fullmatch(rf"{listed.alone}|(?:{listed.valued})=.*", word, re.DOTALL):
            options.append(word)
        else:
            return None
    # A wildcard could give `..`, or a file named `--output=x`. `git branch NAME` makes a branch.
    climbs = any(re.search(r"(?:\A|/)\.[^/]*[*?\[]", path) for path in (*operands, *paths))
    wild = any(_WILDCARD.search(word.partition("/")[0]) for word in operands)
    if climbs or wild or (verb == "branch" and operands + paths):
        return None
    selection = tuple(option for option in options if not re.fullmatch(_LOOKS, option, re.DOTALL))
    shows_content = verb == "blame" or (verb in ("diff", "log", "show") and _diffs(verb, options))
    return GitRead(verb, selection, tuple(operands), tuple(paths), shows_content)


def _diffs(verb: str, options: list[str]) -> bool:
    by_default = verb != "log" and not any(map(_SUMMARY.fullmatch, options))
    return by_default or any(map(_PATCH.fullmatch, options))


def is_inert(words: list[str]) -> bool:
    """Whether a command cannot change what a git command beside it will do."""
    return bool(words) and words[0] in _INERT
