"""ACP content blocks: what an editor's prompt says, and how our text is wrapped for it."""

from urllib.parse import unquote, urlsplit

from playbill_actors.protocol.frames import Submit
from playbill_actors.protocol.wire import parse_command
from playbill_events.base import Json
from playbill_hosts.acp.rpc import INVALID_PARAMS, RpcError, member
from playbill_projections.text import fence_for


def text_block(text: str) -> dict[str, Json]:
    return {"type": "text", "text": text}


def fenced(text: str, language: str = "") -> str:
    """Markdown that shows the text as it is, whatever it holds."""
    fence = fence_for(text)
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def read_prompt(blocks: list[Json]) -> Submit:
    """One message. Editors cut a sentence at each mention, so the pieces join up again."""
    said, attached, images = "", [], []
    for block in blocks:
        match member(block, "type", str):
            case "text":
                said = _join(said, member(block, "text", str))
            case "resource_link":
                said = _join(said, _place(member(block, "uri", str)))
            case "image":
                images.append(_image(block, "data"))
            case "resource":
                resource = member(block, "resource", dict)
                place = _place(member(resource, "uri", str))
                said = _join(said, place)
                if isinstance(resource.get("text"), str):
                    attached.append(f"{place}:\n{fenced(resource['text'])}")
                elif member(resource, "mimeType", str, "").startswith("image/"):
                    images.append(_image(resource, "blob"))
            case kind:
                raise RpcError(INVALID_PARAMS, f"A prompt cannot hold {kind[:40]!r} content.")
    submit = parse_command({"text": "\n\n".join([said, *attached]), "images": images})
    assert isinstance(submit, Submit)
    return submit


def _join(said: str, more: str) -> str:
    apart = not said or said[-1].isspace() or more[:1].isspace()
    return f"{said}{more}" if apart else f"{said} {more}"


def _image(holder: Json, key: str) -> dict[str, str]:
    return {"media_type": member(holder, "mimeType", str), "data": member(holder, key, str)}


def _place(uri: str) -> str:
    if not uri.startswith("file:///"):
        return uri
    parts = urlsplit(uri)
    return unquote(parts.path) + (f"#{parts.fragment}" if parts.fragment else "")
