"""Hook files, and commands that answer as hooks do."""

import json
import shlex


def says(**answer):
    return f"echo {shlex.quote(json.dumps(answer))}"


def decides(decision=None, **more):
    """A hook before a call that gives a `permissionDecision`, or another part of that answer."""
    given = {"permissionDecision": decision} if decision else {}
    return says(hookSpecificOutput={"hookEventName": "PreToolUse", **given, **more})


def tables(*hooks):
    """A settings file with a `[[hook]]` for each dict."""
    lines = ("".join(f"{k} = {json.dumps(v)}\n" for k, v in hook.items()) for hook in hooks)
    return "".join(f"[[hook]]\n{each}" for each in lines)


def claude_settings(**events):
    """For each event, a command or a list of them, each alone or as (matcher, command)."""

    def group(given):
        matcher, command = given if isinstance(given, tuple) else ("", given)
        return {"matcher": matcher, "hooks": [{"type": "command", "command": command}]}

    listed = {name: each if isinstance(each, list) else [each] for name, each in events.items()}
    return json.dumps({"hooks": {name: [*map(group, each)] for name, each in listed.items()}})


def inputs_in(path):
    """What the command `cat >> PATH` was given."""
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []
