"""What a kind of step provides."""

from collections.abc import Callable
from typing import TypeAlias

from playbill_actors.runner.node import StepOutcome
from playbill_actors.runner.scope import Scope
from playbill_actors.runtime.actor import Intent

Kind: TypeAlias = Callable[[Scope], Intent | StepOutcome]
"""The next thing to do in this attempt, or how the attempt ended. May raise StepError.

It is not called while the step awaits a result. `scope.node.ending` holds the last one.
"""
