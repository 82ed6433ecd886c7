"""The transport, against servers that misbehave at the level of the connection."""

from functools import partial

import httpx2
import pytest
import trio

from playbill_actors.models.connection import transport_for

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"


async def serving(nursery, answer):
    """Each connection gets one answer, as soon as its body has begun, and is then closed."""
    closed, closings = trio.open_memory_channel(10)

    async def handle(stream):
        sent = b""
        while not sent.partition(b"\r\n\r\n")[2]:
            sent += await stream.receive_some()
        await stream.send_all(answer)
        await stream.aclose()
        closed.send_nowait(None)

    [listener] = await nursery.start(partial(trio.serve_tcp, handle, 0, host="127.0.0.1"))
    return f"http://127.0.0.1:{listener.socket.getsockname()[1]}/", closings


async def post(transport, url, content=b"{}"):
    timeouts = dict.fromkeys(("connect", "read", "write"), 60)
    request = httpx2.Request("POST", url, content=content, extensions={"timeout": timeouts})
    response = await transport.handle_async_request(request)
    return response.status_code, await response.aread()


async def test_a_connection_that_the_server_closed_while_idle_is_not_used_again(nursery):
    url, closings = await serving(nursery, OK)
    transport = transport_for(url)
    for _ in range(3):
        assert await post(transport, url) == (200, b"ok")
        await closings.receive()
    await transport.aclose()


@pytest.mark.parametrize(
    "answer", [b"HTTP/1.1 103 Early Hints\r\n\r\n" + OK, b"HTTP/1.0 200 OK\r\n\r\nok"]
)
async def test_early_hints_and_a_body_that_ends_with_its_connection_are_read(nursery, answer):
    url, _ = await serving(nursery, answer)
    assert await post(transport_for(url), url) == (200, b"ok")


async def test_a_refusal_that_comes_before_the_request_is_sent_whole_is_read(nursery):
    url, _ = await serving(nursery, b"HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n")
    assert await post(transport_for(url), url, bytes(30_000_000)) == (413, b"")


@pytest.mark.parametrize("answer", [b"", b"SSH-2.0-OpenSSH\r\n\r\n", OK[:-1]])
async def test_no_answer_another_protocol_or_a_cut_body_is_an_error(nursery, answer):
    url, _ = await serving(nursery, answer)
    with pytest.raises(httpx2.RemoteProtocolError):
        await post(transport_for(url), url)
