"""Where a cloud serves a model, and in which protocol. These are pure functions."""

import re
from collections.abc import Mapping
from urllib.parse import quote, urlsplit

from attrs import evolve

from playbill_actors.config.home import Home
from playbill_actors.credentials.vendors import DialectName, Vendor
from playbill_events.errors import UsageError

_PATHS = {"messages": "/v1/messages", "responses": "/responses", "chat": "/chat/completions"}
_OPENAIS = r"(openai\.)?(gpt-\d|o\d|codex)"
_CHAT_ON_AZURE = "deepseek|llama|stral|grok|^phi|kimi|cohere|gpt-oss|^mai-|qwen"
_ROUTE = (
    r"(/api/projects/[^/]+)?(/anthropic|/openai(/deployments/[^/]+)?)?(/v1)?"
    r"(/messages|/responses|/chat/completions)?$"
)
"""What people copy along with a cloud's address, which serves only some of its models."""

_FOUNDRY_KEY = "ANTHROPIC_FOUNDRY_API_KEY"
_FOUNDRY = ("ANTHROPIC_FOUNDRY_BASE_URL", "ANTHROPIC_FOUNDRY_RESOURCE")


def for_model(vendor: Vendor, name: str, environ: Mapping[str, str]) -> Vendor:
    """The row as it is for one model. Claude prefers the variables of Anthropic's SDK."""
    dialect = vendor.dialect or _dialect(vendor.account, name.lower())
    claude = dialect == "messages"
    urls, keys = _own_first(vendor.url_variables, claude), _own_first(vendor.key_variables, claude)
    vendor = evolve(vendor, dialect=dialect, url_variables=urls, key_variables=keys)
    if vendor.account != "azure" or not urls:
        return vendor
    has_foundry, has_openai = _first(environ, _FOUNDRY), _first(environ, ("AZURE_OPENAI_ENDPOINT",))
    if has_foundry and has_openai:
        # They may be two resources, and neither is to get the other's key.
        own = tuple(key for key in keys if (key == _FOUNDRY_KEY) == claude)
        return evolve(vendor, url_variables=urls[:1], key_variables=own or keys)
    return vendor


def _dialect(cloud: str, name: str) -> DialectName:
    if "claude" in name:
        return "messages"
    if cloud == "azure":
        # A deployment may have any name, and most are of OpenAI's models.
        return "chat" if re.search(_CHAT_ON_AZURE, name) else "responses"
    open_weights = cloud == "bedrock" and re.match(r"openai\.gpt-oss-\d", name)
    return "responses" if open_weights or re.match(_OPENAIS, name) else "chat"


def _own_first(names: tuple[str, ...], claude: bool) -> tuple[str, ...]:
    return tuple(sorted(names, key=lambda name: name.startswith("ANTHROPIC_") != claude))


def address_of(
    vendor: Vendor,
    chosen: str | None,
    environ: Mapping[str, str],
    home: Home | None,
    region: str = "",
) -> str:
    """The cloud's base URL. Empty if only an AWS profile can tell. Raises UsageError."""
    if given := vendor.base_url(chosen, environ, home):
        return given
    if vendor.account == "bedrock":
        region = region_of(given, environ, region)
        return region and f"https://bedrock-mantle.{region}.api.aws"
    if vendor.account == "vertex":
        location = _location(vendor, environ)
        if location in ("us", "eu"):
            return f"https://aiplatform.{location}.rep.googleapis.com"
        return f"https://{'' if location == 'global' else f'{location}-'}aiplatform.googleapis.com"
    if resource := _label(environ, ("ANTHROPIC_FOUNDRY_RESOURCE",), "my-resource"):
        return f"https://{resource}.services.ai.azure.com"
    raise UsageError(
        "azure/ needs the address of your resource. Set AZURE_OPENAI_ENDPOINT to one such as "
        "https://RESOURCE.openai.azure.com, or give --base-url."
    )


def region_of(base: str, environ: Mapping[str, str], profiles: str = "") -> str:
    """The AWS region: that of the address, else of a variable, else the profile's."""
    if found := re.search(r"bedrock-[a-z-]+\.([a-z0-9-]+)\.", urlsplit(base).hostname or ""):
        return found[1]
    known = {**environ, (source := "The region of the AWS profile"): profiles}
    return _label(known, ("AWS_REGION", "AWS_DEFAULT_REGION", source), "us-east-1")


def project_of(vendor: Vendor, environ: Mapping[str, str]) -> str:
    names = "GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID"
    return environ.get(_first(environ, _own_first(names, vendor.dialect == "messages")), "").strip()


def url_of(
    vendor: Vendor, name: str, base: str, environ: Mapping[str, str], project: str = ""
) -> str:
    """Where the requests go. `project` is the sign-in's own. Raises UsageError."""
    assert vendor.dialect
    parts, path = urlsplit(base), _PATHS[vendor.dialect]
    prefix = re.sub(_ROUTE, "", parts.path, count=1)
    if vendor.account == "vertex":
        path = _on_vertex(vendor, name, environ, project_of(vendor, environ) or project)
    elif vendor.dialect == "messages":
        path = f"/anthropic{path}"
        host = re.sub(
            r"\.(openai|cognitiveservices)(?=\.azure\.com$)", ".services.ai", parts.netloc
        )
        parts = parts._replace(netloc=host)
    elif vendor.account == "azure" or re.match(_OPENAIS, name):
        path = f"/openai/v1{path}"
    else:
        path = f"/v1{path}"
    # Azure's portal shows the address of an older API, with a version that this one refuses.
    query = "&".join(part for part in parts.query.split("&") if not part.startswith("api-version="))
    return parts._replace(path=prefix + path, query=query, fragment="").geturl()


def _on_vertex(vendor: Vendor, name: str, environ: Mapping[str, str], project: str) -> str:
    if not project:
        raise UsageError("vertex/ needs a project. Set GOOGLE_CLOUD_PROJECT to its id.")
    place = f"/v1/projects/{quote(project, ':')}/locations/{_location(vendor, environ)}"
    if vendor.dialect == "messages":
        return f"{place}/publishers/anthropic/models/{quote(name, '@')}:streamRawPredict"
    if vendor.dialect == "responses":
        return f"{place}/publishers/openai/v1/responses"
    return f"{place}/endpoints/openapi/chat/completions"


def _location(vendor: Vendor, environ: Mapping[str, str]) -> str:
    names = "GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION"
    claude = vendor.dialect == "messages"
    return _label(environ, names[::-1] if claude else names, "us-east5") or "global"


def _first(environ: Mapping[str, str], names: tuple[str, ...]) -> str:
    """The first of these variables that is set."""
    return next((name for name in names if environ.get(name, "").strip()), "")


def _label(environ: Mapping[str, str], names: tuple[str, ...], example: str) -> str:
    """A value that becomes part of a host's name, and so must not lead to another host."""
    if not (name := _first(environ, names)):
        return ""
    if not re.fullmatch("[a-z0-9][a-z0-9-]{0,62}", value := environ[name].strip().lower()):
        raise UsageError(f"{name} must be a name such as {example}.")
    return value
