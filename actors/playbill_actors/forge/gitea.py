"""Gitea, and Forgejo, which has the same API."""

import re
from collections.abc import Mapping, Sequence

from attrs import evolve

from playbill_actors.forge.client import Forge, LineComment, Post, Pull, is_label, login, post_of
from playbill_actors.forge.location import ForgeError
from playbill_events.base import Json

_DRAFT = re.compile(r"^(?:WIP:|\[WIP\])\s*", re.IGNORECASE)
"""A draft is known by its title."""


class Gitea(Forge):
    async def pages(self, path: str, query: Mapping[str, Json] = {}, key: str = "") -> list[Json]:
        return await self.session.counted_pages(path, query, key)

    async def labelled(self, label: str, query: Mapping[str, Json] = {}) -> list[int]:
        return await super().labelled(label, {"type": "issues"})

    async def labeller(self, number: int, label: str) -> str:
        added = [
            each
            for each in await self.pages(f"/issues/{number}/timeline")
            if each["type"] == "label" and each["body"] == "1" and is_label(each["label"], label)
        ]
        return login(added[-1]["user"]) if added else ""

    def pull_of(self, data: Json) -> Pull:
        return evolve(super().pull_of(data), draft=bool(_DRAFT.match(data["title"])))

    async def open_pull_of(self, branch: str) -> Pull | None:
        listed = await self.pages("/pulls", {"state": "open"})
        return next((each for each in map(self.pull_of, listed) if each.branch == branch), None)

    async def create_pull(self, branch: str, base: str, title: str, body: str, draft: bool) -> Pull:
        wanted = {"head": branch, "base": base, "title": _titled(title, draft), "body": body}
        return self.pull_of(await self.session.call("POST", "/pulls", wanted))

    async def update_pull(self, pull: Pull, body: str, draft: bool) -> None:
        title = {} if draft == pull.draft else {"title": _titled(pull.title, draft)}
        await self.session.send("PATCH", f"/pulls/{pull.number}", {"body": body} | title)

    async def _lines_of(self, number: int, *, pending: bool) -> list[Post]:
        path = f"/pulls/{number}/reviews"
        return [
            post_of("line", each, each["position"] or each["original_position"])
            for review in await self.pages(path)
            if (review["state"] == "PENDING") == pending and review["comments_count"]
            for each in await self.session.call("GET", f"{path}/{review['id']}/comments")
        ]

    async def line_comments(self, number: int) -> list[Post]:
        return await self._lines_of(number, pending=False)

    async def post_review(
        self, number: int, commit: str, body: str, comments: Sequence[LineComment]
    ) -> Post:
        # Gitea stores the comments one by one. Those of a request that was cut off are pending.
        there = {(c.path, c.line, c.body) for c in await self._lines_of(number, pending=True)}
        lines = [
            {"path": c.path, "body": c.body, "old_position" if c.old else "new_position": c.line}
            for c in comments
            if (c.path, c.line, c.body) not in there
        ]
        review = {"commit_id": commit, "body": body, "event": "COMMENT", "comments": lines}
        return post_of(
            "review", await self.session.call("POST", f"/pulls/{number}/reviews", review)
        )

    async def has_write_access(self, user: str) -> bool:
        try:
            return await super().has_write_access(user)
        except ForgeError as error:
            if error.status != 403:
                raise
        # Only an administrator may ask that. In a person's repository, the assignees are exactly
        # the writers; in an organisation's, whose teams can be listed, they include readers.
        try:
            await self.session.send("GET", "/teams")
        except ForgeError as error:
            if error.status == 405:
                return user in map(login, await self.session.call("GET", "/assignees"))
            if error.status != 403:
                raise
        raise ForgeError(
            f"Gitea tells only administrators who may write to {self.location.repository}. Make "
            f"the owner of the token in {self.session.variable} an administrator of it."
        )


def _titled(title: str, draft: bool) -> str:
    return "WIP: " * draft + _DRAFT.sub("", title)
