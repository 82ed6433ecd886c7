"""A service on loopback that takes the notices of Apprise's `json://`."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.cli import PATIENCE, until

TOKEN = "hook-T0k3n-9f8e7d"


class Phone:
    """`got` has what it accepted. It gives `status`, and no reply until `answering` is set."""

    def __init__(self):
        self.got, self.calls, self.status = [], 0, 200
        self.answering = threading.Event()
        self.answering.set()
        phone = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                notice = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                status, phone.calls = phone.status, phone.calls + 1
                phone.answering.wait(PATIENCE)
                phone.got += [notice] * (status == 200)
                with suppress(OSError):
                    self.send_response(status)
                    self.end_headers()

            def log_message(self, *_):
                pass

        self._http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"json://127.0.0.1:{self._http.server_port}/{TOKEN}"
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()

    @property
    def titles(self):
        return [notice["title"] for notice in self.got]

    def rings(self, count=1):
        """Wait for the count-th notice, and return its lines."""
        return until(lambda: self.got[count - 1 :], "a notice")[0]["message"].splitlines()

    def close(self):
        self.answering.set()
        self._http.shutdown()
        self._http.server_close()


@pytest.fixture
def phone():
    made = Phone()
    yield made
    made.close()
