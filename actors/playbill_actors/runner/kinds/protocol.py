"""What a kind of step provides."""

from collections.abc import Callable
from typing import TypeAlias

from playbill.actors.actor import Intent
from playbill.actors.program.node import Outcome
from playbill.actors.program.scope import Scope

Kind: TypeAlias = Callable[[Scope], Intent | Outcome]
"""The next thing to do in this attempt, or how the attempt ended. May raise StepError.

It is not called while the step awaits a result. `scope.node.ending` holds the last one.
"""
