"""A real Gitea on loopback, started once for all the processes of a test session."""

import fcntl
import json
import os
import pwd
import shutil
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx2
import pytest

from tests.support.cli import spare_port, tool, until
from tests.support.folders import git, repository

USERS = ("ada", "bot", "eve")
"""Ada owns each repository, the bot may write to it, and Eve may only read."""

PAUSE = 0.25
"""Seconds between two looks for what takes a worker seconds."""

_SETTINGS = """\
WORK_PATH = {folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 60000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
DISABLE_WEBHOOKS = true
[api]
MAX_RESPONSE_ITEMS = 3
[cron]
ENABLED = false
[cron.update_checker]
ENABLED = false
[actions]
ENABLED = false
[indexer]
ISSUE_INDEXER_TYPE = db
[log]
LEVEL = Warn
"""

# It outlives the test process that starts it, for as long as any has the lock `users`.
_KEEPER = """
import fcntl, json, shutil, subprocess, sys
folder, how, *command = sys.argv[1:]
server = subprocess.Popen(command, **json.loads(how))
fcntl.flock(users := open(f"{folder}/users"), fcntl.LOCK_EX)
server.kill()
server.wait()
shutil.rmtree(folder)
"""


@cache
def server():
    """Its address, a token for each user, and its folder. Skips the test if there can be none."""
    if not (program := shutil.which("gitea")):
        pytest.skip("gitea is not installed; conda-forge has it")
    session = os.environ.get("PYTEST_XDIST_TESTRUNUID") or os.urandom(8).hex()
    folder = Path(tempfile.gettempdir(), f"playbill-gitea-{session}")
    folder.mkdir(exist_ok=True)
    fcntl.flock(os.open(folder / "users", os.O_RDONLY | os.O_CREAT, 0o644), fcntl.LOCK_SH)
    with (folder / "starting").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "ready").exists():
            with spare_port() as port:
                started = _start(os.path.realpath(program), folder, port)
            (folder / "ready").write_text(json.dumps(started))
    return json.loads((folder / "ready").read_text())


def _start(program, folder, port):
    (folder / "app.ini").write_text(_SETTINGS.format(folder=folder, port=port))
    how = {"cwd": str(folder), "env": {"PATH": os.defpath, "HOME": str(folder)}}
    if os.getuid() == 0:  # It refuses to run as root.
        nobody = pwd.getpwnam("nobody")
        how |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        for path in (folder, folder / "app.ini"):
            os.chown(path, nobody.pw_uid, nobody.pw_gid)
    gitea = [program, "--config", str(folder / "app.ini")]
    subprocess.run([*gitea, "migrate"], check=True, capture_output=True, **how)
    for name in USERS:
        account = ["--username", name, "--email", f"{name}@example.com", "--password", "password"]
        create = ["admin", "user", "create", *account, "--must-change-password=false"]
        subprocess.run([*gitea, *create], check=True, capture_output=True, **how)
    with (folder / "output").open("w") as output:
        keeper = [sys.executable, "-c", _KEEPER, folder, json.dumps(how)]
        subprocess.Popen([*keeper, *gitea, "web"], stdout=output, stderr=output)
    url, wanted = f"http://127.0.0.1:{port}", {"scopes": ["write:repository", "write:issue"]}

    def token(name):
        with suppress(httpx2.TransportError):
            body = {"name": "tests"} | ({"scopes": ["all"]} if name == "ada" else wanted)
            path = f"{url}/api/v1/users/{name}/tokens"
            return _CLIENT.post(path, json=body, auth=(name, "password")).json()["sha1"]

    tokens = {name: until(lambda name=name: token(name), "Gitea", PAUSE) for name in USERS}
    return url, tokens, str(folder)


def _spare_hooks(hooks):
    """Each starts the whole of Gitea anew, which is most of what a push costs.

    `pre-receive` decides on each push to a repository that has a branch. `update` only guards
    refs/pull, and `post-receive` has work only for a branch or a tag.
    """
    (hooks / "update").unlink()
    for name, wanted in (
        ("pre-receive", 'test -n "$(git for-each-ref --count=1)"'),
        ("post-receive", '[[ $refs == *" refs/heads/"* || $refs == *" refs/tags/"* ]]'),
    ):
        own = f"GOGC=off exec bash hooks/{name}.d/gitea"
        (hooks / name).write_text(
            f'#!/bin/bash\nrefs=$(cat)\n{wanted} || exit 0\n{own} <<<"$refs"\n'
        )


_CLIENT = httpx2.Client(trust_env=False, verify=False, timeout=120)


class Relay(ThreadingHTTPServer):
    """Stands before a forge. `hook` sees each request once the forge has dealt with it."""

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), _Relayed)
        self.target, self.url = target, f"http://127.0.0.1:{self.server_port}"
        self.hook = lambda method, path: None
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class _Relayed(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {k: v for k, v in self.headers.items() if k.lower() != "host"}
        reply = _CLIENT.request(
            self.command, self.server.target + self.path, content=body, headers=headers
        )
        status = self.server.hook(self.command, self.path) or reply.status_code
        with suppress(OSError):
            self.send_response(status)
            for name in {"content-type", "www-authenticate"} & reply.headers.keys():
                self.send_header(name, reply.headers[name])
            self.send_header("content-length", str(len(reply.content)))
            self.end_headers()
            self.wfile.write(reply.content)

    do_POST = do_PATCH = do_GET

    def log_message(self, *arguments):
        pass


class Hosted:
    """A new repository on the Gitea, and a clone of it at `folder`, both reached by a relay."""

    def __init__(self, folder, files, owner="ada"):
        self._url, self.tokens, place = server()
        self.name, self.relay = f"{owner}/shop-{os.urandom(4).hex()}", Relay(self._url)
        where = "/user/repos" if owner == "ada" else f"/orgs/{owner}/repos"
        self.api("POST", where, {"name": self.name.partition("/")[2], "default_branch": "main"})
        _spare_hooks(Path(place, "data/gitea-repositories", f"{self.name}.git/hooks"))
        self("PUT", "/collaborators/bot", {"permission": "write"})
        self.url = f"{self.relay.url}/{self.name}.git"
        self.env = {"PLAYBILL_FORGE_URL": self.relay.url, "GITEA_TOKEN": self.tokens["bot"]}
        self.folder = repository(folder, files)
        git(folder, "remote", "add", "origin", self.url)
        self.push(folder, "main")
        until(lambda: not self("GET", "")["empty"], "Gitea to see the push")

    @classmethod
    def api(cls, method, path, body=None, user="ada"):
        url, tokens, _ = server()
        headers = {"authorization": f"token {tokens[user]}"}
        reply = _CLIENT.request(method, f"{url}/api/v1{path}", json=body, headers=headers)
        assert reply.is_success, reply.text
        return reply.json() if reply.content else None

    def __call__(self, method, path, body=None, user="ada"):
        return self.api(method, f"/repos/{self.name}{path}", body, user)

    def push(self, folder, *refs):
        url = self._url.replace("://", f"://ada:{self.tokens['ada']}@")
        git(folder, "push", "--quiet", f"{url}/{self.name}.git", *refs)

    def clone(self, folder, *options):
        """A reviewer's clone, with the notes if there are any."""
        git(self.folder, "clone", "--quiet", *options, self.url, str(folder))
        git(folder, "fetch", "--quiet", "origin", "refs/notes/*:refs/notes/*")
        return folder

    def issue(self, title, body="", user="eve"):
        return self("POST", "/issues", {"title": title, "body": body}, user)["number"]

    def label(self, number, name, user="ada"):
        if not any(each["name"] == name for each in self("GET", "/labels")):
            self("POST", "/labels", {"name": name, "color": "#00aabb"})
        self("POST", f"/issues/{number}/labels", {"labels": [name]}, user)

    def say(self, number, body, user="ada"):
        return self("POST", f"/issues/{number}/comments", {"body": body}, user)["html_url"]

    def comments(self, number, user="bot"):
        listed = self("GET", f"/issues/{number}/comments")
        return [each["body"] for each in listed if each["user"]["login"] == user]

    def pulls(self):
        return self("GET", "/pulls?state=all")

    def tip(self, ref):
        return git(self.folder, "ls-remote", f"{self._url}/{self.name}.git", ref).split("\t")[0]


FILES = {
    "price.py": "".join(f"# note {n}\n" for n in range(1, 20)) + "RATE = 1\n",
    "other.py": "x = 1\n",
}
CHECK = "grep -q 'RATE = [2-9]' price.py"


def set_rate(rate):
    """A scripted turn. `CHECK` passes from a rate of 2."""
    return tool("shell", command=f"sed -i 's/RATE = .*/RATE = {rate}/' price.py")


@pytest.fixture
def hosted(cli, monkeypatch):
    """The workspace of `cli` is a clone of a new repository on the Gitea."""
    made = Hosted(cli.workspace, FILES)
    cli.env |= made.env
    for name, value in made.env.items():
        monkeypatch.setenv(name, value)
    yield made
    made.relay.close()
