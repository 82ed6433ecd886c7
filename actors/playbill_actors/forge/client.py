"""One repository on a forge. Here is what the forges' APIs share; each has a subclass."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from urllib.parse import quote

from playbill_actors.forge.location import ForgeError
from playbill_actors.forge.session import Session
from playbill_events.base import Json
from playbill_events.classes import frozen


@frozen
class Post:
    """An issue, a comment, a review or a failed status: something that somebody wrote."""

    id: str
    author: str
    body: str
    url: str
    title: str = ""
    path: str = ""
    line: int = 0


@frozen
class Pull:
    number: int
    url: str
    title: str
    body: str
    author: str
    state: str
    """`open`, `closed` or `merged`."""
    draft: bool
    base: str
    branch: str
    """Empty if the changes come from another repository."""
    commit: str
    node: str = ""


@frozen
class LineComment:
    """`old` says that the line is counted in the file as it was."""

    path: str
    line: int
    body: str
    old: bool = False


def login(user: Json) -> str:
    """A deleted account has none."""
    return str((user or {}).get("login", ""))


def post_of(kind: str, data: Json, line: int | None = None) -> Post:
    words = data.get("body") or "", data["html_url"], data.get("title", ""), data.get("path", "")
    return Post(f"{kind} {data['id']}", login(data["user"]), *words, line or 0)


class Forge(ABC):
    """Its methods raise ForgeError."""

    def __init__(self, session: Session) -> None:
        self.session, self.location = session, session.location
        self._writers: dict[str, bool] = {"": False}

    @abstractmethod
    async def pages(self, path: str, query: Mapping[str, Json] = {}, key: str = "") -> list[Json]:
        """All of a list. `key` is where each page has its items, if it is an object."""

    @abstractmethod
    async def labeller(self, number: int, label: str) -> str:
        """Who last put the label on an issue."""

    @abstractmethod
    async def open_pull_of(self, branch: str) -> Pull | None: ...

    @abstractmethod
    async def create_pull(self, branch: str, base: str, title: str, body: str, draft: bool) -> Pull:
        pass

    @abstractmethod
    async def update_pull(self, pull: Pull, body: str, draft: bool) -> None: ...

    @abstractmethod
    async def line_comments(self, number: int) -> list[Post]: ...

    @abstractmethod
    async def post_review(
        self, number: int, commit: str, body: str, comments: Sequence[LineComment]
    ) -> Post: ...

    async def issue(self, number: int) -> Post:
        data = await self.session.call("GET", f"/issues/{number}")
        if data.get("pull_request"):
            raise ForgeError(f"#{number} is a pull request, not an issue.")
        return post_of("issue", data)

    async def labelled(self, label: str, query: Mapping[str, Json] = {}) -> list[int]:
        """The open issues with this label, oldest first."""
        # Both forges part labels at commas, and Gitea ignores a label that it does not know.
        wanted = {**query, "state": "open"} | ({} if "," in label else {"labels": label})
        return sorted(
            {
                each["number"]
                for each in await self.pages("/issues", wanted)
                if not each.get("pull_request") and any(is_label(x, label) for x in each["labels"])
            }
        )

    async def comments(self, number: int) -> list[Post]:
        return [post_of("comment", each) for each in await self.pages(f"/issues/{number}/comments")]

    async def comment(self, number: int, body: str) -> Post:
        made = await self.session.call("POST", f"/issues/{number}/comments", {"body": body})
        return post_of("comment", made)

    async def pull(self, number: int) -> Pull:
        return self.pull_of(await self.session.call("GET", f"/pulls/{number}"))

    def pull_of(self, data: Json) -> Pull:
        head, base = data["head"], data["base"]
        is_own = (head.get("repo") or {}).get("id") == base["repo"]["id"]
        return Pull(
            *(data["number"], data["html_url"], data["title"], data.get("body") or ""),
            login(data["user"]),
            "merged" if data.get("merged_at") else data["state"],
            bool(data.get("draft")),
            base["ref"],
            head["ref"] if is_own else "",
            head["sha"],
            data.get("node_id", ""),
        )

    async def reviews(self, number: int) -> list[Post]:
        listed = await self.pages(f"/pulls/{number}/reviews")
        return [post_of("review", each) for each in listed if each["state"] != "PENDING"]

    async def failures(self, commit: str) -> list[Post]:
        """What CI holds against a commit."""
        return [
            Post(
                f"status {commit} {each['id']}",
                "",
                each.get("description") or "",
                each.get("target_url") or "",
                each["context"],
            )
            for each in await self.pages(f"/commits/{commit}/status", key="statuses")
            if (each.get("state") or each["status"]) in ("failure", "error")
        ]

    async def may_write(self, user: str) -> bool:
        if user not in self._writers:
            self._writers[user] = await self.has_write_access(user)
        return self._writers[user]

    async def has_write_access(self, user: str) -> bool:
        try:
            found = await self.session.call("GET", f"/collaborators/{quote(user, '')}/permission")
        except ForgeError as error:
            if error.status == 404:
                return False
            raise
        return found["permission"] in ("write", "admin", "owner")


def is_label(data: Json, name: str) -> bool:
    found = data if isinstance(data, str) else (data or {}).get("name", "")
    return bool(found.casefold() == name.casefold())
