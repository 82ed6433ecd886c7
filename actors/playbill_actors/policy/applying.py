"""Puts a run's settings under the policies that are in force."""

import os
import pwd
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from attrs import evolve

from playbill_actors.config.built_in_tools import PATTERN_TOOLS
from playbill_actors.config.roots import is_checkout
from playbill_actors.config.rule_check import names_no_tool
from playbill_actors.permissions.rules import parse_rule, seen_from
from playbill_actors.policy.locating import SYSTEM, policy_files
from playbill_actors.policy.reading import read_policy
from playbill_events.settings import Policy, Settings
from playbill_projections.policy import LIMITS, bound, ceiling, model_refusal, sandbox_required_by

_PATH_TOOLS = [name for name in PATTERN_TOOLS if name not in ("shell", "web_fetch")]


def under_policy(
    settings: Settings, environ: Mapping[str, str], *earlier: str, adding: bool = False
) -> Settings:
    """Read the files in force, and bind the settings by them. Raises UsageError.

    A logged policy goes on holding. Only its own file's present text takes its place, and not even
    that when `adding`: a worker's file of that name may be another machine's. `earlier` are
    folders in which the run has been. A logged file that nothing names here is read too, if it is
    here, and only adds: a schedule or a resume must not miss that it has been tightened.
    """
    read = [read_policy(path) for path in policy_files(environ)]
    renewed = {policy.file for policy in read}
    kept = [
        policy
        for policy in settings.policies
        if policy.file not in renewed or (adding and evolve(policy, implied={}) not in read)
    ]
    unnamed = dict.fromkeys(each.file for each in kept if each.file not in renewed)
    logged = [evolve(each, implied={}) for each in kept]
    present = (read_policy(Path(file)) for file in unnamed if os.path.exists(file))
    kept += [each for each in present if each not in logged]
    folders = [Path(each) for each in (settings.workspace, settings.origin, *earlier) if each]
    known = {each.file: each.implied for each in settings.policies}
    policies = [_placed(each, folders, known.get(each.file, {})) for each in read]
    policies += [_placed(each, folders, each.implied) for each in kept]
    # One's hooks are held to those before it, so a newcomer must not get ahead of a logged one.
    ahead = {str(path) for path in (policy_files({}) if adding else [SYSTEM])} & renewed
    order = [*(each.file for each in settings.policies), *(each.file for each in read)]
    policies.sort(key=lambda each: -1 if each.file in ahead else order.index(each.file))
    return bound(evolve(settings, policies=tuple(policies)))


def what_is_lost(asked: Settings, given: Settings) -> Iterator[str]:
    """A sentence for each thing that the person asked for, and that a policy takes away."""
    if asked.network and not given.network:
        file = sandbox_required_by(given.policies)
        yield f"--network is ignored: the policy {file} requires the sandbox, which has none."
    for model in asked.fallbacks:
        if refusal := model_refusal(given.policies, model):
            yield f"The run will not fall back to {model}. {refusal}"
    for option, field in LIMITS.items():
        limit, top = getattr(asked.budget, field), ceiling(given.policies, option)
        if limit is not None and top and limit > top.amount:
            yield (
                f"{option} {limit:,.15g} is above the ceiling of {top.amount:,.15g} in the policy "
                f"{top.file}, so the run stops at that."
            )


def idle_rules(settings: Settings) -> Iterator[str]:
    """A sentence for each rule that may be misspelt, or may be meant for other runs."""
    for policy in settings.policies:
        for rule in policy.deny:
            if names_no_tool(rule):
                yield f"The deny rule {rule} of the policy {policy.file} names no tool of this run."


def _placed(policy: Policy, folders: Sequence[Path], known: Mapping[str, str]) -> Policy:
    """Its author cannot know where a run starts, and choosing a folder must lift no rule."""
    implied = {rule: written for rule, written in known.items() if written in ("", *policy.deny)}
    for text in policy.deny:
        rule = parse_rule(text)
        if rule and rule.pattern and any(map(rule.names, _PATH_TOOLS)):
            others = _other_patterns(rule.pattern, folders)
            implied |= {f"{rule.tool}({each})": text for each in others if each != rule.pattern}
    file = os.path.realpath(policy.file)
    if any(Path(file).is_relative_to(folder) for folder in folders):
        implied[f"edit_file({file})"] = ""
    return evolve(policy, implied=implied)


def _other_patterns(pattern: str, folders: Sequence[Path]) -> Iterator[str]:
    if pattern.startswith("~/"):
        # The person's HOME may name any folder.
        with suppress(KeyError):
            yield os.path.realpath(pwd.getpwuid(os.getuid()).pw_dir).rstrip("/") + pattern[1:]
    elif not pattern.startswith("/"):
        if "/" in pattern.rstrip("/") and not pattern.startswith(("**/", "../")):
            yield (pattern := f"**/{pattern.removeprefix('./')}")
        for folder in folders:
            for top in filter(is_checkout, folder.parents):
                moved = seen_from(pattern, folder.relative_to(top).parts)
                # What lies above the workspace is matched by its full path.
                yield from (each for each in moved if not each.startswith("../"))
