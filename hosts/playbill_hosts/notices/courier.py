"""Talks to Apprise in a child process, which is this file run as a script.

So Apprise takes no memory in a waiting worker, and a service that hangs can be cut off. The
child gets the URLs on stdin, where `ps` does not show them, and what it logs is dropped.
"""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

START_SECONDS = 30
SEND_SECONDS = 10
"""For one message to one URL."""


class Message(NamedTuple):
    """`kind` is one of Apprise's: info, success, warning or failure."""

    title: str
    body: str
    kind: str


def unreadable(urls: Sequence[str], environ: Mapping[str, str]) -> list[str]:
    """Those of the URLs that Apprise refuses."""
    read = {url for url, _ in _ask({url: [] for url in urls}, environ)}
    return [url for url in urls if url not in read]


def deliver(
    post: Mapping[str, Sequence[Message]], environ: Mapping[str, str]
) -> Iterator[tuple[str, int]]:
    """Send each URL its messages in order, up to the first that fails.

    Yields a URL and a message's index as soon as the service has taken that message.
    """
    return ((url, sent - 1) for url, sent in _ask(post, environ) if sent)


def _ask(
    post: Mapping[str, Sequence[Message]], environ: Mapping[str, str]
) -> Iterator[tuple[str, int]]:
    """Yields how many messages a URL has taken so far: first 0, once Apprise has read it."""
    # The run's proxy applies, but its PYTHONPATH is for the project's Python and not for ours.
    env = {name: value for name, value in environ.items() if not name.startswith("PYTHON")}
    env |= {name: value for name, value in os.environ.items() if name.startswith("PYTHON")}
    urls, pipe = list(post), subprocess.PIPE
    command = [sys.executable, "-P", __file__]
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=env, cwd="/"
    ) as child:
        assert child.stdin and child.stdout
        with suppress(BrokenPipeError), child.stdin:
            child.stdin.write(json.dumps(list(post.items())).encode())
        for line in child.stdout:
            place, sent = map(int, line.split())
            yield urls[place], sent


def _serve() -> None:
    from concurrent.futures import ThreadPoolExecutor

    signal.alarm(START_SECONDS)
    post = json.load(sys.stdin)
    # Some of Apprise's services print.
    reports = os.dup(1)
    os.dup2(2, 1)
    import apprise

    services = [apprise.Apprise.instantiate(url) for url, _ in post]

    def send(place: int) -> None:
        if (service := services[place]) is None:
            return
        os.write(reports, f"{place} 0\n".encode())
        for sent, (title, body, kind) in enumerate(post[place][1], 1):
            signal.alarm(SEND_SECONDS)
            if not apprise.Apprise(service).notify(body, title, kind, apprise.NotifyFormat.TEXT):
                return
            os.write(reports, f"{place} {sent}\n".encode())

    with ThreadPoolExecutor(len(post)) as pool:
        pool.map(send, range(len(post)))


if __name__ == "__main__":
    _serve()
