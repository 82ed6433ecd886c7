"""Where the browser lands after a sign-in, and what is made of the address that it lands on."""

import queue
import socketserver
import threading
from contextlib import suppress
from hmac import compare_digest
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, urlencode, urlsplit

from playbill_events.errors import UsageError, quoted

PATH = "/callback"
POLL = 0.1


class Callback(socketserver.ThreadingTCPServer):
    """Listens on loopback for the one answer that carries `state`."""

    allow_reuse_address = daemon_threads = True

    def __init__(self, port: int, state: str | None = None) -> None:
        """With no `state`, nothing lands until `expect` is called."""
        self._state = state
        self._landed: queue.SimpleQueue[str] = queue.SimpleQueue()
        try:
            super().__init__(("127.0.0.1", port), _Page)
        except (OSError, OverflowError) as error:
            raise UsageError(
                f"Cannot listen on port {port} for the sign-in: {error}. Give another --port."
            ) from None
        self.url = f"http://127.0.0.1:{self.server_address[1]}{PATH}"
        threading.Thread(target=self.serve_forever, args=(POLL,), daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, request: object, client_address: object) -> None:
        """Browsers open connections that they never use."""

    def expect(self, request: str, state: str) -> None:
        """Wait for the answer to the request at this address, which names where it will land."""
        self.url, self._state = _fields(request.rpartition("#")[2])["redirect_uri"], state

    def poll(self, pasted: str | None) -> str | None:
        """The code, from what was pasted or from the browser. Raises UsageError on a refusal."""
        address = self.landing(pasted)
        return address and _fields(address)["code"]

    def landing(self, pasted: str | None) -> str | None:
        """The same, as the whole address that holds the code."""
        if pasted := (pasted or "").strip().strip("'\""):
            if "code=" not in pasted and "error=" not in pasted:
                return f"{self.url}?{urlencode({'code': pasted, 'state': self._state})}"
            # Some issuers leave the state out of a refusal.
            if "error" not in _fields(pasted) and not self._is_ours(pasted):
                raise UsageError("That address belongs to another sign-in. Start again.")
            return _granted(pasted)
        with suppress(queue.Empty):
            return _granted(self._landed.get(timeout=POLL))
        return None

    def _is_ours(self, address: str) -> bool:
        state = _fields(address).get("state", "")
        ours = (self._state or "").encode()
        return bool(ours) and compare_digest(state.encode(errors="replace"), ours)

    def land(self, address: str) -> tuple[int, str]:
        """The status and the text of the page that the browser gets."""
        if "error" in _fields(address) and "state" not in _fields(address):
            # Without the state any page could have sent it, so it does not end the wait.
            return 400, "The sign-in was refused. Paste this address in the terminal to see why."
        if urlsplit(address).path != urlsplit(self.url).path or not self._is_ours(address):
            return 400, "This is not the sign-in that the terminal is waiting for."
        self._landed.put(address)
        return 200, "You can close this page, and go back to the terminal."


def _fields(address: str) -> dict[str, str]:
    return dict(parse_qsl(address.partition("#")[0].rpartition("?")[2]))


def _granted(address: str) -> str:
    fields = _fields(address)
    if "error" in fields or "code" not in fields:
        reason = fields.get("error_description") or fields.get("error") or "no code came back"
        raise UsageError(f"The sign-in was refused: {quoted(reason)}.")
    return address


class _Page(BaseHTTPRequestHandler):
    server: Callback
    timeout = 10

    def do_GET(self) -> None:
        status, text = self.server.land(self.path)
        self.send_response(status)
        self.send_header("Content-Type", "text/plain; charset=utf-8")
        self.send_header("Cache-Control", "no-store")
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, format: str, *args: object) -> None:
        """The address holds the code."""
