"""Sign-ins for the clouds' real credential libraries, which reach nothing but loopback."""

import json
import os
import threading
import time
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.support.folders import write

AWS_KEYS = {
    "AWS_ACCESS_KEY_ID": "dummy-key-id-1",
    "AWS_SECRET_ACCESS_KEY": "dummy/secret+of+aws/1",
    "AWS_SESSION_TOKEN": "dummy-session-1",
}

# No library asks a machine's metadata service. Google's takes only this spelling of "true".
NO_METADATA = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",
    "AZURE_TOKEN_CREDENTIALS": "AzureCliCredential",
}

_AZ = """#!/bin/sh
echo "$@" >> "$0.asked"
if [ -f "$0.error" ]; then cat "$0.error" >&2; exit 1; fi
echo '{"accessToken": "fetched-entra-token", "expires_on": 4000000000}'
"""


class SignIns(HTTPServer):
    """Gives out Google's tokens and a container's AWS keys. `fault` is a status and a body."""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder, self.issued, self.life, self.fault = folder, 0, 3600, None
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.az = write(folder / "bin", {"az": _AZ}) / "az"
        self.az.chmod(0o755)
        path = f"{self.az.parent}:{os.environ['PATH']}"
        self.environ = NO_METADATA | {"HOME": str(folder), "PATH": path, "HTTPS_PROXY": self.url}
        """Has no sign-in but that of `az`. A call to a cloud itself would end at this server."""

    def server_bind(self):
        self.socket.bind(self.server_address)
        self.server_port = self.socket.getsockname()[1]

    def container(self):
        return self.environ | {"AWS_CONTAINER_CREDENTIALS_FULL_URI": self.url}

    def managed_identity(self):
        """With both of these variables, Azure's library asks this server and no other."""
        own = {"IDENTITY_ENDPOINT": self.url, "IDENTITY_HEADER": "dummy-identity-header"}
        return self.environ | own | {"AZURE_TOKEN_CREDENTIALS": "ManagedIdentityCredential"}

    def service_account(self):
        from cryptography.hazmat.primitives import serialization as form
        from cryptography.hazmat.primitives.asymmetric import rsa

        key = rsa.generate_private_key(65537, 1024)
        pem = key.private_bytes(form.Encoding.PEM, form.PrivateFormat.PKCS8, form.NoEncryption())
        account = {"type": "service_account", "project_id": "own-project", "token_uri": self.url}
        account |= {"client_email": "robot@example.invalid", "private_key": pem.decode()}
        write(self.folder, {"account.json": json.dumps(account)})
        return self.environ | {"GOOGLE_APPLICATION_CREDENTIALS": str(self.folder / "account.json")}


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self.rfile.read(int(self.headers.get("content-length", 0)))
        server = self.server
        server.issued += not server.fault
        number, end = server.issued, datetime.fromtimestamp(time.time() + server.life, UTC)
        grant = {"access_token": f"fetched-token-{number}", "expires_in": server.life}
        grant |= {"AccessKeyId": f"fetched-id-{number}", "Token": f"fetched-session-{number}"}
        grant |= {"SecretAccessKey": f"fetched-secret-{number}", "Expiration": end.isoformat()}
        status, body = server.fault or (200, grant)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    do_POST = do_GET


@pytest.fixture
def sign_ins(tmp_path, monkeypatch):
    with SignIns(tmp_path / "clouds") as server:
        for name, value in server.environ.items():
            monkeypatch.setenv(name, value)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()
