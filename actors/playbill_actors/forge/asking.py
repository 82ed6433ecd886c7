"""Comments: a program's own, a run's requests, and the replies that answer those."""

import re
from collections.abc import Iterator, Sequence

from playbill_actors.forge import marks
from playbill_actors.forge.client import Forge, Post
from playbill_actors.forge.errand import Errand
from playbill_actors.forge.location import ForgeError
from playbill_actors.protocol.frames import Reply
from playbill_events.base import Json
from playbill_events.requests import Question, RequestOpened
from playbill_projections.forge_texts import inert, request_text, takes_comment
from playbill_projections.run_state import RunState

_ADDRESSED = re.compile(r"(?:/playbill\b\s*)?(?:`?(req-\d+)\b`?[\s:,=]*)?")
_WORDS = dict.fromkeys(("yes", "true", "approve", "approved"), True)
_WORDS |= dict.fromkeys(("no", "false", "deny", "decline"), False)


async def comment(errand: Errand, number: int, body: str) -> dict[str, Json]:
    marked = marks.mark("comment", *errand.identity())
    return {"url": (await marks.comment_once(errand.forge, number, inert(body), marked)).url}


async def ask(errand: Errand, number: int, request: str) -> dict[str, Json]:
    run = errand.run
    if request not in run.pending:
        raise ForgeError(f"{request} has been settled meanwhile.")
    text = request_text(run.id, run.pending[request].request)
    marked = marks.mark("request", *errand.identity(request))
    posted = await marks.comment_once(errand.forge, number, text, marked)
    return {"number": number, "request": request, "url": posted.url}


def awaited(run: RunState) -> list[RequestOpened]:
    """The open requests that are posted, and that a comment can answer."""
    posted = (held.request for name, held in run.pending.items() if name in run.forge.asked)
    return list(filter(takes_comment, posted))


async def find_replies(forge: Forge, run: RunState) -> list[Reply]:
    """For each such request, the first fitting comment by someone with write access."""
    replies = []
    for request in awaited(run):
        comments = await forge.comments(run.forge.asked[request.id])
        later = await _after(forge, comments, run.forge.links[request.id])
        for post, answer, reason in answers_in(later, request):
            if await forge.may_write(post.author):
                replies.append(Reply(request.id, answer, False, reason, post.author, post.url))
                break
    return replies


async def _after(forge: Forge, comments: Sequence[Post], link: str) -> list[Post]:
    """The comments since that at `link`. Anyone can copy a mark, so a stranger's are left out."""
    anchors = [post.url.rpartition("#")[2] for post in comments]
    if (anchor := link.rpartition("#")[2]) not in anchors:
        return []
    asked, *later = comments[anchors.index(anchor) :]
    return [
        post
        for post in later
        if not marks.kind_of(post)
        or post.author == asked.author
        or await forge.may_write(post.author)
    ]


def answers_in(
    later: Sequence[Post], request: RequestOpened
) -> Iterator[tuple[Post, dict[str, Json], str]]:
    """A comment speaks to the request that it names, or else to the last one posted before it."""
    is_last = True
    for post in later:
        if kind := marks.kind_of(post):
            is_last &= kind != "request"
            continue
        own = (line for line in post.body.splitlines() if not line.startswith(">"))
        text = "\n".join(own).strip()
        address = _ADDRESSED.match(text)
        assert address
        is_meant = address[1] == request.id if address[1] else is_last
        if is_meant and (found := _read(request, text[address.end() :])):
            yield post, *found


def _read(request: RequestOpened, text: str) -> tuple[dict[str, Json], str] | None:
    """The values, and the reason that follows a choice."""
    questions, reason = request.questions, ""
    if len(questions) > 1:
        names = "|".join(re.escape(question.id) for question in questions)
        parts = re.split(rf"^[-* `]*({names})[*`]*\s*[:=]", text, flags=re.MULTILINE)
        given = dict(zip(parts[1::2], parts[2::2], strict=True))
    elif questions[0].kind == "text":
        given = {questions[0].id: text}
    else:
        first, _, reason = text.partition("\n")
        given = {questions[0].id: first}
    values = {
        q.id: _value(q, given[q.id].strip()) if q.id in given else q.default for q in questions
    }
    return (values, reason.strip()) if given and None not in values.values() else None


def _value(question: Question, text: str) -> Json:
    """None if the text is no answer to it."""

    def plain(word: str) -> str:
        return word.strip().strip("`*\"'.!").casefold()

    if question.kind == "text":
        return text or None
    if question.kind == "confirm":
        return _WORDS.get(plain(text))
    options = {plain(each): each for each in question.options} | {o: o for o in question.options}
    if (whole := options.get(text) or options.get(plain(text))) or question.kind == "single":
        return whole if question.kind == "single" else [whole]
    chosen = [options.get(plain(each)) for each in text.split(",")]
    return None if None in chosen else chosen
