"""A real OpenID provider on loopback, and a person who signs in at it.

oidc-provider-mock ignores PKCE, takes no public clients and has no revocation endpoint, so a
thin layer in front of it adds those.
"""

import base64
import hashlib
import json
import logging
import threading
from contextlib import contextmanager
from datetime import timedelta
from operator import attrgetter
from urllib.parse import parse_qsl, urlsplit

import httpx2


class Issuer:
    def __init__(self):
        self.url = ""
        self.grants, self.tokens, self.revoked = [], [], []
        self.challenges = set()

    def approve(self, address, **form):
        """Sign in, and return the address that the browser is sent to next."""
        answer = httpx2.post(address, data=form or {"sub": "user"}, trust_env=False)
        return answer.headers["location"]

    def browse(self, address):
        assert httpx2.get(self.approve(address), trust_env=False).status_code == 200

    def accepts(self, token):
        headers = {"authorization": f"Bearer {token}"}
        return httpx2.get(f"{self.url}/userinfo", headers=headers, trust_env=False).is_success

    def revoke_all(self):
        httpx2.post(f"{self.url}/users/user/revoke-tokens", trust_env=False).raise_for_status()

    def _before(self):
        from flask import request

        if request.path == "/oauth2/authorize":
            query = dict(parse_qsl(urlsplit(request.url).query))
            assert query["code_challenge_method"] == "S256"
            self.challenges.add(query["code_challenge"])
        if request.path == "/revoke":
            self.revoked.append(request.form["token"])
            return {}
        if request.path == "/oauth2/token":
            self.grants.append(grant := request.form["grant_type"])
            digest = hashlib.sha256(request.form.get("code_verifier", "").encode()).digest()
            challenge = base64.urlsafe_b64encode(digest).decode().rstrip("=")
            if grant == "authorization_code" and challenge not in self.challenges:
                return {"error": "invalid_grant"}, 400
            if client := request.form.get("client_id"):
                basic = base64.b64encode(f"{client}:public".encode()).decode()
                request.environ.setdefault("HTTP_AUTHORIZATION", f"Basic {basic}")
        return None

    def _after(self, response):
        data = response.get_json(silent=True) or {}
        self.tokens += [data[key] for key in ("access_token", "refresh_token") if key in data]
        if "token_endpoint" in data:
            response.data = json.dumps(data | {"revocation_endpoint": f"{self.url}/revoke"})
        return response


def _fit_mock_to_authlib():
    """The mock, as of 0.3.4, uses names that Authlib 1.10 has moved."""
    from authlib.integrations.flask_oauth2.requests import FlaskOAuth2Request
    from oidc_provider_mock._app import OpenIDCode

    for name in ("redirect_uri", "scope", "data"):
        if not hasattr(FlaskOAuth2Request, name):
            setattr(FlaskOAuth2Request, name, property(attrgetter(f"payload.{name}")))
    if "get_client_claims" not in vars(OpenIDCode):
        OpenIDCode.get_client_claims = lambda self, _: {"iss": self.get_jwt_config(None)["iss"]}
        OpenIDCode.resolve_client_private_key = lambda self, _: self.get_jwt_config(None)["key"]


@contextmanager
def running_issuer(token_seconds=3600, **options):
    import oidc_provider_mock
    from werkzeug.serving import make_server

    _fit_mock_to_authlib()
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    issuer = Issuer()
    app = oidc_provider_mock.app(access_token_max_age=timedelta(seconds=token_seconds), **options)
    app.before_request(issuer._before)
    app.after_request(issuer._after)
    server = make_server("127.0.0.1", 0, app, threaded=True)
    issuer.url = f"http://localhost:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    try:
        yield issuer
    finally:
        server.shutdown()
        server.server_close()
