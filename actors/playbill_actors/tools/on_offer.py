"""The skills and the kinds of subagent that one agent may use."""

from playbill_actors.tools.definitions import MANUAL, Definition
from playbill_actors.tools.project_files import ProjectFiles
from playbill_actors.tools.protocol import ToolContext
from playbill_actors.tools.subagents import BUILT_IN_KINDS, SubagentKind


def project_files(context: ToolContext) -> ProjectFiles:
    """Where the workspace's instructions for this agent come from."""
    return context.services.project_files(context.run_context.workspace, context.spec.guide_from)


def skills_on_offer(context: ToolContext) -> dict[str, Definition]:
    """With `guide_from`, a skill or a kind that is not as the commit has it is left out."""
    skills, files = context.services.skills.values(), project_files(context)
    return {s.name: s for s in skills if not s.flag(MANUAL) and files.vouches_for(s.path)}


def kinds_on_offer(context: ToolContext) -> dict[str, SubagentKind]:
    kinds, files = context.services.kinds.values(), project_files(context)
    vouched = {kind.name: kind for kind in kinds if kind.path and files.vouches_for(kind.path)}
    return vouched | {name: kind for name, kind in BUILT_IN_KINDS.items() if name not in vouched}
