"""The options of the commands that run something, and the `ProgramInput` that they amount to."""

import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from attrs import evolve

from playbill_actors.config.reading import parse_json, parse_toml, read_stdin, read_text
from playbill_actors.runs.model_choice import rebind
from playbill_actors.runs.options import ProgramInput
from playbill_events.base import Json
from playbill_events.errors import UsageError, quoted
from playbill_events.settings import Binding
from playbill_hosts.api.serve_options import ServeOptions
from playbill_hosts.cli.context import home, identity, with_options
from playbill_hosts.notices.urls import check_urls, urls_of

_PATH = click.Path(path_type=Path)
_COUNT, _AMOUNT = click.IntRange(min=0), click.FloatRange(min=0)
option = click.option

_RUN_OPTIONS = (
    option("-m", "--message", metavar="TEXT", help="What the agent is to do."),
    option(
        "--message-file",
        type=_PATH,
        metavar="FILE",
        help="Read the message from this file, or from stdin if it is -.",
    ),
    option("--typed", is_flag=True, help="Let a /NAME in the message call your command or skill."),
    option(
        "--image",
        "images",
        type=_PATH,
        metavar="FILE",
        multiple=True,
        help="Send this picture with the message.",
    ),
    option(
        "-C",
        "--dir",
        "folder",
        type=_PATH,
        metavar="DIR",
        help="Work in this folder, not the current one.",
    ),
    option("--model", metavar="BACKEND/NAME", help="The model, such as openai/NAME or cli/claude."),
    option("--base-url", metavar="URL", help="The address of the model's server."),
    option(
        "--context-window",
        type=click.IntRange(min=1),
        metavar="TOKENS",
        help="How many tokens the model can take at once.",
    ),
    option(
        "--effort", metavar="LEVEL", help="How hard the model reasons: low, high, max and so on."
    ),
    option(
        "--fallback",
        metavar="BACKEND/NAME",
        multiple=True,
        help="Use this model while the first one is down.",
    ),
    option(
        "--patience",
        type=_AMOUNT,
        metavar="SECONDS",
        help="Keep trying a failing model for this long.",
    ),
    option("--until", metavar="COMMAND", help="The task is done only when this command passes."),
    option(
        "--best-of",
        type=int,
        metavar="N",
        help="Make N tries, each in a copy of the workspace, and keep the best.",
    ),
    option("--notify", metavar="URL", multiple=True, help="Send notices to this Apprise URL."),
    option(
        "--set",
        "values",
        metavar="NAME=VALUE",
        multiple=True,
        help="Give the program one of its inputs.",
    ),
    option(
        "--flag",
        "flags",
        metavar="NAME=VALUE",
        multiple=True,
        help="Set a flag that the program's templates read.",
    ),
    option(
        "--answers",
        type=_PATH,
        metavar="FILE",
        help="Answer questions from this JSON or TOML file.",
    ),
    option("--run-id", metavar="ID", help="Choose the run's id."),
    option("--tag", "tags", metavar="TAG", multiple=True, help="Label the run, to find it later."),
    option("--yes", is_flag=True, help="Allow every call that no rule denies."),
    option(
        "--allow", metavar="RULE", multiple=True, help="Allow calls such as 'shell(git log *)'."
    ),
    option(
        "--deny", metavar="RULE", multiple=True, help="Deny calls such as 'edit_file(tests/**)'."
    ),
    option(
        "--when-asked",
        type=click.Choice(["wait", "refuse"]),
        help="If nobody is there to answer, stop and wait (exit 3), or refuse and go on.",
    ),
    option("--plan", is_flag=True, help="Let the agent read, and change nothing."),
    option("--accept-edits", is_flag=True, help="Let the agent edit the workspace without asking."),
    option("--trust", is_flag=True, help="Accept the workspace's settings, programs and servers."),
    option(
        "--trust-hooks", is_flag=True, help="Run Claude Code's hooks without seeing them first."
    ),
    option(
        "--sandbox",
        is_flag=True,
        help="Keep commands off the network, and let them write only in the workspace.",
    ),
    option("--network", is_flag=True, help="Let sandboxed commands use the network."),
    option("--worktree", is_flag=True, help="Work in a git worktree, on a branch to land."),
    option("--setup", metavar="COMMAND", help="Run this first in a new worktree, clone or fork."),
    option(
        "--skill",
        "skills",
        metavar="PATH|URL",
        multiple=True,
        help="Offer this skill to the agent.",
    ),
    option("--max-calls", type=_COUNT, metavar="N", help="Stop after this many model calls."),
    option("--max-tokens", type=_COUNT, metavar="N", help="Stop after this many tokens."),
    option(
        "--max-cost", type=_AMOUNT, metavar="USD", help="Stop after spending this many dollars."
    ),
    option("--timeout", type=_AMOUNT, metavar="SECONDS", help="Stop after running for this long."),
)

_PASSED_ON = (
    *("accept_edits", "typed"),
    *("run_id", "until", "tags", "yes", "allow", "deny", "plan", "trust", "sandbox", "network"),
    *("worktree", "skills", "max_calls", "max_tokens", "max_cost", "timeout", "trust_hooks"),
    *("when_asked", "patience", "fallback", "effort", "notify", "setup", "best_of"),
)


run_options = with_options(_RUN_OPTIONS)


class RunningCommand(click.Command):
    """A command that takes `run_options`, which are too many for one list."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        from playbill_hosts.cli.help import write_options

        write_options(self, ctx, formatter)


def _finite(
    context: click.Context, parameter: click.Parameter, value: float | None
) -> float | None:
    if value is not None and not math.isfinite(value):
        raise UsageError(f"--batch-cost takes a number of 0 or more, not {value}.")
    return value


batch_cost_option = option(
    "--batch-cost",
    type=_AMOUNT,
    metavar="USD",
    callback=_finite,
    help="Stop the whole batch after this many dollars.",
)


def program_input(**options: Any) -> ProgramInput:
    """A run's options from the values of `run_options`. Any other keyword is ignored."""
    binding = Binding(options["model"], options["base_url"], options["context_window"])
    given = ProgramInput(
        options["folder"],
        pairs(options["values"], "--set"),
        binding,
        message=_message(options["message"], options["message_file"]),
        message_files=[file] if (file := options["message_file"]) and str(file) != "-" else (),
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
    help = f"How long {until}. The default is an hour."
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
