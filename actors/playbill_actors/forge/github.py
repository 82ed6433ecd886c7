"""GitHub and GitHub Enterprise."""

from collections.abc import Mapping, Sequence
from urllib.parse import urlsplit

from playbill_actors.forge.client import Forge, LineComment, Post, Pull, is_label, login, post_of
from playbill_actors.forge.location import GITHUB, ForgeError
from playbill_events.base import Json
from playbill_projections.text import one_line

HEADERS = {"accept": "application/vnd.github+json", "x-github-api-version": "2022-11-28"}


def api_root(site: str) -> str:
    host = urlsplit(site).hostname or ""
    return (
        f"https://api.{host}" if site == GITHUB or host.endswith(".ghe.com") else f"{site}/api/v3"
    )


class GitHub(Forge):
    async def pages(self, path: str, query: Mapping[str, Json] = {}, key: str = "") -> list[Json]:
        return await self.session.linked_pages(path, query, key)

    async def labeller(self, number: int, label: str) -> str:
        events = await self.pages(f"/issues/{number}/events")
        added = [e for e in events if e["event"] == "labeled" and is_label(e["label"], label)]
        return login(max(added, key=lambda each: each["id"])["actor"]) if added else ""

    async def open_pull_of(self, branch: str) -> Pull | None:
        owner = self.location.repository.partition("/")[0]
        listed = await self.pages("/pulls", {"state": "open", "head": f"{owner}:{branch}"})
        return next((each for each in map(self.pull_of, listed) if each.branch == branch), None)

    async def create_pull(self, branch: str, base: str, title: str, body: str, draft: bool) -> Pull:
        wanted = {"head": branch, "base": base, "title": title, "body": body, "draft": draft}
        return self.pull_of(await self.session.call("POST", "/pulls", wanted))

    async def update_pull(self, pull: Pull, body: str, draft: bool) -> None:
        """The body tells whose doing a draft is, so it never lags behind in saying that."""
        if pull.draft and not draft:
            await self._mutate("markPullRequestReadyForReview", pull)
        await self.session.send("PATCH", f"/pulls/{pull.number}", {"body": body})
        if draft and not pull.draft:
            await self._mutate("convertPullRequestToDraft", pull)

    async def _mutate(self, name: str, pull: Pull) -> None:
        """The REST API cannot do this."""
        query = f"mutation($id: ID!) {{ {name}(input: {{pullRequestId: $id}}) {{ __typename }} }}"
        url = f"{self.session.root.removesuffix('/v3')}/graphql"
        reply = await self.session.call(
            "POST", url, {"query": query, "variables": {"id": pull.node}}
        )
        for error in reply.get("errors") or ():
            raise ForgeError(f"GitHub refused {name}: {one_line(error['message'], 300)}")

    async def line_comments(self, number: int) -> list[Post]:
        pending = {
            each["id"]
            for each in await self.pages(f"/pulls/{number}/reviews")
            if each["state"] == "PENDING"
        }
        return [
            post_of("line", each, each.get("line") or each.get("original_line"))
            for each in await self.pages(f"/pulls/{number}/comments")
            if each["pull_request_review_id"] not in pending
        ]

    async def post_review(
        self, number: int, commit: str, body: str, comments: Sequence[LineComment]
    ) -> Post:
        lines = [
            {"path": c.path, "body": c.body, "line": c.line, "side": "LEFT" if c.old else "RIGHT"}
            for c in comments
        ]
        review = {"commit_id": commit, "body": body, "event": "COMMENT", "comments": lines}
        return post_of(
            "review", await self.session.call("POST", f"/pulls/{number}/reviews", review)
        )

    async def failures(self, commit: str) -> list[Post]:
        try:
            runs = await self.pages(f"/commits/{commit}/check-runs", key="check_runs")
        except ForgeError as error:
            if error.status != 403:
                raise
            self.session.say(f"Check runs are not read. {error}")
            runs = []
        return await super().failures(commit) + [
            Post(
                f"check {each['id']}",
                "",
                "\n".join(filter(None, map(each["output"].get, ("title", "summary", "text")))),
                each["html_url"] or "",
                each["name"],
            )
            for each in runs
            if each["conclusion"] in ("failure", "timed_out")
        ]
