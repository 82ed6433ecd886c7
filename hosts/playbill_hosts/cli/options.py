"""The options of the commands that run something, and the `ProgramInput` that they amount to."""

import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from attrs import evolve

from playbill_actors.config.reading import parse_json, parse_toml, read_stdin, read_text
from playbill_actors.runs.options import ProgramInput
from playbill_actors.runs.settings import rebind
from playbill_events.base import Json
from playbill_events.errors import UsageError, quoted
from playbill_events.settings import Binding
from playbill_hosts.api.serve_options import ServeOptions
from playbill_hosts.cli.context import home, identity
from playbill_hosts.notices.urls import check_urls, urls_of

_PATH = click.Path(path_type=Path)
_COUNT, _AMOUNT = click.IntRange(min=0), click.FloatRange(min=0)
option = click.option

_RUN_OPTIONS = (
    option("-m", "--message", metavar="TEXT", help="What to do."),
    option("--message-file", type=_PATH, metavar="FILE", help="The same from a file; - is stdin."),
    option("--image", "images", type=_PATH, multiple=True, help="A picture to go with it."),
    option("-C", "--dir", "folder", type=_PATH, metavar="DIR", help="The workspace."),
    option("--model", metavar="BACKEND/NAME", help="Such as openai/NAME or cli/claude."),
    option("--base-url", metavar="URL", help="Where the model is served."),
    option("--context-window", type=click.IntRange(min=1), metavar="TOKENS", help="Its size."),
    option("--effort", metavar="LEVEL", help="How hard it reasons, such as low, high or max."),
    option("--fallback", metavar="BACKEND/NAME", multiple=True, help="To use while it fails."),
    option("--patience", type=_AMOUNT, metavar="SECONDS", help="How long a call may keep failing."),
    option("--until", metavar="COMMAND", help="For task and chat: done only when it passes."),
    option("--best-of", type=int, metavar="N", help="Make N tries in copies, and keep the best."),
    option("--notify", metavar="URL", multiple=True, help="An Apprise URL to send notices to."),
    option("--set", "values", metavar="NAME=VALUE", multiple=True, help="A program input."),
    option("--flag", "flags", metavar="NAME=VALUE", multiple=True, help="A flag for templates."),
    option("--answers", type=_PATH, metavar="FILE", help="Scripted answers, JSON or TOML."),
    option("--run-id", metavar="ID", help="Choose the run's id."),
    option("--tag", "tags", metavar="TAG", multiple=True, help="A label to filter runs by."),
    option("--yes", is_flag=True, help="Grant permission requests; deny rules still win."),
    option("--allow", metavar="RULE", multiple=True, help="Such as 'shell(git log *)'."),
    option("--deny", metavar="RULE", multiple=True, help="Such as 'edit_file(tests/**)'."),
    option(
        "--when-asked",
        type=click.Choice(["wait", "refuse"]),
        help="With nobody there: wait for an answer (exit 3), or refuse and go on.",
    ),
    option("--plan", is_flag=True, help="Let the agent read, and change nothing."),
    option("--accept-edits", is_flag=True, help="Let the agent edit the workspace without asking."),
    option("--trust", is_flag=True, help="Accept the workspace's settings, programs and servers."),
    option(
        "--trust-hooks", is_flag=True, help="Run Claude Code's hooks without seeing them first."
    ),
    option("--sandbox", is_flag=True, help="Commands write only in the workspace; no network."),
    option("--network", is_flag=True, help="Let sandboxed commands use the network."),
    option("--worktree", is_flag=True, help="Work in a fresh git worktree, and leave a branch."),
    option("--setup", metavar="COMMAND", help="Run first in each fresh worktree, clone or fork."),
    option("--skill", "skills", metavar="PATH|URL", multiple=True, help="Offer this skill."),
    option("--max-calls", type=_COUNT, metavar="N", help="A budget of model calls."),
    option("--max-tokens", type=_COUNT, metavar="N", help="A budget of tokens."),
    option("--max-cost", type=_AMOUNT, metavar="USD", help="A budget of money."),
    option("--timeout", type=_AMOUNT, metavar="SECONDS", help="A budget of time."),
)

_PASSED_ON = (
    "accept_edits",
    *("run_id", "until", "tags", "yes", "allow", "deny", "plan", "trust", "sandbox", "network"),
    *("worktree", "skills", "max_calls", "max_tokens", "max_cost", "timeout", "trust_hooks"),
    *("when_asked", "patience", "fallback", "effort", "notify", "setup", "best_of"),
)


def with_options(options: tuple[Any, ...]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for each in reversed(options):
            command = each(command)
        return command

    return decorate


run_options = with_options(_RUN_OPTIONS)


def _finite(
    context: click.Context, parameter: click.Parameter, value: float | None
) -> float | None:
    if value is not None and not math.isfinite(value):
        raise UsageError(f"--batch-cost takes a number of 0 or more, not {value}.")
    return value


batch_cost_option = option(
    "--batch-cost", type=_AMOUNT, metavar="USD", callback=_finite, help="A budget for all its runs."
)


def program_input(**options: Any) -> ProgramInput:
    """A run's options from the values of `run_options`. Any other keyword is ignored."""
    binding = Binding(options["model"], options["base_url"], options["context_window"])
    given = ProgramInput(
        options["folder"],
        pairs(options["values"], "--set"),
        binding,
        message=_message(options["message"], options["message_file"]),
        images=options["images"],
        flags=pairs(options["flags"], "--flag"),
        answers=read_answers(options["answers"]) if options["answers"] else {},
        home=home(),
        **{name: options[name] for name in _PASSED_ON},
    )
    check_urls(urls_of(given), home(), os.environ)
    return given


def with_default_model(run_options: ProgramInput) -> ProgramInput:
    """A wizard's own model, under whatever the options say."""
    if not (chosen := identity().binding):
        return run_options
    return evolve(run_options, binding=rebind(chosen, run_options.binding))


def serve_options_of(program: str | None, options: dict[str, Any]) -> ServeOptions:
    """One set of options for all the runs that `serve` or `acp` starts."""
    if options["message"] is not None or options["message_file"] or options["images"]:
        raise UsageError("Each run gets its message from its client. Leave out -m and --image.")
    who, run_options = identity(), with_default_model(program_input(**options))
    return ServeOptions(program or who.program or "chat", run_options, who.credentials)


def control_timeout_option(until: str) -> Callable[..., Any]:
    help = f"How long {until}; an hour by default."
    return option("--control-timeout", type=_AMOUNT, default=3600.0, metavar="SECONDS", help=help)


def pairs(given: tuple[str, ...], where: str) -> dict[str, str]:
    found = {}
    for pair in given:
        name, equals, value = pair.partition("=")
        if not (equals and name.strip()):
            raise UsageError(f"{where} takes NAME=VALUE, not {quoted(pair)}.")
        found[name.strip()] = value
    return found


def _message(text: str | None, file: Path | None) -> str | None:
    if file is not None:
        if text is not None:
            raise UsageError("Give the message once: with -m, or with --message-file.")
        text = (read_stdin("The message") if str(file) == "-" else read_text(file)).strip()
    if text is not None and not text.strip():
        raise UsageError(f"The message{f' in {file}' if file else ''} is empty. Say what to do.")
    return text


def read_answers(path: Path) -> dict[str, Json]:
    text = read_text(path)
    suffix = path.suffix.lower()
    is_json = suffix == ".json" or (suffix != ".toml" and text.lstrip().startswith("{"))
    answers = parse_json(text, path) if is_json else parse_toml(text, path)
    if not isinstance(answers, dict):
        raise UsageError(f'{path} must map question or step ids to values, as {{"ship": true}}.')
    return answers
