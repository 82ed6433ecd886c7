"""Every page here comes from a server that the test starts on the loopback address."""

import gzip
import socket
import ssl
import subprocess
import threading
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from playbill_actors.tools import web_fetch, web_pages
from playbill_events.requests import RequestOpened
from playbill_events.tools import ToolInspected
from tests.support.model_server import call

LOCAL = ["web_fetch(127.0.0.1)"]
ARTICLE = """<html><head><meta charset="iso-8859-1"><style>p {}</style></head><body>
<nav>Home</nav><main><h1>Café<a class="headerlink" href="#c">¶</a></h1><script>track()</script>
<p>Call <code>read_all()</code>, see <a href="/more">more</a>.<img alt="A" src="data:x"></p>
<pre>if a &lt; b:
    go()</pre></main><footer>Legal</footer>"""


class Site(ThreadingHTTPServer):
    """`pages` maps a path to a status, headers and a body. With no body, the answer stalls."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.pages, self.seen, self.closing = {}, [], threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}"

    def page(self, path, body, kind="text/plain", status=200, **headers):
        self.pages[path] = (status, {"content-type": kind} | headers, body)
        return self.url + path

    def redirect(self, path, to):
        return self.page(path, b"", status=302, location=to)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen.append((self.headers["host"], self.path))
        status, headers, body = self.server.pages[self.path]
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        with suppress(OSError):
            self.server.closing.wait() if body is None else self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def serve():
    def start(tls=None):
        site = stack.enter_context(Site())
        if tls:
            site.socket = tls.wrap_socket(site.socket, server_side=True)
        threading.Thread(target=site.serve_forever, args=(0.01,)).start()
        stack.callback(site.shutdown)
        stack.callback(site.closing.set)
        return site

    with ExitStack() as stack:
        yield start


@pytest.fixture(autouse=True)
def looked_up(monkeypatch):
    """A resolver that knows `wiki.test` as the loopback address, and asks no other machine."""
    names, real = [], socket.getaddrinfo

    def resolve(host, port, family=0, type=0, proto=0, flags=0):
        name = host.decode() if isinstance(host, bytes) else host
        if not flags & socket.AI_NUMERICHOST and name != "127.0.0.1":
            names.append(name)
            host = "127.0.0.1" if name == "wiki.test" else host
        return real(host, port, family, type, proto, flags | socket.AI_NUMERICHOST)

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    return names


def fetch(url, **more):
    return call("web_fetch", url=url, **more)


def test_a_page_comes_as_readable_text(bench, serve):
    site = serve()
    html, data, missing, deep, empty = bench.calls(
        fetch(site.page("/a", ARTICLE.encode("latin-1"), "text/html") + "#part"),
        fetch(site.page("/b", gzip.compress(b"[1]"), "application/json", content_encoding="gzip")),
        fetch(site.page("/c", "Nö".encode("latin-1"), "text/plain; charset=latin-1", 404)),
        fetch(site.page("/d", b"<div>" * 2000 + b"Deep", "text/html; charset=nonsense")),
        fetch(site.page("/e", b"<script>draw()</script>", "text/html")),
        allow=LOCAL,
    )
    assert html.output == (
        "# Café\n\nCall `read_all()`, see [more](/more).A\n\n```\nif a < b:\n    go()\n```"
    )
    assert (data.output, deep.output) == ("[1]", "Deep") and "JavaScript" in empty.output
    assert (missing.status, missing.output) == ("error", "[HTTP 404]\nNö")


def test_a_long_page_comes_in_parts_and_without_secrets(bench, serve):
    bench.environ["API_TOKEN"] = secret = "s3cr3t-value-0451"
    url = serve().page("/", f"{'a' * 29_995}{secret} end".encode())
    first, second, past = bench.calls(
        fetch(url), fetch(url, offset=30_000), fetch(url, offset=99_000), allow=LOCAL
    )
    assert first.output.endswith("Go on with offset=30000.]") and second.output.endswith("] end")
    assert "has only" in past.output and not bench.exposes(secret[:5])


def test_what_is_no_page_or_past_a_limit_is_an_error_that_says_why(bench, serve, monkeypatch):
    site, bomb = serve(), gzip.compress(b"a" * (web_pages.MAX_BYTES + 1))
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        cases = {
            site.page("/big", bomb, content_encoding="gzip"): "is over 5,000,000 bytes",
            site.page("/pdf", b"%PDF", "application/pdf"): "is application/pdf",
            site.page("/cut", b"a", content_length="9"): "gave no whole page",
            site.redirect("/loop", "/loop"): "redirects more than 10 times",
            site.redirect("/file", "file:///notes.txt"): "is no URL that starts with",
            f"http://127.0.0.1:{deaf.getsockname()[1]}/": "Connection refused",
            site.url.replace("//", "//me:pw@"): "cannot hold a user name",
            "docs.test/page": "is no URL that starts with",
            "http://127.0.0.1:99999/": "is no port",
            "http://nowhere.test/": "was not found",
        }
        results = bench.calls(*map(fetch, cases), allow=LOCAL, yes=True)
    for result, cause in zip(results, cases.values(), strict=True):
        assert result.status != "ok" and cause in result.output
    monkeypatch.setattr(web_fetch, "SECONDS", 0.5)
    assert bench.one(fetch(site.page("/slow", None)), allow=LOCAL).status == "timeout"


def test_yes_reaches_no_loopback_address_however_it_is_spelled(bench, serve):
    site = serve()
    urls = [f"http://{host}:{site.server_port}/" for host in ("127.0.0.1", "127.1", "wiki.test")]
    for refused in bench.calls(*map(fetch, urls), yes=True, allow=["web_fetch"]):
        assert refused.status == "denied" and "127.0.0.1 is a loopback address" in refused.output
        assert "--allow 'web_fetch(" in refused.output and "--yes" not in refused.output
    assert not site.seen


def test_a_name_is_looked_up_only_with_permission_and_only_once(bench, serve, looked_up):
    site = serve()
    site.redirect("/", "/page"), site.page("/page", b"Hello")
    host = f"wiki.test:{site.server_port}"
    assert bench.one(fetch(f"http://{host}/")).status == "denied" and not looked_up
    result = bench.one(fetch(f"http://{host}/"), allow=["web_fetch(wiki.test)"])
    assert result.output == f"[Redirected to http://{host}/page]\nHello"
    assert looked_up == ["wiki.test"] and site.seen == [(host, "/"), (host, "/page")]
    assert bench.events(ToolInspected)[0].accesses[0].addresses == ("127.0.0.1",)


def test_yes_does_not_cover_it_in_a_sandbox_without_network(bench, looked_up):
    bench.write({"p.toml": 'step = [{ agent = "Go.", sandbox = true }]'})
    program = str(bench.workspace / "p.toml")
    refused = bench.one(fetch("http://nowhere.test/"), program=program, yes=True)
    assert "the sandbox has no network" in refused.output and not looked_up
    tried = bench.one(fetch("http://nowhere.test/"), program=program, yes=True, network=True)
    assert "was not found" in tried.output


def test_a_person_who_allowed_a_name_is_asked_again_if_it_is_private(bench, serve):
    site = serve()
    site.page("/", b"Hello")
    url = f"http://wiki.test:{site.server_port}/"
    first, second = bench.calls(fetch(url), fetch(url), answers={"req-1": True, "req-2": True})
    assert "needs its own permission" in first.output and second.output == "Hello"
    prompts = [request.questions[0].prompt for request in bench.events(RequestOpened)]
    assert ["loopback" in prompt for prompt in prompts] == [False, True] and len(site.seen) == 1


def test_each_redirect_is_judged_again(bench, serve):
    first, other = serve(), serve()
    url = first.redirect("/", other.page("/there", b"Hello"))
    one, two = (f"web_fetch(127.0.0.1:{site.server_port})" for site in (first, other))
    asked = bench.one(fetch(url), allow=[one], yes=True)
    assert f"redirects to {other.url}/there, which needs its own permission" in asked.output
    assert f"the deny rule {two}" in bench.one(fetch(url), allow=LOCAL, deny=[two]).output
    assert not other.seen
    assert bench.one(fetch(url), allow=[one, two]).output.endswith("/there]\nHello")


def test_a_certificate_is_checked_against_the_name(bench, serve, tmp_path, monkeypatch):
    pem = tmp_path / "site.pem"
    making = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=wiki.test -addext"
    names = ["subjectAltName=DNS:wiki.test", "-keyout", pem, "-out", pem.with_suffix(".crt")]
    subprocess.run([*making.split(), *names], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem.with_suffix(".crt"), pem)
    monkeypatch.setenv("SSL_CERT_FILE", str(pem.with_suffix(".crt")))
    monkeypatch.setattr(web_pages, "_trust", web_pages._trust.__wrapped__)
    site = serve(tls)
    site.page("/", b"Hello", content_length="5")
    urls = (f"https://{host}:{site.server_port}/" for host in ("wiki.test", "127.0.0.1"))
    named, other = bench.calls(*map(fetch, urls), allow=[*LOCAL, "web_fetch(wiki.test)"])
    assert named.output == "Hello" and "certificate verify failed" in other.output
