"""Every vendor by its name: the makers, the clouds, the shipped gateways and the person's own.

The keys of all but the makers may serve other programs too. So none of them chooses the default
model, and each is withheld only from the commands of a run that uses its vendor.
"""

from collections.abc import Mapping

from playbill_actors.config.home import Home
from playbill_actors.config.preferences import read_preferences
from playbill_actors.credentials.vendors import VENDORS, Vendor, backend_of, is_added
from playbill_events.classes import frozen


@frozen
class Cloud:
    """How a cloud signs in when it has no key."""

    title: str
    modules: tuple[str, ...]
    """Those of its credential library. The extra that brings them has the cloud's name."""
    sign_in: str
    """The command that people use."""
    places: tuple[str, ...]
    """The variables that choose an account, a project or a region. They hold no secret."""
    identities: tuple[str, ...]
    """The variables that hold a sign-in, or lead to one."""


CLOUDS = {
    "bedrock": Cloud(
        "AWS",
        ("botocore",),
        "aws sso login",
        ("AWS_REGION", "AWS_DEFAULT_REGION", "AWS_PROFILE"),
        (
            *("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"),
            *("AWS_SECURITY_TOKEN", "AWS_WEB_IDENTITY_TOKEN_FILE"),
            *("AWS_CONTAINER_AUTHORIZATION_TOKEN", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
        ),
    ),
    "vertex": Cloud(
        "Google Cloud",
        ("google.auth", "requests"),
        "gcloud auth application-default login",
        (
            *("GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION"),
            *("ANTHROPIC_VERTEX_PROJECT_ID", "CLOUD_ML_REGION"),
        ),
        ("GOOGLE_APPLICATION_CREDENTIALS",),
    ),
    "azure": Cloud(
        "Azure",
        ("azure.identity",),
        "az login",
        ("ANTHROPIC_FOUNDRY_RESOURCE", "AZURE_TENANT_ID", "AZURE_CLIENT_ID"),
        (
            *("AZURE_CLIENT_SECRET", "AZURE_PASSWORD", "AZURE_FEDERATED_TOKEN_FILE"),
            *("AZURE_CLIENT_CERTIFICATE_PATH", "AZURE_CLIENT_CERTIFICATE_PASSWORD"),
            *("IDENTITY_HEADER", "MSI_SECRET"),
        ),
    ),
}


def _gateway(name: str, url: str) -> Vendor:
    prefix = name.upper()
    return Vendor(name, "chat", url, (f"{prefix}_BASE_URL",), (f"{prefix}_API_KEY",), name)


_ROWS = (
    Vendor(
        "bedrock",
        None,
        "",
        ("AWS_BEDROCK_BASE_URL", "ANTHROPIC_BEDROCK_MANTLE_BASE_URL"),
        ("AWS_BEARER_TOKEN_BEDROCK",),
        "aws",
    ),
    Vendor(
        "vertex",
        None,
        "",
        ("ANTHROPIC_VERTEX_BASE_URL",),
        ("CLOUDSDK_AUTH_ACCESS_TOKEN",),
        "google",
    ),
    Vendor(
        "azure",
        None,
        "",
        ("AZURE_OPENAI_ENDPOINT", "ANTHROPIC_FOUNDRY_BASE_URL"),
        ("AZURE_OPENAI_API_KEY", "ANTHROPIC_FOUNDRY_API_KEY", "AZURE_OPENAI_AD_TOKEN"),
        "azure",
    ),
    _gateway("openrouter", "https://openrouter.ai/api/v1"),
    _gateway("deepseek", "https://api.deepseek.com"),
    _gateway("groq", "https://api.groq.com/openai/v1"),
    _gateway("mistral", "https://api.mistral.ai/v1"),
)
SHIPPED = {row.account: row for row in _ROWS}


def added_vendors(home: Home | None) -> Mapping[str, Vendor]:
    """All but the makers. Raises UsageError if the person's settings are wrong."""
    preferences = read_preferences(home.config / "settings.toml") if home else None
    if preferences is None or not preferences.vendors:
        return SHIPPED
    from playbill_actors.clouds.tables import read_vendor_tables

    return SHIPPED | read_vendor_tables(preferences.vendors, preferences.path, SHIPPED)


def every_vendor(home: Home | None) -> dict[str, Vendor]:
    return {**VENDORS, **added_vendors(home)}


def vendor_of(model: str | None, home: Home | None) -> Vendor | None:
    """None for a script, a vendor CLI or an unknown back end. Raises UsageError."""
    return (added_vendors(home) if is_added(model) else VENDORS).get(backend_of(model))
