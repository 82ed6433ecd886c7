"""The commands that the page completes."""

import os

from playbill_actors.commands.catalogue import Catalogue
from playbill_actors.config.home import Home
from playbill_events.base import Json
from playbill_events.codec import to_data
from playbill_events.settings import Settings


def commands_data(settings: Settings, home: Home, *, built_in: bool) -> list[Json]:
    """It blocks. The built-in commands need a run, so the form that starts one has none."""
    found = Catalogue.of(settings, home, os.environ)
    listed = found.listing().items()
    return [{"name": n} | to_data(about) for n, about in listed if built_in or n in found.files]
