import keyring
import pytest
from keyring.backend import KeyringBackend
from keyring.backends import fail

from playbill_actors.config.home import Home
from playbill_actors.credentials.vault import Vault


class Ring(KeyringBackend):
    priority = 0

    def __init__(self):
        self.held = {}

    def get_password(self, service, user):
        return self.held.get((service, user))

    def set_password(self, service, user, password):
        self.held[service, user] = password

    def delete_password(self, service, user):
        del self.held[service, user]


@pytest.fixture(autouse=True)
def no_keyring(monkeypatch, tmp_path):
    """No test may touch the keyring of the machine that it runs on."""
    monkeypatch.setattr(keyring.core, "_keyring_backend", fail.Keyring())
    monkeypatch.setenv("PLAYBILL_HOME", str(tmp_path))


@pytest.fixture
def ring(no_keyring, monkeypatch):
    monkeypatch.setattr(keyring.core, "_keyring_backend", held := Ring())
    return held.held


@pytest.fixture
def vault(tmp_path):
    return Vault(Home(tmp_path, tmp_path, ""))
