"""Whatever is asked, in whatever order, a run's settings are at least as tight as its policy."""

import json
import os

import pytest
from attrs import evolve
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from playbill import ProgramInput
from playbill_actors.agent.budgets import over_budget
from playbill_actors.agent.calls import decide_permission
from playbill_actors.agent.state import AgentState
from playbill_actors.agent.turn import CallState
from playbill_actors.config.home import Home
from playbill_actors.permissions.rules import HIDDEN
from playbill_actors.policy.refusals import backend_refusal
from playbill_actors.runs.settings import SettingsResolver
from playbill_events.base import HOST, Record
from playbill_events.behaviour import BEHAVIOUR
from playbill_events.messages import ToolCall, Usage
from playbill_events.requests import RequestAnswered
from playbill_events.run import RunConfigured
from playbill_events.settings import AgentSpec, Budget, Policy, Rules
from playbill_events.tools import Access, ToolInspected
from playbill_projections.run_state import RunState

CALLS = {
    "shell(rm *)": ("shell", Access("run", "rm x")),
    "shell(curl *)": ("shell", Access("run", "$TOOL x", doubt=HIDDEN)),
    "read_file(secrets)": ("grep", Access("read", "app/secrets/key")),
    "edit_file(ci/**)": ("write_file", Access("write", "ci/run")),
    "mcp__github": ("mcp__github__merge", Access("use")),
}
"""Each rule, and a call that it must stop."""
MODELS = ["openai/a", "anthropic/b", "ollama/c"]
SPENT = {
    "max_calls": lambda amount: {"calls": amount},
    "max_tokens": lambda amount: {"usage": Usage(amount)},
    "max_cost": lambda amount: {"usage": Usage(cost=float(amount))},
}


def some(items):
    return st.lists(st.sampled_from(items), unique=True, max_size=3)


amounts = dict.fromkeys([*SPENT, "timeout"], st.integers(1, 50))
limits = {"deny": some([*CALLS]), "sandbox": st.booleans(), **amounts}
policies = st.fixed_dictionaries({}, optional={**limits, "models": some(MODELS)})
wishes = {**limits, "allow": some([*CALLS, "*"]), "fallback": some(MODELS)}
flags = dict.fromkeys(("yes", "trust", "network", "accept_edits", "trust_hooks"), st.booleans())
stages = st.tuples(
    st.sampled_from(["resume", "fork", "worker", "configure"]),
    st.fixed_dictionaries({}, optional=wishes | flags),
    st.none() | policies,
)


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in data.items()))


def check(run, file, policy):
    lax = AgentSpec(rules=Rules(("*",), yes=True), budget=Budget(999, 999, 999))
    for rule in policy.get("deny", ()):
        name, access = CALLS[rule]
        call = CallState(ToolCall("c", name, {}), ToolInspected("c", "write", (access,)))
        call.settlement = RequestAnswered("req-1", {"allow": True}, "a person")
        decided = decide_permission(AgentState("agent", run, spec=lax), call)
        assert (decided.granted, decided.by) == (False, "policy")
    if policy.get("sandbox"):
        assert (run.settings.sandbox, run.settings.network) == (True, False)
    for model in set(MODELS) - set(policy.get("models", MODELS)):
        assert backend_refusal(run.settings.policies, model)
        assert model not in run.settings.fallbacks
    for key in SPENT.keys() & policy.keys():
        spent = evolve(run, **SPENT[key](policy[key]))
        assert "the ceiling in the policy" in over_budget(AgentState("agent", spent, spec=lax))
    [logged] = {each.budget.seconds for each in run.settings.policies if each.file == str(file)}
    assert logged == policy.get("timeout")
    assert run.settings.hooks[0].source == run.settings.policies[0].file


@pytest.mark.quick
@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(policies, st.fixed_dictionaries({}, optional=wishes), st.lists(stages, max_size=4))
def test_nothing_loosens_a_policy(tmp_path, first, own, later):
    home, run, met = Home.locate(os.environ), RunState(behaviour=BEHAVIOUR), {}
    write(home.config / "settings.toml", own)
    write(tmp_path / "work/.playbill/settings.toml", own)
    for number, (how, options, policy) in enumerate([("start", {"yes": True}, first), *later]):
        environ = {}
        if policy is not None and how != "configure":
            write(file := tmp_path / f"{number}.toml", policy)
            file.write_text(f"{file.read_text()}[[hook]]\non = 'run_end'\nrun = 'true'\n")
            environ, met[file] = {"PLAYBILL_POLICY": str(file)}, policy
        resolver = SettingsResolver(ProgramInput(**options), home, environ)
        if how == "start":
            asked = resolver.fresh(tmp_path / "work")
        elif how == "configure":
            asked = evolve(run.settings, rules=Rules(yes=True), budget=Budget(), hooks=())
            asked = evolve(asked, sandbox=False, network=True, fallbacks=tuple(MODELS))
        else:
            folder, by_worker = tmp_path / ("fork" if how == "fork" else "work"), how == "worker"
            asked = resolver.continued(run.settings, folder, imported=False, by_worker=by_worker)
        run.evolve(Record("r", number + 1, "", HOST, RunConfigured(asked, how), ""))
        for file, policy in met.items():
            check(run, file, policy)


def test_a_workers_file_adds_to_a_logged_one_of_the_same_name_and_a_bundles_is_dropped(tmp_path):
    write(file := tmp_path / "p.toml", {"max_calls": 9})
    home, environ = Home.locate(os.environ), {"PLAYBILL_POLICY": str(file)}
    resolver = SettingsResolver(ProgramInput(), home, environ)
    theirs = Policy(str(file), budget=Budget(2))
    logged = evolve(resolver.fresh(tmp_path / "work"), policies=(theirs,))

    def ceilings(logged, **how):
        settings = resolver.continued(logged, tmp_path / "work", **{"imported": False} | how)
        return [policy.budget.calls for policy in settings.policies]

    assert ceilings(logged, by_worker=True) == [9, 2]
    assert ceilings(logged) == [9]
    assert ceilings(evolve(logged, policies=(evolve(theirs, file="/x"),)), imported=True) == [9]
