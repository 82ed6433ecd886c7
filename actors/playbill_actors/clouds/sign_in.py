"""A run's sign-in to one cloud: fetched when first needed, and again before it expires."""

import json
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from importlib.util import find_spec
from math import inf
from pathlib import Path
from signal import SIGKILL

import trio
from attrs import field

from playbill_actors.clouds.catalog import CLOUDS
from playbill_actors.credentials.vendors import Vendor
from playbill_actors.reaping.trees import signal_group
from playbill_actors.secrets.known import Secrets
from playbill_events.classes import frozen
from playbill_events.errors import PlaybillError, UsageError, way_to_extra

EARLY = 240.0
"""Seconds before its expiry at which a token is replaced. The libraries renew from 300 on."""
AGAIN = 30.0
"""Seconds between attempts to replace a token that is still good."""
TIMEOUT = 90.0
MAX_SAID = 400


@frozen
class Grant:
    """What a credential library gave."""

    secret: str = field(repr=False)
    """A token, or for AWS the key that signs."""
    expires_at: float = inf
    key_id: str = field(default="", repr=False)
    session: str = field(default="", repr=False)
    region: str = ""
    project: str = ""
    quota_project: str = ""


def scope_of(vendor: Vendor) -> str:
    """What a token must be good for."""
    if vendor.account == "azure":
        host = "ai" if vendor.dialect == "messages" else "cognitiveservices"
        return f"https://{host}.azure.com/.default"
    return "https://www.googleapis.com/auth/cloud-platform" if vendor.account == "vertex" else ""


def check_library(vendor: Vendor) -> None:
    """Raises UsageError if the cloud's extra is not installed."""
    with suppress(ImportError):
        if all(map(find_spec, CLOUDS[vendor.account].modules)):
            return
    raise UsageError(_no_library(vendor))


def _no_library(vendor: Vendor) -> str:
    name = vendor.account
    return (
        f"Signing in to {CLOUDS[name].title} needs the {name} extra. {way_to_extra(name)} "
        f"A key in {vendor.key_variables[0]} needs none."
    )


class SignIn:
    """The agents of a run share it. Raises UsageError, or PlaybillError in an outage."""

    def __init__(self, vendor: Vendor, environ: Mapping[str, str], secrets: Secrets) -> None:
        self._vendor, self._environ, self._secrets = vendor, environ, secrets
        self._cloud = CLOUDS[vendor.account]
        self._lock = trio.Lock()
        self._held: Grant | None = None
        self._due = -inf

    async def grant(self, refused: Grant | None = None) -> Grant:
        async with self._lock:
            # Parallel agents are refused together, and one renewal serves them all.
            if refused is not None and refused is self._held:
                self._due = -inf
            if self._held is None or time.time() >= self._due:
                await self._renew()
            assert self._held
            return self._held

    def redact_with(self, secrets: Secrets) -> None:
        """These learn what has been fetched, and all that will be."""
        self._secrets = secrets
        for part in ("secret", "key_id", "session"):
            if value := getattr(self._held, part, ""):
                secrets.withhold(f"{self._vendor.account}.{part}", value)

    async def _renew(self) -> None:
        try:
            grant = await self._fetch()
        except PlaybillError:
            if self._held is None or self._due == -inf or self._held.expires_at <= time.time():
                raise
            self._due = min(time.time() + AGAIN, self._held.expires_at)
            return
        self._held = grant
        self.redact_with(self._secrets)
        self._due = grant.expires_at - min(EARLY, (grant.expires_at - time.time()) / 2)

    async def _fetch(self) -> Grant:
        await trio.to_thread.run_sync(check_library, self._vendor)
        # Isolated, so that no module of the workspace runs beside the credentials.
        program = [sys.executable, "-I", str(Path(__file__).with_name("libraries.py"))]
        answer = {"fault": "outage", "said": f"no answer came in {TIMEOUT:g} seconds"}
        with trio.move_on_after(TIMEOUT):
            try:
                ended = await trio.run_process(
                    [
                        *program,
                        self._vendor.account,
                        scope_of(self._vendor),
                        *filter(None, sys.path),
                    ],
                    capture_stdout=True,
                    stderr=subprocess.DEVNULL,
                    env=self._environ,
                    start_new_session=True,
                    deliver_cancel=_end,
                )
                answer = json.loads(ended.stdout.splitlines()[-1])
            except (OSError, subprocess.CalledProcessError):
                answer["said"] = "the process of its credential library did not run to its end"
        if "fault" in answer:
            raise self._explained(answer["fault"], answer["said"])
        return Grant(**answer)  # type: ignore[arg-type]

    def _explained(self, fault: str, said: str) -> PlaybillError:
        title, key = self._cloud.title, self._vendor.key_variables[0]
        said = self._secrets.redact(said)[:MAX_SAID].rstrip(".")
        fix = f"Sign in, as with `{self._cloud.sign_in}`, or set {key}."
        if fault == "library":
            return UsageError(f"{said}. {_no_library(self._vendor)}")
        if fault == "outage":
            return PlaybillError(f"The sign-in service of {title} is not available: {said}.")
        if fault == "refused":
            return UsageError(f"The sign-in to {title} failed: {said}. {fix}")
        # To the libraries, a machine's metadata service that is down looks like no sign-in.
        return (PlaybillError if self._held else UsageError)(f"{title} has no sign-in here. {fix}")


SignIns = dict[tuple[str, str], SignIn]
"""By the cloud, and by what the token is good for."""


async def _end(process: trio.Process) -> None:
    signal_group(process.pid, SIGKILL)
