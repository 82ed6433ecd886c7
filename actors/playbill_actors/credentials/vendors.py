"""The back ends that speak HTTP: where each one is, and which variables configure it."""

from collections.abc import Iterable, Mapping
from typing import Literal, TypeAlias

from attrs import field

from playbill_actors.config.home import Home
from playbill_actors.credentials.addresses import check_url, origin
from playbill_actors.credentials.vault import Login, Vault
from playbill_events.classes import frozen

DialectName: TypeAlias = Literal["chat", "responses", "messages"]


@frozen
class Vendor:
    """A model API. Its key, `login`, `doctor` and what commands may see all follow from this."""

    account: str
    """The name that its key is stored under."""
    dialect: DialectName | None
    """None for a cloud, where the model decides."""
    url: str
    url_variables: tuple[str, ...]
    key_variables: tuple[str, ...]
    prices: str | None
    """The provider's id in genai-prices. None for models that run on the person's machine."""
    default_model: str | None = None
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)

    def key_variable(self, environ: Mapping[str, str]) -> str:
        """The variable that holds the key, or else the usual one, if there is any."""
        present = (name for name in self.key_variables if environ.get(name, "").strip())
        return next(present, self.key_variables[0] if self.key_variables else "")

    def has_key(self, environ: Mapping[str, str]) -> bool:
        return bool(environ.get(self.key_variable(environ), "").strip())

    def base_url(self, chosen: str | None, environ: Mapping[str, str], home: Home | None) -> str:
        """Raises UsageError if it is no HTTP address."""
        if chosen:
            return check_url(chosen, "The base URL")
        for name in self.url_variables:
            if value := environ.get(name, "").strip():
                return check_url(_ollama_host(value) if name == "OLLAMA_HOST" else value, name)
        # An address in the settings has no variables, and beats one that was saved earlier.
        login = None if self.has_key(environ) or not self.url_variables else self.login(home)
        return login.base_url if login else self.url

    def login(self, home: Home | None) -> Login | None:
        return Vault(home).logins().get(self.account) if home else None

    def no_key(self, model: str | None) -> str:
        login = f"`playbill login {self.account}`"
        return f"{model} needs a key. Set {self.key_variables[0]}, or run {login}."

    def needs_key(self, base_url: str) -> bool:
        """Only the vendor's own server is known to."""
        return bool(self.prices and self.key_variables) and origin(base_url) == origin(self.url)


_OPENAI = "https://api.openai.com/v1", ("OPENAI_BASE_URL",), ("OPENAI_API_KEY",), "openai"

VENDORS = {
    "anthropic": Vendor(
        "anthropic",
        "messages",
        "https://api.anthropic.com",
        ("ANTHROPIC_BASE_URL",),
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        "anthropic",
        "claude-sonnet-5-5",
    ),
    "openai-responses": Vendor("openai", "responses", *_OPENAI, "gpt-6.2-sol"),
    "openai": Vendor("openai", "chat", *_OPENAI),
    "gemini": Vendor(
        "gemini",
        "chat",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        ("GOOGLE_GEMINI_BASE_URL", "GEMINI_BASE_URL"),
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        "google",
        "gemini-3.8-flash",
    ),
    "ollama": Vendor(
        "ollama", "chat", "http://127.0.0.1:11434/v1", ("OLLAMA_HOST",), ("OLLAMA_API_KEY",), None
    ),
}
"""The models' makers, in the order in which a key that is present makes one the default."""


def backend_of(model: str | None) -> str:
    """The first part of `BACKEND/NAME`."""
    return (model or "").partition("/")[0]


def is_added(model: str | None) -> bool:
    """Whether only a cloud or a gateway could have this model. `clouds.catalog` lists those."""
    return (model or "").strip().partition("/")[0] not in (*VENDORS, "cli", "script", "")


def share_key(model: str | None, other: str | None) -> bool:
    """Whether two models take their key from the same variable."""
    backends = backend_of(model), backend_of(other)
    if is_added(model):
        return backends[0] == backends[1]
    one, two = map(VENDORS.get, backends)
    return one is not None and two is not None and one.key_variables == two.key_variables


def addresses_in(environ: Mapping[str, str], more: Iterable[str] = ()) -> dict[str, str]:
    """The base-URL variables that are set, and `more`, less any that may hold a credential."""
    names = (name for vendor in VENDORS.values() for name in vendor.url_variables)
    found = {name: environ[name] for name in (*names, *more) if name in environ}
    return {name: url for name, url in found.items() if "@" not in url and "?" not in url}


def _ollama_host(value: str) -> str:
    """Ollama's own variable may leave out the scheme, the host or the port."""
    if "://" in value:
        return value
    host = f"127.0.0.1{value}" if value.startswith(":") else value.rstrip("/")
    return f"http://{host}" if ":" in host.rpartition("]")[2] else f"http://{host}:11434"
