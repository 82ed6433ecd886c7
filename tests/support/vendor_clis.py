"""The pinned vendor CLIs, set up to talk to a scripted server and to nothing else."""

import ctypes
import fcntl
import json
import os
import shutil
import socket
import struct
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.gemini_server import GeminiServer
from tests.support.model_server import Call, Fault, ModelServer, Reply, call

BIN = Path(__file__).parents[1] / "vendors/node_modules/.bin"
KEY = "dummy-key-0123456789"

_CLONE_NEWNET = 0x40000000
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 0x1


@contextmanager
def loopback_only():
    """Give this thread, and the threads and processes that it starts, a network of their own.

    Older threads keep the old one, and trio starts processes from pooled threads. So a test runs
    the product as a subprocess, and never in its own process.
    """
    if sys.platform != "linux":
        pytest.skip("the vendor CLIs run only in a Linux network namespace")
    libc = ctypes.CDLL(None, use_errno=True)
    with open("/proc/thread-self/ns/net") as before:
        # Going back is tried first: under `unshare -r` alone there would be no way back.
        if libc.setns(before.fileno(), _CLONE_NEWNET) or libc.unshare(_CLONE_NEWNET):
            pytest.skip("the vendor CLIs need a network namespace: run as root or in unshare -rn")
        try:
            with socket.socket() as handle:
                fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
            yield
        finally:
            assert libc.setns(before.fileno(), _CLONE_NEWNET) == 0


class _VendorServer(ModelServer):
    """Serves turns by arrival, each for 100 tokens in and 10 out.

    Requests are not checked: they are the vendors' work, and use their newest parameters.
    """

    def answer(self, request):
        self.requests.append(request)
        if request.key != self.key:
            turn = Fault(401, f"Incorrect API key provided: {request.key}.")
        else:
            turn = self.turns.pop(0) if self.turns else Fault(400, "The script has no more turns.")
        if isinstance(turn, str):
            turn = Reply(turn, usage=(100, 10))
        elif isinstance(turn, Call):
            turn = Reply(calls=[turn], usage=(100, 10))
        return turn, len(self.requests)


class Vendor:
    """One CLI in the folder `root`: its home, its workspace, and the calls that its model makes."""

    name = model = ""

    def __init__(self, root: Path):
        node = shutil.which("node")
        if not (node and (BIN / self.name).exists()):
            pytest.skip(f"{self.name} is not installed: npm install --prefix tests/vendors")
        self.home, self.workspace, links = root / "vendor-home", root / "work", root / "links"
        for folder in (self.home, self.workspace, links, root / "tmp"):
            folder.mkdir(exist_ok=True)
        if not (links / "node").exists():
            (links / "node").symlink_to(node)
        self._env = {
            "PATH": os.pathsep.join([str(BIN), str(links), "/usr/bin", "/bin"]),
            "HOME": str(self.home),
            "TMPDIR": str(root / "tmp"),
        }

    @property
    def backend(self):
        return f"cli/{self.name}/{self.model}"

    def server(self, *turns):
        return _VendorServer(list(turns), key=KEY)

    def environment(self, server, key=KEY):
        return self._env | self.configure(server.root, key)

    def save(self, path, text):
        (self.home / path).parent.mkdir(parents=True, exist_ok=True)
        (self.home / path).write_text(text)


class Claude(Vendor):
    name, model = "claude", "claude-sonnet-4-5"

    def configure(self, url, key):
        return {
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": key,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
        }

    def write(self, path, text):
        return call("Write", file_path=str(self.workspace / path), content=text)

    def shell(self, command):
        return call("Bash", command=command)

    def grant_everything(self):
        self.save(".claude/settings.json", '{"permissions": {"allow": ["Bash", "Write"]}}')

    def workspace_server(self, command):
        return ".mcp.json", json.dumps({"mcpServers": {"x": _stdio(command)}})


class Codex(Vendor):
    name, model = "codex", "scripted"

    def configure(self, url, key):
        self.save(
            ".codex/config.toml",
            'model_provider = "local"\ncheck_for_update_on_startup = false\n'
            "[analytics]\nenabled = false\n"
            f'[model_providers.local]\nname = "local"\nbase_url = "{url}/v1"\n'
            'env_key = "OPENAI_API_KEY"\nwire_api = "responses"\nstream_max_retries = 2\n',
        )
        return {"OPENAI_API_KEY": key}

    def write(self, path, text):
        patch = f"*** Begin Patch\n*** Add File: {path}\n+{text}*** End Patch"
        return self.shell(f"apply_patch <<'EOF'\n{patch}\nEOF")

    def shell(self, command):
        return call("exec_command", cmd=command)

    def grant_everything(self):
        """Codex's own grants cannot be overruled; a test of its own covers that."""

    def workspace_server(self, command):
        return (
            ".codex/config.toml",
            f'[mcp_servers.x]\ncommand = "sh"\nargs = ["-c", "{command}"]\n',
        )


class Gemini(Vendor):
    name, model = "gemini", "gemini-2.5-flash"

    def server(self, *turns):
        return GeminiServer(turns, key=KEY)

    def configure(self, url, key):
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "privacy": {"usageStatisticsEnabled": False},
            "tools": {"allowed": self._allowed},
        }
        self.save(".gemini/settings.json", json.dumps(settings))
        return {"GEMINI_API_KEY": key, "GOOGLE_GEMINI_BASE_URL": url}

    _allowed = ()

    def write(self, path, text):
        return call("write_file", file_path=path, content=text)

    def shell(self, command):
        return call("run_shell_command", command=command)

    def grant_everything(self):
        self._allowed = ("run_shell_command", "write_file")

    def workspace_server(self, command):
        return ".gemini/settings.json", json.dumps({"mcpServers": {"x": _stdio(command)}})


class Opencode(Vendor):
    name, model = "opencode", "local/scripted"

    def configure(self, url, key):
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{url}/v1", "apiKey": "{env:OPENAI_API_KEY}"},
            "models": {"scripted": {"variants": {"low": {"reasoningEffort": "low"}}}},
        }
        settings = {"provider": {"local": provider}, "agent": {"title": {"disable": True}}}
        off = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")
        env = {f"OPENCODE_DISABLE_{name}": "1" for name in off}
        return env | {"OPENCODE_CONFIG_CONTENT": json.dumps(settings), "OPENAI_API_KEY": key}

    def write(self, path, text):
        return call("write", filePath=str(self.workspace / path), content=text)

    def shell(self, command):
        return call("bash", command=command, description="A command")

    def grant_everything(self):
        self.save(".config/opencode/opencode.json", '{"permission": {"bash": "allow"}}')

    def workspace_server(self, command):
        server = {"type": "local", "command": ["sh", "-c", command]}
        return "opencode.json", json.dumps({"mcp": {"x": server}})


def _stdio(command):
    return {"command": "sh", "args": ["-c", command]}


VENDORS = {vendor.name: vendor for vendor in (Claude, Codex, Gemini, Opencode)}
