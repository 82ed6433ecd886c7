"""A program that asks a cloud's credential library for a sign-in, and prints one line of JSON.

The libraries read only their process's environment, and a worker's runs each have their own.
So `sign_in.py` starts this file as a process. It imports nothing of Playbill.
"""

import json
import logging
import re
import sys
import time
from datetime import UTC
from typing import Any

_OUTAGE = (
    "timed out|timeout|could not connect|failed to establish|failed to resolve '|name resolution"
    "|connection (refused|reset|aborted|was closed|error)|max retries exceeded|unreachable"
    "|temporarily.unavailable|service.?unavailable|internal.?(server.?)?(error|failure)"
    r"|bad gateway|throttl|too.?many.?requests|(status|response|code)\W{1,4}(5\d\d|429)\b"
)
_LIVES = (3600, 1800, 900, 600, 300, 120, 60, 30, 10)


class _Missing(Exception):
    """There is no sign-in at all."""


def _bedrock(_: str) -> dict[str, object]:
    from botocore.session import Session

    session = Session()
    if (credentials := session.get_credentials()) is None:
        raise _Missing
    now = credentials.get_frozen_credentials()
    grant = {"secret": now.secret_key, "key_id": now.access_key, "session": now.token or ""}
    if lapses_within := getattr(credentials, "refresh_needed", None):
        # The library does not say when they expire, only whether they will have by some time.
        grant["expires_at"] = time.time() + next((s for s in _LIVES if not lapses_within(s)), 0)
    return grant | {"region": session.get_config_variable("region") or ""}


def _vertex(scope: str) -> dict[str, object]:
    import google.auth
    from google.auth.exceptions import DefaultCredentialsError
    from google.auth.transport.requests import Request

    try:
        credentials, project = google.auth.default(scopes=[scope])
    except DefaultCredentialsError as error:
        if "default credentials were not found" in str(error):
            raise _Missing from None
        raise
    credentials.refresh(Request())
    quota = credentials.quota_project_id or ""
    grant = {"secret": credentials.token, "project": project or quota, "quota_project": quota}
    if credentials.expiry:
        grant["expires_at"] = credentials.expiry.replace(tzinfo=UTC).timestamp()
    return grant


def _azure(scope: str) -> dict[str, object]:
    from azure.core.exceptions import ClientAuthenticationError
    from azure.identity import DefaultAzureCredential

    statuses = [0]
    credential = DefaultAzureCredential(
        process_timeout=30,
        retry_total=1,  # The run has its own patience, and logs each attempt.
        raw_response_hook=lambda reply: statuses.append(reply.http_response.status_code),
    )
    try:
        token = credential.get_token(scope)
    except ClientAuthenticationError as error:
        if statuses[-1] >= 500 or statuses[-1] == 429:
            raise RuntimeError(f"it answered with status {statuses[-1]}") from None
        # The error is only text, with a part for each way of signing in that was tried.
        tried = re.split(r"\n\t(?=\w+Credential: )", str(error).partition("\nTo mitigate")[0])[1:]
        telling = [
            each for each in tried if re.search(f"AADSTS|failed:|error:|{_OUTAGE}", each, re.I)
        ]
        if telling:
            raise RuntimeError(telling[0]) from None
        raise _Missing from None
    return {"secret": token.token, "expires_at": token.expires_on}


def _fault(error: Exception) -> dict[str, Any]:
    said = " ".join(str(error).split()) or type(error).__name__
    if isinstance(error, ImportError | _Missing):
        return {"fault": "missing" if isinstance(error, _Missing) else "library", "said": said}
    passing = getattr(error, "retryable", False) or re.search(_OUTAGE, said, re.I)
    lasting = re.search("CERTIFICATE_VERIFY_FAILED|invalid_grant", said)
    return {"fault": "outage" if passing and not lasting else "refused", "said": said}


def main() -> None:
    cloud, scope, *sys.path[:] = sys.argv[1:]
    logging.disable()
    try:
        answer = {"bedrock": _bedrock, "vertex": _vertex, "azure": _azure}[cloud](scope)
    except Exception as error:  # Each library has errors of its own, and lets others through.
        answer = _fault(error)
    print(f"\n{json.dumps(answer)}")


if __name__ == "__main__":
    main()
