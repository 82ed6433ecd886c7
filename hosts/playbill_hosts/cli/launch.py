"""Chooses the frontends for `run`, `resume` and `fork`, and runs."""

import json
import sys
from pathlib import Path
from typing import Any

import click
from attrs import evolve

from playbill_actors.protocol.port import FrontendPort
from playbill_actors.runs.options import ProgramInput
from playbill_events.errors import UsageError
from playbill_hosts.cli.context import home, identity, with_options
from playbill_hosts.cli.options import control_timeout_option, option
from playbill_hosts.cli.saying import say, say_next, say_next_for
from playbill_hosts.terminal.headless import run_headless
from playbill_hosts.terminal.hints import hint

host_options = with_options(
    (
        option("--detach", is_flag=True, help="Go on in the background, and print the run's id."),
        option(
            "--ci",
            is_flag=True,
            help="Print plain lines and ask nothing, as when there is no terminal.",
        ),
        option("--no-tui", is_flag=True, help="Talk in plain lines, without the dashboard."),
        option("--json", "as_json", is_flag=True, help="Print only event records, one a line."),
        option("--partial-control", is_flag=True, help="Take replies on a control socket."),
        option("--full-control", is_flag=True, help="Take any command on a control socket."),
        option(
            "--control-socket", type=click.Path(path_type=Path), help="Put the control socket here."
        ),
        control_timeout_option("to wait for remote control"),
        option(
            "--frontend",
            metavar="COMMAND",
            help="Start this command as a frontend that speaks frames.",
        ),
        option("--serve", is_flag=True, help="Also show this run in a browser."),
    )
)


def uses_dashboard(options: dict[str, Any]) -> bool:
    others = ("detach", "ci", "no_tui", "as_json", "frontend", "partial_control", "full_control")
    asked_otherwise = any(options[name] for name in (*others, "control_socket", "serve"))
    return not asked_otherwise and sys.stdin.isatty() and sys.stdout.isatty()


def is_steered(options: dict[str, Any]) -> bool:
    """Whether someone will be able to send the first message."""
    steering = ("no_tui", "frontend", "full_control", "serve")
    return uses_dashboard(options) or any(options[name] for name in steering)


def launch(
    program: str | None, run_options: ProgramInput, options: dict[str, Any], *, hints: bool = True
) -> int:
    """Run with the values of `host_options`, and return the exit code.

    Without `hints`, the caller says what comes after a success.
    """
    who = identity()
    if options["detach"]:
        return _detach(program, run_options, options)
    if options["ci"] and options["no_tui"]:
        raise UsageError("--ci is headless and --no-tui is interactive. Choose one.")
    if options["no_tui"] and str(options.get("message_file")) == "-":
        raise UsageError("--no-tui needs stdin for itself. Give the message with -m.")
    run_options = evolve(run_options, control_timeout=options["control_timeout"])
    if uses_dashboard(options):
        from playbill_hosts.dashboard.launch import run_in_dashboard

        return run_in_dashboard(program, run_options, who)
    drawn = options["no_tui"] or (options["frontend"] and sys.stdout.isatty())
    return run_headless(
        program,
        run_options,
        as_json=options["as_json"],
        narrate=not drawn,
        frontends=_frontends(options),
        credentials=who.credentials,
        command=who.name,
        on_success=say_next_for if hints else None,
    )


def _detach(program: str | None, run_options: ProgramInput, options: dict[str, Any]) -> int:
    from playbill_hosts.fleet.detaching import detach

    who = identity()
    for name in (
        "no_tui",
        "frontend",
        "serve",
        "partial_control",
        "full_control",
        "control_socket",
    ):
        if options[name]:
            flag = f"--{name.replace('_', '-')}"
            raise UsageError(f"A detached run has no {flag}. `playbill watch` attaches to it.")
    if who.credentials:
        raise UsageError(f"{who.name} holds the keys itself, so its runs cannot be detached.")
    run, warnings = detach(program, run_options)
    print(json.dumps({"id": run.id}) if options["as_json"] else run.id, flush=True)
    where = "in the background" if home().is_local else "on the first worker with a free slot"
    say(*warnings, f"It goes on {where}." if run.status == "queued" else "It has finished.")
    if run.status == "queued":
        say_next(hint("watch", run.id, does="follows it"), needed=True)
    else:
        say_next(hint("resume", run.id, "-m", "TEXT", does="gives it more to do"), needed=True)
    return 0


def _frontends(options: dict[str, Any]) -> list[FrontendPort]:
    """In the order in which they get to answer."""
    ports: list[FrontendPort] = []
    if options["frontend"]:
        from playbill_hosts.pipes.stdio import ChildFrontend

        ports.append(ChildFrontend(options["frontend"]))
    if options["no_tui"]:
        from playbill_hosts.terminal.plain import PlainFrontend

        ports.append(PlainFrontend(sys.stderr if options["as_json"] else sys.stdout, home()))
    if options["serve"]:
        from playbill_hosts.web.listener import WebFrontend

        ports.append(web := WebFrontend(home=home()))
        print(f"Serving this run at {web.url}", file=sys.stderr, flush=True)
    if options["partial_control"] and options["full_control"]:
        raise UsageError("Choose --partial-control or --full-control, not both.")
    if options["partial_control"] or options["full_control"] or options["control_socket"]:
        from playbill_hosts.web.control import ControlSocket

        ports.append(socket := ControlSocket(options["control_socket"], options["full_control"]))
        print(f"Control socket: {socket.path}", file=sys.stderr, flush=True)
    return ports
