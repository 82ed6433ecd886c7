"""Signs a request to Bedrock, with botocore."""

from hashlib import sha256

from playbill_actors.clouds.sign_in import Grant


def signed(
    url: str, headers: dict[str, str], body: tuple[bytes, ...], grant: Grant, region: str
) -> dict[str, str]:
    """The headers, with those of SigV4. It blocks."""
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    content = b"".join(body)
    digest = {"x-amz-content-sha256": sha256(content).hexdigest()}
    request = AWSRequest("POST", url, headers | digest, content)
    credentials = Credentials(grant.key_id, grant.secret, grant.session or None)
    service = "bedrock" if url.startswith("https://bedrock-runtime") else "bedrock-mantle"
    SigV4Auth(credentials, service, region).add_auth(request)
    return {name.lower(): value for name, value in request.headers.items()}
