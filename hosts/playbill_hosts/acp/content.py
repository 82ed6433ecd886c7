"""ACP content blocks: what an editor's prompt says, and how our text is wrapped for it."""

from urllib.parse import unquote, urlsplit

from playbill_actors.protocol.frames import Submit
from playbill_actors.protocol.wire import parse_command
from playbill_events.base import Json
from playbill_events.errors import quoted
from playbill_hosts.acp.params import ContentBlock
from playbill_hosts.acp.rpc import INVALID_PARAMS, RpcError
from playbill_projections.text import fence_for

_NEEDS = {
    "text": '"text"',
    "resource_link": '"uri"',
    "image": '"data" and "mimeType"',
    "resource": '"resource"',
}


def text_block(text: str) -> dict[str, Json]:
    return {"type": "text", "text": text}


def fenced(text: str, language: str = "") -> str:
    """Markdown that shows the text as it is, whatever it holds."""
    fence = fence_for(text)
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def read_prompt(blocks: tuple[ContentBlock, ...]) -> Submit:
    """One message. Editors cut a sentence at each mention, so the pieces join up again."""
    said, attached, images = "", [], []
    for block in blocks:
        match block:
            case ContentBlock(type="text", text=str(text)):
                said = _join(said, text)
            case ContentBlock(type="resource_link", uri=str(uri)):
                said = _join(said, _place(uri))
            case ContentBlock(type="image", data=str(data), mime_type=str(kind)):
                images.append({"media_type": kind, "data": data})
            case ContentBlock(type="resource", resource=resource) if resource:
                place = _place(resource.uri)
                said = _join(said, place)
                if isinstance(resource.text, str):
                    attached.append(f"{place}:\n{fenced(resource.text)}")
                elif resource.mime_type.startswith("image/"):
                    images.append({"media_type": resource.mime_type, "data": resource.blob})
            case ContentBlock(type=kind) if kind in _NEEDS:
                raise RpcError(INVALID_PARAMS, f"A prompt's {kind} needs {_NEEDS[kind]}.")
            case _:
                raise RpcError(
                    INVALID_PARAMS, f"A prompt cannot hold {quoted(block.type[:40])} content."
                )
    submit = parse_command({"text": "\n\n".join([said, *attached]), "images": images})
    assert isinstance(submit, Submit)
    return submit


def files_in(blocks: tuple[ContentBlock, ...]) -> list[str]:
    """The paths of the files whose content the editor has put in a prompt."""
    uris = (
        block.resource.uri if block.resource else block.uri
        for block in blocks
        if block.type in ("resource", "image")
    )
    return [unquote(urlsplit(uri).path) for uri in uris if uri and uri.startswith("file:///")]


def _join(said: str, more: str) -> str:
    apart = not said or said[-1].isspace() or more[:1].isspace()
    return f"{said}{more}" if apart else f"{said} {more}"


def _place(uri: str) -> str:
    if not uri.startswith("file:///"):
        return uri
    parts = urlsplit(uri)
    return unquote(parts.path) + (f"#{parts.fragment}" if parts.fragment else "")
