"""A run's own folder: the worktree or clone of a task, and what the run may do there unasked."""

from playbill_events.settings import Rules

OWN_FILES = "edit_file(./**)"


def task_rules(until: str) -> Rules:
    """A task may edit its files and run its check, exactly as that is written."""
    check = until.strip().replace("*", r"\*")
    return Rules(allow=(OWN_FILES, f"shell({check})") if check else (OWN_FILES,))
