"""JSON-RPC over lines, which Codex's app server and the Agent Client Protocol share."""

from abc import abstractmethod
from collections.abc import Iterator

from playbill_actors.vendor_clis.fields import Fields, Message, UnknownMessage
from playbill_actors.vendor_clis.output import Result
from playbill_actors.vendor_clis.reading import Dialogue, Move, Send

CLIENT = {"name": "playbill", "version": "1"}


class RpcDialogue(Dialogue):
    """A turn calls each method once, so a method's name serves as the id of its call."""

    def read(self, message: Fields) -> Iterator[Move]:
        method, params = message.text("method"), message.child("params")
        if method and "id" in message:
            yield from self.on_request(message.get("id"), method, params)
        elif method:
            yield from self.on_notice(method, params)
        elif error := message.child("error"):
            yield self.on_error(message.text("id"), error)
        elif "result" in message:
            yield from self.on_result(message.text("id"), message.child("result"))
        else:
            raise UnknownMessage

    def on_error(self, method: str, error: Fields) -> Result:
        code, details = error.count("code"), error.child("data").text("details")
        text = ": ".join(filter(None, (error.text("message"), details)))
        return Result(False, error=text, status=code if 400 <= code < 600 else None)

    @abstractmethod
    def on_request(self, request_id: object, method: str, params: Fields) -> Iterator[Move]: ...

    @abstractmethod
    def on_notice(self, method: str, params: Fields) -> Iterator[Move]: ...

    @abstractmethod
    def on_result(self, method: str, result: Fields) -> Iterator[Move]: ...


def call(method: str, params: Message) -> Send:
    return Send({"jsonrpc": "2.0", "id": method, "method": method, "params": params})


def respond(request_id: object, result: Message) -> Send:
    return Send({"jsonrpc": "2.0", "id": request_id, "result": result})


def refuse(request_id: object) -> Send:
    error = {"code": -32601, "message": "Not supported by this host."}
    return Send({"jsonrpc": "2.0", "id": request_id, "error": error})
