"""The commands and the modes that an editor is offered."""

from playbill_actors.commands.catalogue import Catalogue
from playbill_actors.runs.holding import surroundings
from playbill_actors.runs.options import ProgramInput
from playbill_events.base import Json
from playbill_events.settings import Settings
from playbill_projections.modes import MODES


def commands_update(settings: Settings, options: ProgramInput) -> dict[str, Json]:
    """It blocks."""
    listed = [
        {"name": name[1:], "description": about.description}
        | ({"input": {"hint": about.arguments}} if about.arguments else {})
        for name, about in Catalogue.of(settings, *surroundings(options)).listing().items()
    ]
    return {"sessionUpdate": "available_commands_update", "availableCommands": listed}


def mode_state(current: str) -> dict[str, Json]:
    listed = [
        {"id": name, "name": mode.title, "description": mode.description.capitalize()}
        for name, mode in MODES.items()
    ]
    return {"currentModeId": current, "availableModes": listed}


def mode_update(current: str) -> dict[str, Json]:
    return {"sessionUpdate": "current_mode_update", "currentModeId": current}
