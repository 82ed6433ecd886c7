"""What a host gives a run to sign in with."""

from collections.abc import Awaitable, Mapping
from typing import Protocol, TypeAlias

from attrs import field

from playbill_events.classes import frozen


@frozen
class Credentials:
    """None of these values reaches the log or the model."""

    api_key: str | None = field(default=None, repr=False)
    """The key or token for model calls."""
    secrets: Mapping[str, str] = field(factory=dict, repr=False)
    """Named values for a program's steps. One named like `OPENAI_API_KEY` is that vendor's key."""
    base_url: str | None = None
    """If given, model calls carry these keys to this scheme, host and port only."""
    expires_at: float | None = None
    """Unix time. The provider is asked again shortly before it."""


Resolved: TypeAlias = Credentials | str | Mapping[str, str] | None
"""Text stands for `api_key`, and a mapping for `secrets`."""


class CredentialsProvider(Protocol):
    """Asked when a run starts or resumes, near `expires_at`, and after a key is refused.

    In the last case a method `refresh(program_id)`, if there is one, is called in its place.
    Either may be a coroutine function. A plain one runs in a thread, so it may block.
    """

    def resolve(self, program_id: str, /) -> Resolved | Awaitable[Resolved]: ...
