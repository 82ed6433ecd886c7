"""Model calls through a real proxy. No name is ever looked up outside this process."""

import base64
import select
import socket
import socketserver
import ssl
import threading
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

import pytest
import trio
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from playbill_actors.models.protocol import ModelError
from tests.support.backends import PROTOCOLS, talking
from tests.support.model_server import ModelServer, call

HOST = "models.example.test"


class Proxy(socketserver.ThreadingTCPServer):
    """Takes every connection to one loopback port, whichever host the client names."""

    daemon_threads = True

    def __init__(self, server, refusal=None):
        super().__init__(("127.0.0.1", 0), Relay)
        self.port, self.refusal, self.heads, self.sent = urlsplit(server.url).port, refusal, [], b""
        self.address = f"127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class Relay(socketserver.BaseRequestHandler):
    def handle(self):
        proxy, client, first = self.server, self.request, b""
        while b"\r\n\r\n" not in first:
            first += (part := client.recv(65536))
            if not part:
                return
        proxy.heads.append(first.partition(b"\r\n\r\n")[0].decode())
        if proxy.refusal:
            client.sendall(f"HTTP/1.1 {proxy.refusal}\r\nContent-Length: 0\r\n\r\n".encode())
            return
        with socket.create_connection(("127.0.0.1", proxy.port)) as server, suppress(OSError):
            if first.startswith(b"CONNECT "):
                client.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
            else:
                server.sendall(first)
            proxy.sent += first
            while True:
                for source in select.select([client, server], [], [])[0]:
                    if not (part := source.recv(65536)):
                        return
                    proxy.sent += part if source is client else b""
                    (server if source is client else client).sendall(part)


class AllAtHome(trio.abc.HostnameResolver):
    async def getaddrinfo(self, host, port, family=0, type=0, proto=0, flags=0):
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", ("127.0.0.1", int(port)))]

    async def getnameinfo(self, sockaddr, flags):
        raise NotImplementedError


def named(server, host=HOST):
    return server.url.replace("127.0.0.1", host)


def certificate(path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name, day = x509.Name.from_rfc4514_string("CN=test"), timedelta(days=1)
    signed = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(HOST)]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    path.write_bytes(signed.public_bytes(pem) + private)
    return path


@pytest.mark.parametrize("model", PROTOCOLS)
def test_a_run_goes_through_http_proxy_with_its_login_which_is_not_logged(cli, model):
    cli.write("a.txt", "alpha\n")
    turns = [call("read_file", path="a.txt"), "It says alpha."]
    with ModelServer(turns) as server, closing(Proxy(server)) as proxy:
        env = {"HTTP_PROXY": f"http://me:hunter2-proxy@{proxy.address}", "NO_PROXY": "other.test"}
        done = cli("run", "-m", "Read.", "--model", model, "--base-url", named(server), env=env)
    assert "It says alpha." in done.stdout and server.count == 2
    assert proxy.sent.count(f"POST {named(server)}/".encode()) == 2
    assert base64.b64encode(b"me:hunter2-proxy").decode() in proxy.heads[0]
    assert "hunter2" not in str(cli.events())


def test_https_proxy_gets_a_tunnel_and_never_the_key(cli):
    tls, key = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), "sk-for-the-server-only"
    tls.load_cert_chain(pem := certificate(cli.root / "server.pem"))
    with ModelServer(["Hello."], key=key, tls=tls) as server, closing(Proxy(server)) as proxy:
        run = ("run", "-m", "Hi.", "--model", "openai/m", "--base-url", named(server))
        env = {"https_proxy": proxy.address, "OPENAI_API_KEY": key}
        assert "certificate verify failed" in cli(*run, env=env, code=1).stdout
        assert "Hello." in cli(*run, env=env | {"SSL_CERT_FILE": str(pem)}).stdout
    assert {head.split(" HTTP/")[0] for head in proxy.heads} == {f"CONNECT {HOST}:{proxy.port}"}
    assert server.count == 1 and key.encode() not in proxy.sent


@pytest.mark.parametrize(
    ("host", "exempt", "proxied"),
    [
        (HOST, "", True),
        (HOST, "ample.test, example.org", True),
        (HOST, HOST, False),
        (HOST, "other.test, .example.test", False),
        (HOST, "*", False),
        ("localhost", "", False),
        ("127.0.0.1", "", False),
    ],
)
async def test_no_proxy_and_loopback_go_straight_to_the_server(tmp_path, host, exempt, proxied):
    trio.socket.set_custom_hostname_resolver(AllAtHome())
    with ModelServer(["Hello."]) as server, closing(Proxy(server)) as proxy:
        environ = {"HTTP_PROXY": proxy.address, "NO_PROXY": exempt}
        async with talking("openai/m", named(server, host), tmp_path, environ=environ) as talk:
            assert (await talk.reply()).message.text == "Hello."
    assert len(proxy.heads) == proxied


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize(
    ("refusal", "fix"),
    [("407 Proxy Authentication Required", "user:password@"), ("403 Forbidden", "NO_PROXY")],
)
def test_a_proxy_that_refuses_is_named_and_not_asked_again(cli, scheme, refusal, fix):
    with ModelServer([]) as server, closing(Proxy(server, refusal)) as proxy:
        url, variable = named(server).replace("http", scheme), f"{scheme.upper()}_PROXY"
        env = {variable: f"me:hunter2-proxy@{proxy.address}"}
        done = cli("run", "-m", "Hi.", "--model", "openai/m", "--base-url", url, env=env, code=1)
    assert f"proxy http://{proxy.address} ({variable})" in done.stdout and fix in done.stdout
    assert len(proxy.heads) == 1 and "hunter2" not in done.stdout


async def test_a_proxy_that_is_down_is_named(tmp_path):
    with ModelServer([]) as server:
        (proxy := Proxy(server)).close()
        environ = {"all_proxy": proxy.address}
        async with talking("openai/m", named(server), tmp_path, environ=environ) as talk:
            with pytest.raises(ModelError, match=f"through the proxy http://{proxy.address} .all_"):
                await talk.reply()
