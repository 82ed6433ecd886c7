"""The `playbill` command. It imports a command's module only to run it, so it starts quickly."""

import gc
import io
import os
import sys
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any, NoReturn

import click

from playbill_actors.config.version import VERSION
from playbill_events.errors import PlaybillError, addressed_to, cannot, quoted
from playbill_hosts.api.ending import ending_tidily
from playbill_hosts.api.identity import Identity
from playbill_hosts.cli.hyphens import with_names_apart

if TYPE_CHECKING:
    from playbill_actors.config.home import Home

SECTIONS = {
    "Get started": {
        "demo": "See a task done, or a backlog landed; needs no key",
        "login": "Save a key, or sign in",
        "doctor": "Show what is set up, and what is missing",
        "trust": "Accept a workspace's own settings, programs, servers and hooks",
    },
    "Do a task": {
        "run": "Have an agent do a task, or run a program",
        "watch": "Open a run in the dashboard",
        "answer": "Answer a run's question, permission or gate",
        "send": "Send a message to a run",
        "cancel": "Stop a run",
        "resume": "Go on with a run after a crash, a stop or its end",
        "undo": "Put back the files that a run changed",
    },
    "Hand over a backlog": {
        "submit": "Queue a list of tasks, or one run",
        "fleet": "Show the queue, or review a batch",
        "land": "Put runs on the current branch, one commit each",
        "discard": "Remove a run's worktree and branch, and keep its log",
        "worker": "Take queued runs on this machine",
    },
    "See what happened": {
        "runs": "List runs",
        "show": "Show the state of a run, now or at any event",
        "diff": "Print a run's changes as a patch, or compare two runs",
        "events": "Print a run's events",
        "search": "Find the runs that ran, saw or said something",
        "blame": "Show which run wrote each line of a file",
        "bisect": "Find the effect that broke, or fixed, a command",
    },
    "Try it another way": {
        "fork": "Start a new run from a point in another",
        "eval": "Do past runs again with other models or programs, and compare",
        "replay": "Check offline that a run would decide the same again",
    },
    "Write programs": {
        "programs": "List the programs, or describe one",
        "check": "Look for faults in a program file, without running it",
    },
    "Share a run": {
        "export": "Write a run as a bundle, a page, a table or a trace",
        "verify": "Check that a run or a bundle is unaltered",
        "import": "Bring in a run from a bundle",
        "key": "Print the public signing key",
    },
    "Look after the store": {
        "prune": "Remove old runs",
        "erase": "Take a secret out of the log",
        "salvage": "Save what can be read from a damaged store",
    },
    "Connect other tools": {
        "serve": "Serve the page for a browser",
        "acp": "Be an Agent Client Protocol agent, for editors",
        "stdio": "Speak frames on stdin and stdout",
    },
}
COMMANDS = {name: summary for section in SECTIONS.values() for name, summary in section.items()}


class _Commands(click.Group):
    """Lists the commands from `SECTIONS`, and imports only the one that is run."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = "import_" if cmd_name == "import" else cmd_name
        command: click.Command = import_module(f"playbill_hosts.cli.{module}").command
        gc.freeze()  # What was imported is here to stay, so no collection need look at it.
        if ctx.resilient_parsing:
            from playbill_hosts.cli.completion import add_completion

            add_completion(command)
        return command

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in COMMANDS and not ctx.resilient_parsing:
            from playbill_projections.text import suggestion

            raise click.UsageError(
                f"There is no command {quoted(args[0])}. {suggestion(args[0], [*COMMANDS])}", ctx
            )
        if "--detach" in args and not ctx.resilient_parsing:
            from playbill_hosts.background.handover import warming_up

            ctx.with_resource(warming_up(_home(ctx.obj)))
        ctx.meta["typed"] = [*args]
        name, command, words = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            words = with_names_apart(command, words)
        return name, command, words

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            # Some of click's errors do not say which command they are about.
            if error.ctx is None and ctx.invoked_subcommand:
                error.ctx = click.Context(click.Command(""), ctx, ctx.invoked_subcommand)
            raise

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{name:<8}", summary) for name, summary in section.items()])
        formatter.write_paragraph()
        formatter.write_text(f"`{ctx.command_path} COMMAND --help` has its options and examples.")

    def shell_complete(self, ctx: click.Context, incomplete: str) -> Any:
        from click.shell_completion import CompletionItem

        names = [name for name in COMMANDS if name.startswith(incomplete)]
        options = click.Command.shell_complete(self, ctx, incomplete)
        return [*(CompletionItem(name, help=COMMANDS[name]) for name in names), *options]


@click.group(
    cls=_Commands,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(VERSION, message="playbill %(version)s", help="Show the version.")
@click.pass_context
def group(ctx: click.Context) -> int | None:
    """Run coding agents as programs, and keep every run as an append-only log.

    With no command, open the dashboard.

    \b
    Examples:
      playbill run -m "Add a --verbose flag" --until "pytest -q"
      playbill submit --tasks backlog.md --batch night --until "pytest -q"
    """
    if ctx.invoked_subcommand not in ("submit", "worker", "resume", "answer", "send"):
        _mention_leftovers(ctx.obj)
    if ctx.invoked_subcommand:
        return None
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise click.UsageError("The dashboard needs a terminal. Name a command instead.")
    from playbill_hosts.cli.context import home
    from playbill_hosts.dashboard.launch import open_dashboard

    return open_dashboard(home(), None, ctx.obj)


def _home(identity: Identity | None) -> "Home":
    from playbill_actors.config.home import Home

    return Home.locate(os.environ, (identity or Identity()).name)


def _mention_leftovers(identity: Identity | None) -> None:
    with suppress(PlaybillError):
        home = _home(identity)
        # Most commands pay only for this look.
        if home.is_local and os.path.exists(home.data / "workers" / "used"):
            from playbill_hosts.cli.leftovers import tell_what_was_left

            tell_what_was_left(home)


def main(identity: Identity | None = None, arguments: list[str] | None = None) -> NoReturn:
    """Run a command and exit. A command returns its exit code, or raises PlaybillError."""
    identity = identity or Identity()
    # Starting up makes many objects and no garbage, so the default pace only wastes time.
    gc.set_threshold(100_000)
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        # A daemon or a scheduler may start us with one of them closed.
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(os.open(os.devnull, os.O_RDWR), mode))
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    with ending_tidily():
        code = _run(identity, arguments)
    gc.freeze()
    sys.exit(code)


def _run(identity: Identity, arguments: list[str] | None) -> int:
    try:
        code = group.main(arguments, identity.name, standalone_mode=False, obj=identity)
        sys.stdout.flush()
    except click.ClickException as error:
        from playbill_hosts.cli.usage import in_our_words

        code = _complain(identity, in_our_words(error), 2)
    except PlaybillError as error:
        code = _complain(identity, str(error), error.exit_code)
    except (click.Abort, KeyboardInterrupt):
        code = 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = 141
    except OSError as error:
        what = f"use {error.filename}" if error.filename else "write the output"
        message = cannot(what, error)
        code = _complain(identity, message, 2 if isinstance(error, PermissionError) else 1)
    return code if isinstance(code, int) else 0


def _complain(identity: Identity, message: str, code: int) -> int:
    from playbill_projections.text import printable

    message = addressed_to(identity.name, message)
    print(f"{identity.name}: {printable(message)}", file=sys.stderr)
    return code
