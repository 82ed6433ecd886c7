"""Whether a run is one to land, and is ready for it. It does no I/O."""

from playbill_projections.run_state import RunState

HANDER = "land --fix"
"""The source of the message with which a run is handed back to its agent."""

_UNFINISHED = {
    "queued": "It is queued.",
    "running": "It has not finished.",
    "crashed": "It crashed. `playbill resume {}` goes on with it.",
    "waiting": "It is waiting. `playbill show {}` says for what.",
    "failed": "It failed. `playbill show {}` says why.",
    "aborted": "It was aborted. `playbill resume {}` goes on with it.",
}


def has_own_folder(run: RunState) -> bool:
    """Whether its changes are in no folder of a person's until they land."""
    return bool(run.branch or run.setup.has_moved_in)


def is_handed_back(run: RunState) -> bool:
    """Whether `land --fix` was stopped between handing the run back and setting it going."""
    told = any(each.source == HANDER for each in run.inputs.values())
    return told and run.status == "success" and run.landing.state != "discarded"


def why_not(run: RunState) -> str:
    """Why a run is not ready to land. Empty if it is."""
    if run.trial:
        return f"It is a try of an eval, and is never landed. `playbill diff {run.id}` prints it."
    if run.status != "success":
        return unfinished(run.id, run.status)
    if run.landing.state == "discarded":
        return f"It was discarded. `playbill diff {run.id}` still prints its changes."
    if run.inputs:
        return f"It has a message to act on. `playbill resume {run.id}` goes on with it."
    return ""


def unfinished(run_id: str, status: str) -> str:
    """Why a run with any status but `success` is not ready."""
    return _UNFINISHED[status].format(run_id)
