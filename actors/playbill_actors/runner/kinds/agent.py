"""`agent`: a prompt for an agent, and what the step makes of its answer."""

import posixpath
import re

from attrs import evolve

from playbill_actors.config.effort import read_effort
from playbill_actors.programs.language import keys
from playbill_actors.programs.language.keys import FilePlace, Key
from playbill_actors.programs.language.model import AbortCase, AgentOptions, Step, every_step
from playbill_actors.programs.language.templates import references_in
from playbill_actors.runner.kinds.protocol import StepKind
from playbill_actors.runner.models import ONE_MODEL, step_binding, try_binding
from playbill_actors.runner.node import StepOutcome
from playbill_actors.runner.protecting import protected_changes
from playbill_actors.runner.scope import Scope, StepError
from playbill_actors.runner.secrecy import Forgotten
from playbill_actors.runtime.actor import Decided, Intent
from playbill_events.agent import AgentFinished, AgentPrompted
from playbill_events.behaviour import Change
from playbill_events.errors import UsageError
from playbill_events.settings import AgentSpec, Binding, Rules
from playbill_projections.checks import AGAIN

MAX_CHECK = 500
"""A longer check is a script, and not worth its place in every request."""

_NO_OPTIONS = AgentOptions()
_SUBJECT = re.compile(
    r"\s*[\w*.-]+\s*\(\s*(?:\./)?((?:\{\{(?:(?!\}\}).)*\}\}\s*)+)[*/)]", re.DOTALL
)
_RAN_OUT = "Your last attempt did not pass, and the run has been resumed since."
_AFRESH = "This is a fresh copy of the workspace. No change from an earlier attempt is in it."
_MOVED = (
    "You now work in {folder}, which is a copy of the files as they are. Use it wherever you see "
    "the folder that you had before, and change nothing in that one."
)
_KEPT = (
    "Your earlier work was in a copy of the files, which is gone. Its changes are in the folder "
    "where you work now."
)
_GO_ON = "Go on with the task."


def _decide(scope: Scope) -> Intent | StepOutcome:
    node, step = scope.node, scope.node.step
    if isinstance(node.ending, AgentFinished):
        return _outcome_of(scope, node.ending)
    earlier = node.frame.find(step.continues) if step.continues else None
    inherited = earlier.prompted.spec if earlier and earlier.prompted else AgentSpec()
    spec = spec_of(scope, inherited.binding)
    if inherited.own_key and spec.binding == inherited.binding:
        spec = evolve(spec, own_key=True)
    continued = earlier.agent if earlier else ""
    before = scope.state.agents_by_step.get(node.whole.path, "")
    if node.rival is not None:
        return _prompt_try(scope, _prompt(scope), spec, continued or before)
    path = continued or (before if before in scope.state.kept else f"{node.path}/agent")
    return _prompt_agent(scope, path, _prompt(scope), spec)


def _follow_up(scope: Scope) -> Intent | StepOutcome:
    """The agent takes the queued messages itself, so the first prompt is empty."""
    node = scope.node
    if isinstance(node.ending, AgentFinished):
        return _outcome_of(scope, node.ending)
    if scope.state.last_prompt:
        path, last = scope.state.last_prompt
        spec = evolve(last.spec, schema=None)
    else:
        path, spec = f"{node.path}/agent", spec_of(scope, None)
    text = f"{node.complaint}\n\n{AGAIN}" if node.attempt > 1 and not node.model_failed else ""
    if node.rival is None:
        return _prompt_agent(scope, path, text, spec)
    folder = posixpath.join(node.folder, spec.dir) if spec.dir else node.folder
    usual = spec.instructions.replace(_KEPT, "").strip()
    return _prompt_try(scope, text, evolve(spec, dir=folder, instructions=usual), path)


def _prompt_agent(scope: Scope, path: str, text: str, spec: AgentSpec) -> Decided:
    if path in scope.state.kept and _KEPT not in spec.instructions:
        spec = evolve(spec, instructions=f"{spec.instructions}\n{_KEPT}".strip())
    return Decided(path, _prompted(scope, text, spec))


def _prompt_try(scope: Scope, text: str, spec: AgentSpec, like: str) -> Decided:
    """Each try has a new agent, with the conversation of the one that the step would have used."""
    node, whole = scope.node, scope.node.whole
    spec = evolve(spec, contest="try")
    if binding := try_binding(node.model, scope.state.run.settings):
        spec = evolve(spec, binding=binding, own_key=True)
    if node.agent:
        return Decided(node.agent, _prompted(scope, text, spec))
    if like:
        text = f"{_MOVED.format(folder=node.folder)}\n\n{_GO_ON if whole.replaced else text}"
    prompted = evolve(_prompted(scope, text.strip(), spec), like=like)
    return Decided(f"{node.path}/agent{node.edition}", prompted)


def _prompted(scope: Scope, text: str, spec: AgentSpec) -> AgentPrompted:
    node = scope.node
    prompted = AgentPrompted(text, spec, step=node.path)
    if node.whole.messages and node.attempt == 1:
        texts = filter(None, [text, *(each.text for each in node.whole.messages)])
        images = tuple(image for each in node.whole.messages for image in each.images)
        prompted = evolve(prompted, text="\n\n".join(texts), images=images)
    if not scope.state.run.has(Change.AGENT_KNOWS_ITS_CHECK):
        return prompted
    tests = scope.context["project"]["test_command"]
    return evolve(prompted, check=_check(scope), test_command=tests)


def _check(scope: Scope) -> str:
    """The nearest `until` at or around the step, unless it reads what is yet to happen."""
    node = next((each for each in scope.node.lineage() if each.step.until), None)
    if node is None:
        return ""
    coming = {step.id for step in every_step(((node.follows or node).step,))}
    for name, *fields in references_in(node.step.until):
        if name == "changed_files" or (name == "steps" and (not fields or fields[0] in coming)):
            return ""
    try:
        command = Scope(scope.state, node).command("until", node.step.until).strip()
    except (StepError, Forgotten):
        return ""
    return command if len(command) <= MAX_CHECK and command != "true" else ""


def _prompt(scope: Scope) -> str:
    node, source = scope.node, scope.node.step.body
    if node.model_failed and node.prompted:
        return ""
    if node.attempt > 1 and all(found[0] != "previous" for found in references_in(source)):
        return f"{node.complaint}\n\n{AGAIN}"
    text = scope.text("agent", source).strip()
    if node.attempt > 1 and node.previous:
        output = node.previous["check"].get("output", "")
        text += "" if output[-200:] in text else f"\n\n{node.complaint}"
    if not text and not node.step.converse:
        raise StepError("The prompt is empty.")
    recopied = any(each.recopied and each.attempt == 1 for each in node.lineage())
    if recopied and node.attempt == 1 and scope.state.run.has(Change.FRESH_COPY_IS_TOLD):
        text = f"{_AFRESH}\n\n{text}"
    shown = node.gave_up_on.partition("\n\n")[2][-200:]
    if node.gave_up_on and not (shown and shown in text):
        text = f"{_RAN_OUT} {node.gave_up_on}\n\n{text}".strip()
    return str(scope.state.secrecy.current(text))


def _programs(scope: Scope) -> list[Scope]:
    """A scope for each program that the step is in, the outermost first."""
    callers = [node for node in scope.node.lineage() if node.called]
    return [Scope(scope.state, node, node.called) for node in reversed(callers)]


def spec_of(scope: Scope, binding: Binding | None) -> AgentSpec:
    step, setting, programs = scope.node.step, scope.setting(), _programs(scope)
    spec = AgentSpec(dir=setting.dir, env=setting.env, sandbox=setting.sandbox)
    for each in programs:
        spec = _narrowed(spec, each, each.frame.program.options)
    spec = _narrowed(evolve(spec, binding=binding) if binding else spec, scope, step.options)
    if commit := step.given.get("guide_from"):
        spec = evolve(spec, guide_from=scope.text("guide_from", commit).strip())
    rules, notes = spec.rules, [spec.instructions]
    if patterns := scope.texts("protect", step.protect):
        # A rule cannot spare a file, so with an exception only the check afterwards applies.
        if not any(pattern.startswith("!") for pattern in patterns):
            rules += Rules(deny=tuple(f"edit_file({pattern})" for pattern in patterns))
        notes.append(f"Do not change, add or delete these files: {', '.join(patterns)}")
    if cases := [case.match for each in programs for case in each.frame.program.aborts]:
        lines = "\n".join(f"[ABORT] {match}" for match in dict.fromkeys(cases))
        notes.append(f"If one of these holds, stop and reply with its line:\n{lines}")
    if len(notes) == 1 and step.schema is None and not step.converse:
        return spec
    instructions = "\n".join(filter(None, notes))
    return evolve(
        spec, rules=rules, instructions=instructions, schema=step.schema, converse=step.converse
    )


def _narrowed(spec: AgentSpec, scope: Scope, options: AgentOptions) -> AgentSpec:
    """Rules add up. Of a model, a set of tools or a budget, the innermost counts."""
    if options == _NO_OPTIONS:
        return spec
    model, url = scope.text("model", options.model), scope.text("base_url", options.base_url)
    binding, settings = spec.binding, scope.state.run.settings
    if (model or url) and not settings.flags.get(ONE_MODEL):
        binding = step_binding(model, url, binding, settings)
    meant = [rule for rule in options.allow if not _lost_its_subject(scope, rule)]
    allow, deny = scope.texts("allow", meant), scope.texts("deny", options.deny)
    standing = [f"- {rule.strip()}" for rule in scope.texts("rules", options.rules)]
    return evolve(
        spec,
        binding=binding,
        effort=_effort(scope, options.effort) or spec.effort,
        role=scope.text("role", options.role).strip() or spec.role,
        tools=spec.tools if options.tools is None else scope.texts("tools", options.tools),
        without=spec.without + scope.texts("without", options.without),
        rules=spec.rules + Rules(allow, deny, read_only=options.read_only),
        budget=options.budget or spec.budget,
        instructions="\n".join(filter(None, [spec.instructions, *standing])),
    )


def _effort(scope: Scope, template: str) -> str:
    try:
        return read_effort(scope.text("effort", template), '"effort"')
    except UsageError as error:
        raise StepError(str(error)) from None


def _lost_its_subject(scope: Scope, rule: str) -> bool:
    """With an empty value, `shell({{ x }} *)` and `edit_file({{ x }}/**)` would allow anything."""
    found = _SUBJECT.match(rule) if scope.state.run.has(Change.EMPTY_ALLOW_GRANTS_NOTHING) else None
    return found is not None and not scope.text("allow", found[1]).strip()


def _outcome_of(scope: Scope, finished: AgentFinished) -> StepOutcome:
    if changed := protected_changes(scope):
        names = ", ".join(changed[:10]) + (", …" if len(changed) > 10 else "")
        return StepOutcome(
            "failed", f"Protected files were changed: {names}. Put them back, then resume."
        )
    if finished.status != "aborted":
        return StepOutcome(finished.status, finished.error)
    for each in reversed(_programs(scope)):
        if case := _case_for(finished.error, each.frame.program.aborts):
            return StepOutcome("aborted", each.text("abort", case.message).strip())
    return StepOutcome("aborted", finished.error or "The agent gave up.")


def _case_for(marker: str, cases: tuple[AbortCase, ...]) -> AbortCase | None:
    said = " ".join(marker.casefold().split())
    return next((case for case in cases if " ".join(case.match.casefold().split()) in said), None)


def _read(step: Step, place: FilePlace) -> None:
    if not (step.body.strip() or step.converse):
        raise place.error('"agent" must be a prompt that is not empty.')
    if step.converse and "best_of" in step.given:
        raise place.error('a conversation cannot have tries. Leave out "converse" or "best_of".')
    if isinstance(step.given.get("best_of"), list) and (
        step.options.model or step.options.base_url
    ):
        raise place.error('"best_of" lists the models, so leave out "model" and "base_url".')


def _misread(step: Step, fields: list[str]) -> str:
    return (
        f'step "{step.id}" has no "schema".' if fields[0] == "data" and step.schema is None else ""
    )


AGENT = StepKind(
    "agent",
    {
        "agent": Key(keys.TEXT, "The prompt of an agent run.", True),
        "schema": Key(keys.TABLE, "A JSON Schema for the answer, which becomes `data`."),
        "continue": Key(keys.ID, "An earlier agent step whose conversation goes on."),
        "protect": Key(keys.TEXTS, "Globs of files that must not change."),
        "guide_from": Key(keys.TEXT, "A commit from which the agent gets the repository's guides."),
        "converse": Key(keys.FLAG, "Wait for further messages while a frontend is attached."),
        "best_of": Key(keys.TRIES, "Tries in separate copies, or a model for each. One is kept."),
        "judge": Key(keys.FILLED, "What a read-only agent is to choose among the tries by."),
        "judge_model": Key(keys.TEXT, "The judge's model. If empty, the run's."),
        **keys.AGENT_OPTIONS,
    },
    templates=("agent", "protect", "guide_from", "best_of", "judge", "judge_model"),
    fields=("text", "data"),
    read=_read,
    misread=_misread,
    decide=lambda scope: (_follow_up if scope.node.step.kind == "follow-up" else _decide)(scope),
)
