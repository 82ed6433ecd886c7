"""Whether an invocation failed, and how to tell a person."""

import re

from attrs import evolve

from playbill_actors.vendor_clis.adapter import Adapter
from playbill_actors.vendor_clis.failures import CliFailure, classify, known_failure
from playbill_actors.vendor_clis.output import Result

_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_STDERR_LINES = 12


def missing(adapter: Adapter, reason: str) -> CliFailure:
    message = f"{adapter.title} cannot be run: {reason}. {adapter.install_hint}"
    return known_failure("missing", message, retryable=False)


def too_old(adapter: Adapter, detail: str) -> CliFailure:
    message = f"This {adapter.title} is too old ({detail}). {adapter.update_hint}"
    return known_failure("too-old", message, retryable=False)


def judge(
    adapter: Adapter, result: Result | None, exit_code: int | None, stderr: str
) -> CliFailure | None:
    """None only if the CLI said that it succeeded and did not then exit with an error.

    `exit_code` is None for a CLI that we ended ourselves.
    """
    if result is not None and result.success and not exit_code:
        return None
    lines = [line.strip() for line in _ESCAPES.sub("", stderr).splitlines()]
    useful = [line for line in lines if 0 < len(line) < 2000 and not line.startswith("at ")]
    said = " ".join(useful[-_STDERR_LINES:])
    status = adapter.exit_status(exit_code) if exit_code else None
    if result is not None and not result.success:
        error = result.error or said or "it gave no reason"
        return _explain(adapter, classify(error, result.status or status))
    if exit_code and exit_code > 0 and said:
        return _explain(adapter, classify(said, status))
    if exit_code and exit_code < 0:
        how = f"was killed by signal {-exit_code}"
    else:
        how = f"exited with code {exit_code}" if exit_code else "ended without a result"
    message = f"{adapter.title} {how}" + (f": {said}" if said else ".")
    return known_failure("no-result", message, retryable=True)


def _explain(adapter: Adapter, failure: CliFailure) -> CliFailure:
    said = failure.message.rstrip(". \n")
    if failure.cause == "too-old":
        return too_old(adapter, said)
    if failure.category == "auth":
        fix = f"Sign in with `{adapter.sign_in}`, or set {adapter.credential_keys[0]}."
        return evolve(failure, message=f"{adapter.title} is not signed in: {said}. {fix}")
    what = "hit a rate or usage limit" if failure.category == "rate-limit" else "failed"
    return evolve(failure, message=f"{adapter.title} {what}: {said}.")
