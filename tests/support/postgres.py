"""A real PostgreSQL server in a temporary folder, reached by a unix socket only."""

import atexit
import functools
import itertools
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

import pytest

PASSWORD = "correct-horse-battery"


def binaries():
    """The folder that holds `initdb` and `pg_ctl`, or None."""
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    return found and Path(found).resolve().parent


class Postgres:
    def __init__(self):
        # Short, for the socket's sake, and outside pytest's folder, which only its owner enters.
        self.folder = Path(tempfile.mkdtemp(prefix="playbill-pg-", dir="/tmp"))
        self._bin, self._data = binaries(), self.folder / "data"
        self._names = itertools.count(1)
        self._user = {}
        if os.getuid() == 0:  # The server refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            self._user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
        (self.folder / "password").write_text(PASSWORD)
        (self.folder / "password").chmod(0o644)
        self._run(
            *("initdb", "--no-sync", "--locale=C", "--encoding=UTF8", "--auth=password"),
            *("--username=fleet", f"--pwfile={self.folder / 'password'}"),
        )
        with (self._data / "postgresql.conf").open("a") as settings:
            settings.write(f"listen_addresses = ''\nunix_socket_directories = '{self.folder}'\n")
        self.start()

    def _run(self, program, *arguments, check=True):
        done = subprocess.run(
            [self._bin / program, "-D", self._data, *arguments],
            cwd=self.folder,
            env={"PATH": os.defpath, "LC_ALL": "C"},
            capture_output=True,
            text=True,
            **self._user,
        )
        assert not (check and done.returncode), done.stdout + done.stderr

    def start(self):
        self._run("pg_ctl", "start", "--wait", "--log", self.folder / "log")

    def stop(self, mode="fast"):
        """`immediate` is a crash: the next start recovers from the write-ahead log."""
        self._run("pg_ctl", "stop", "--wait", "--mode", mode)

    def restart(self, mode="fast"):
        self.stop(mode)
        self.start()

    def url(self, database, password=PASSWORD, folder=None):
        return f"postgresql://fleet:{password}@/{database}?host={folder or self.folder}"

    def new_database(self):
        """The URL of an empty database."""
        name = f"store{next(self._names)}"
        sql(self.url("postgres"), f"CREATE DATABASE {name}")
        return self.url(name)

    def close(self):
        self._run("pg_ctl", "stop", "--wait", "--mode", "immediate", check=False)
        shutil.rmtree(self.folder, ignore_errors=True)


def sql(url, statement, *values):
    """Run one statement as an administrator would, and return its rows."""
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement, values or None)
        return cursor.fetchall() if cursor.description else []


@functools.cache
def _started():
    server = Postgres()
    atexit.register(server.close)
    return server


def server():
    """This process's server, started when first wanted. Skips the test if there can be none."""
    pytest.importorskip("psycopg", reason="the fleet extra is not installed")
    if not binaries():
        pytest.skip("PostgreSQL's initdb is not installed")
    return _started()


class Relay:
    """A socket in front of the server, which can lose the reply to a commit."""

    def __init__(self, postgres):
        self._target = str(postgres.folder / ".s.PGSQL.5432")
        self.folder = Path(tempfile.mkdtemp(dir=postgres.folder))
        self.to_lose = self.lost = 0
        self._listener = socket.create_server(
            str(self.folder / ".s.PGSQL.5432"), family=socket.AF_UNIX
        )
        threading.Thread(target=self._accept, daemon=True).start()

    def url(self, direct):
        return f"{direct.partition('?')[0]}?host={self.folder}"

    def _accept(self):
        with suppress(OSError):
            while True:
                client, upstream = self._listener.accept()[0], socket.socket(socket.AF_UNIX)
                upstream.connect(self._target)
                for pair in ((client, upstream), (upstream, client)):
                    threading.Thread(target=self._carry, args=pair, daemon=True).start()

    def _carry(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                if self.to_lose and data.startswith(b"C\0\0\0\x0bCOMMIT\0"):
                    self.to_lose, self.lost = self.to_lose - 1, self.lost + 1
                    break
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
        source.close()

    def close(self):
        self._listener.close()
