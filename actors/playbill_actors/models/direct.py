"""HTTP/1.1 straight to one server: h11 on trio's streams, behind httpx2's transport interface.

The library's own transport serves any number of servers, proxies and async libraries, and for
that it costs a fifth of a whole step's CPU. It is used only where there is a proxy.
"""

import ssl
from collections.abc import AsyncIterator
from contextlib import suppress

import h11
import httpx2
import trio

IDLE_SECONDS = 50.0
"""Servers commonly drop a connection after a minute."""

MAX_HEAD = 256 * 1024
_JOINED = 64 * 1024
_BROKEN = (trio.BrokenResourceError, trio.ClosedResourceError, OSError)


class _Line:
    """One connection. A method that raises leaves it unfit for another request."""

    def __init__(self, socket: trio.SocketStream, stream: trio.abc.Stream) -> None:
        self._socket, self._stream = socket.socket, stream
        self._http = h11.Connection(h11.CLIENT, MAX_HEAD)
        self._idle_since = 0.0

    async def send(self, request: httpx2.Request, timeout: float) -> None:
        assert isinstance(request.stream, httpx2.AsyncByteStream)
        head = h11.Request(
            method=request.method, target=request.url.raw_path, headers=request.headers.raw
        )
        pieces = [self._http.send(head)]
        async for part in request.stream:
            pieces += self._http.send_with_data_passthrough(h11.Data(part)) or ()
        pieces.append(self._http.send(h11.EndOfMessage()))
        if sum(map(len, pieces)) < _JOINED:
            pieces = [b"".join(pieces)]
        # A server that refuses a request may stop reading it, and its answer says why.
        with trio.move_on_after(timeout) as scope, suppress(*_BROKEN):
            for piece in filter(None, pieces):
                await self._stream.send_all(piece)
        if scope.cancelled_caught:
            raise httpx2.WriteTimeout("timed out")

    async def receive(self, timeout: float) -> h11.Event:
        try:
            while not isinstance(event := self._http.next_event(), h11.Event):
                with trio.move_on_after(timeout) as scope:
                    data = await self._stream.receive_some()
                if scope.cancelled_caught:
                    raise httpx2.ReadTimeout("timed out")
                if not data and self._http.their_state is h11.SEND_RESPONSE:
                    raise httpx2.RemoteProtocolError("the server hung up without an answer")
                self._http.receive_data(bytes(data))
        except h11.RemoteProtocolError as error:
            raise httpx2.RemoteProtocolError(str(error)) from None
        except _BROKEN as error:
            raise httpx2.ReadError(str(error)) from error
        return event

    def rest(self) -> bool:
        """Get ready for another request, if the last one ended cleanly."""
        if self._http.our_state is not h11.DONE or self._http.their_state is not h11.DONE:
            return False
        self._http.start_next_cycle()
        self._idle_since = trio.current_time()
        return True

    @property
    def is_stale(self) -> bool:
        # All that an idle server sends is its goodbye.
        return trio.current_time() - self._idle_since > IDLE_SECONDS or self._socket.is_readable()

    def close(self) -> None:
        self._socket.close()


class _Body(httpx2.AsyncByteStream):
    def __init__(self, line: _Line, timeout: float, idle: list[_Line]) -> None:
        self._line, self._timeout, self._idle = line, timeout, idle

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self

    async def __anext__(self) -> bytes:
        if isinstance(event := await self._line.receive(self._timeout), h11.Data):
            return bytes(event.data)
        raise StopAsyncIteration

    async def aclose(self) -> None:
        if self._line.rest():
            self._idle.append(self._line)
        else:
            self._line.close()


class DirectTransport(httpx2.AsyncBaseTransport):
    """Every request must go to the same origin, and name its timeouts."""

    def __init__(self, tls: ssl.SSLContext | None) -> None:
        self._tls = tls
        self._idle: list[_Line] = []

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        timeouts = request.extensions["timeout"]
        while self._idle and self._idle[-1].is_stale:
            self._idle.pop().close()
        line = (
            self._idle.pop() if self._idle else await self._open(request.url, timeouts["connect"])
        )
        try:
            await line.send(request, timeouts["write"])
            while not isinstance(head := await line.receive(timeouts["read"]), h11.Response):
                pass  # Informational responses come first.
        except BaseException:
            line.close()
            raise
        body = _Body(line, timeouts["read"], self._idle)
        return httpx2.Response(head.status_code, headers=head.headers.raw_items(), stream=body)

    async def _open(self, url: httpx2.URL, timeout: float) -> _Line:
        host, port = url.raw_host.decode(), url.port or (443 if self._tls else 80)
        try:
            with trio.move_on_after(timeout):
                socket = await trio.open_tcp_stream(host, port)
                if self._tls is None:
                    return _Line(socket, socket)
                try:
                    secure = trio.SSLStream(
                        socket, self._tls, server_hostname=host, https_compatible=True
                    )
                    await secure.do_handshake()
                except BaseException:
                    socket.socket.close()
                    raise
                return _Line(socket, secure)
        except (*_BROKEN, UnicodeError) as error:
            raise httpx2.ConnectError(str(error)) from error
        raise httpx2.ConnectTimeout("timed out")

    async def aclose(self) -> None:
        while self._idle:
            self._idle.pop().close()
