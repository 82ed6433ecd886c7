import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from playbill_actors.models import connection
from tests.support.backends import talking
from tests.support.model_server import ModelServer


@pytest.fixture
def certificate(tmp_path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name, day = x509.Name.from_rfc4514_string("CN=test"), timedelta(days=1)
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    signed = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(loopback, critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    (path := tmp_path / "server.pem").write_bytes(signed.public_bytes(pem) + private)
    yield path
    connection._trust.cache_clear()


async def test_https_needs_a_certificate_that_is_trusted(certificate, tmp_path, monkeypatch):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate)
    with ModelServer(["One.", "Two."], tls=tls) as server:
        async with talking("openai/m", server.url, tmp_path) as talk:
            error = await talk.failure()
        assert (error.kind, server.requests) == ("permanent", [])
        assert "certificate verify failed" in str(error)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        connection._trust.cache_clear()
        async with talking("openai/m", server.url, tmp_path) as talk:
            assert [(await talk.reply()).message.text for _ in range(2)] == ["One.", "Two."]
    assert server.requests[0].client_port == server.requests[1].client_port


@pytest.mark.parametrize(
    ("url", "proxy"),
    [
        ("https://models.example.com/v1", "http://proxy.example.com:3128"),
        ("https://gateway.example.org:8443/v1", None),
        ("https://localhost/v1", None),
        ("http://models.example.com/v1", None),
    ],
)
def test_the_proxy_follows_the_usual_variables(url, proxy):
    environ = {"HTTPS_PROXY": "proxy.example.com:3128", "no_proxy": "a.test, .example.org"}
    assert connection.proxy_for(url, environ)[1] == proxy
