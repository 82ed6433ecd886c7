"""The hidden last line by which Playbill knows its own comments, also after a crash."""

import re
from collections.abc import Iterable
from hashlib import sha256

from playbill_actors.forge.client import Forge, Post

_MARK = re.compile(r"^<!-- playbill (\w+) [0-9a-f]{24} -->\s*\Z", re.MULTILINE)


def mark(kind: str, *identity: object) -> str:
    """With an errand's `identity`, nobody can post it before the run does."""
    return f"<!-- playbill {kind} {sha256(repr(identity).encode()).hexdigest()[:24]} -->"


def kind_of(post: Post) -> str:
    """Empty if a person wrote it. The author cannot tell, since the token may be that person's."""
    return found[1] if (found := _MARK.search(post.body)) else ""


def find(posts: Iterable[Post], wanted: str) -> Post | None:
    return next((post for post in posts if kind_of(post) and wanted in post.body[-100:]), None)


async def comment_once(forge: Forge, number: int, text: str, marked: str) -> Post:
    found = find(await forge.comments(number), marked)
    return found or await forge.comment(number, f"{text}\n\n{marked}")


async def by_writers(forge: Forge, posts: Iterable[Post]) -> list[Post]:
    """What people with write access have said."""
    said = (post for post in posts if post.body.strip() and not kind_of(post))
    return [post for post in said if await forge.may_write(post.author)]
