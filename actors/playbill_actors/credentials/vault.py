"""Saved sign-ins. The secret goes to the system's keyring, or without one to a 0600 file.

The file always lists what is saved, so a run that needs nothing never loads the keyring.
"""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from attrs import asdict, evolve, field

from playbill_actors.config.home import Home
from playbill_actors.config.reading import parse_json, read_text
from playbill_actors.config.writing import replacing
from playbill_events.classes import frozen
from playbill_events.errors import UsageError, cannot

SERVICE = "playbill"


@frozen
class Login:
    """A saved sign-in: a key or an OAuth session, and the one server that may get it."""

    base_url: str = ""
    """Where the secret may be sent with a model call."""
    model: str = ""
    issuer: str = ""
    """Empty for an API key."""
    client_id: str = ""
    scope: str = ""
    secret: str | None = field(default=None, repr=False)
    """None if the keyring holds it."""


class Vault:
    """Every method may block, and raises UsageError if the file or the keyring fails."""

    def __init__(self, home: Home) -> None:
        self.path = home.data / "credentials.json"

    def logins(self) -> dict[str, Login]:
        if not os.path.exists(self.path):
            return {}
        with suppress(AttributeError, TypeError):
            saved = parse_json(read_text(self.path), self.path)
            texts = (value for fields in saved.values() for value in fields.values())
            if all(isinstance(value, str) for value in texts):
                return {name: Login(**fields) for name, fields in saved.items()}
        raise UsageError(f"{self.path} is damaged. Delete it, and run `playbill login` again.")

    def secret(self, name: str) -> str | None:
        login = self.logins().get(name)
        if login is None or login.secret is not None:
            return login.secret if login else None
        import keyring

        try:
            return keyring.get_password(SERVICE, self._user(name))
        except Exception as error:  # Each keyring has errors of its own.
            raise UsageError(
                f"The keyring holds the sign-in for {name} but cannot be read ({error}). Unlock "
                "it, or run `playbill login` again."
            ) from None

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold this around `save` and `forget`: a refresh token may be good for one use only."""
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            lock = os.open(self.path.with_suffix(".lock"), os.O_CREAT | os.O_RDWR, 0o600)
        except OSError as error:
            raise UsageError(cannot(f"write in {self.path.parent}", error)) from None
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
        finally:
            os.close(lock)

    def save(self, name: str, login: Login, secret: str) -> str:
        """Returns where the secret went."""
        import keyring

        logins, place = self.logins(), "the system's keyring"
        try:
            keyring.set_password(SERVICE, self._user(name), secret)
            # The null keyring accepts anything and keeps nothing.
            kept = keyring.get_password(SERVICE, self._user(name)) == secret
        except Exception:
            kept = False
        self._write({**logins, name: evolve(login, secret=None if kept else secret)})
        return place if kept else str(self.path)

    def forget(self, name: str) -> bool:
        logins = self.logins()
        if (login := logins.pop(name, None)) is None:
            return False
        if login.secret is None and self.secret(name) is not None:
            import keyring

            try:
                keyring.delete_password(SERVICE, self._user(name))
            except Exception as error:
                raise UsageError(f"The keyring kept the sign-in for {name}: {error}.") from None
        self._write(logins)
        return True

    def _user(self, name: str) -> str:
        """Homes do not share sign-ins."""
        return f"{name} in {self.path.parent}"

    def _write(self, logins: dict[str, Login]) -> None:
        data = {name: asdict(login, filter=lambda _, v: bool(v)) for name, login in logins.items()}
        try:
            with replacing(self.path, Path(f"{self.path}.new"), 0o600, keep_access=False) as file:
                file.write(json.dumps(data, indent=2).encode())
        except OSError as error:
            raise UsageError(cannot(f"write {self.path}", error)) from None
