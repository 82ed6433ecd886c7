"""Every kind of step, in the order in which errors and the schema list them."""

from playbill_actors.runner.kinds.agent import AGENT
from playbill_actors.runner.kinds.ask import ASK
from playbill_actors.runner.kinds.call import CALL
from playbill_actors.runner.kinds.forge import FORGE
from playbill_actors.runner.kinds.gate import GATE
from playbill_actors.runner.kinds.program import PROGRAM
from playbill_actors.runner.kinds.run import RUN
from playbill_actors.runner.kinds.steering import FAIL, GROUP, STOP

KINDS = {
    kind.name: kind for kind in (RUN, AGENT, ASK, GATE, PROGRAM, GROUP, CALL, FORGE, STOP, FAIL)
}

WORK = {kind.work.intent: kind.work for kind in KINDS.values() if kind.work}
"""By intent, since a step of any kind starts a command for its `until`."""
