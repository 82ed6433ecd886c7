"""One unattended invocation: the prompt goes in, and stdin is closed."""

import math
import os

import trio
from attrs import define, evolve, field

from playbill_actors.vendor_clis import schemas, verdict
from playbill_actors.vendor_clis.adapter import Adapter, Environment
from playbill_actors.vendor_clis.child import Child, StartError, spawn
from playbill_actors.vendor_clis.command import Command, Options
from playbill_actors.vendor_clis.failures import CliFailure, known_failure
from playbill_actors.vendor_clis.output import Diagnostic, Output, Result, Text
from playbill_actors.vendor_clis.probe import installed_features
from playbill_actors.vendor_clis.reading import Lines

#: Past this many characters of stdout, only the result is kept.
MAX_OUTPUT = 8 * 2**20
#: Seconds of silence after its result that a CLI gets to exit.
LINGER = 5.0


@define
class Invocation:
    """`returncode` is negative for a signal, and None if the CLI never started."""

    command: Command
    outputs: list[Output] = field(factory=list)
    diagnostics: list[Diagnostic] = field(factory=list)
    result: Result | None = None
    stdout: str = ""
    stderr: str = ""
    returncode: int | None = None
    timed_out: bool = False
    failure: CliFailure | None = None
    #: Each temporary file, and whether it is gone.
    cleanup: dict[str, bool] = field(factory=dict)


async def invoke(
    adapter: Adapter, prompt: str, options: Options, env: Environment, timeout: float = math.inf
) -> Invocation:
    """Run the CLI to its end. Whatever goes wrong with it is in `failure`, and is not raised.

    Probing costs seconds, so it is done only after the CLI has rejected an option.
    """
    deadline = trio.current_time() + timeout
    done = await _attempt(adapter, adapter.command(prompt, options), env, deadline)
    if done.failure and done.failure.cause == "too-old" and not done.outputs:
        with trio.move_on_at(deadline) as probing:
            features = {**await installed_features(adapter, env), **options.cli_features}
        if not probing.cancelled_caught and not features["unknown"]:
            command = adapter.command(prompt, evolve(options, cli_features=features))
            done = await _attempt(adapter, command, env, deadline)
    if done.timed_out:
        message = f"{adapter.title} timed out after {timeout:g} s."
        done.failure = known_failure("hang", message, retryable=True)
    elif done.failure is None and done.result and options.json_schema is not None:
        fault = schemas.answer_fault(options.json_schema, done.result)
        if fault:
            message = f"The answer does not match the schema: {fault}"
            done.failure = CliFailure(message, "schema", False, "permanent-pattern")
    if done.failure and done.result and done.result.success:
        done.result = evolve(done.result, success=False, error=done.failure.message)
    if done.result:
        done.outputs.append(done.result)
    return done


async def _attempt(
    adapter: Adapter, command: Command, env: Environment, deadline: float
) -> Invocation:
    done = Invocation(command)
    speaks_json = not {"json", "--json", "stream-json"}.isdisjoint(command.args)
    try:
        async with spawn(command, env) as child:
            child.send((command.stdin or "").encode(errors="replace"))
            child.close_stdin()
            await _listen(adapter, child, done, deadline, speaks_json)
            exit_code = child.process.returncode
    except StartError as error:
        done.failure = verdict.missing(adapter, str(error))
        return done
    finally:
        done.cleanup = {path: _remove(path) for path in command.cleanup}
    done.stderr, done.returncode = child.stderr, child.process.returncode
    done.timed_out = exit_code is None and done.result is None
    said = done.stderr or ("" if done.outputs or done.result or not exit_code else done.stdout)
    done.failure = verdict.judge(adapter, done.result, exit_code, said)
    return done


async def _listen(
    adapter: Adapter, child: Child, done: Invocation, deadline: float, as_json: bool
) -> None:
    parser = adapter.parser()
    lines = Lines(parser)
    kept: list[str] = []
    size = 0
    with trio.move_on_at(deadline) as listening:
        while (line := await child.read_line()) is not None:
            size += len(line)
            if size <= MAX_OUTPUT:
                kept.append(line)
            for output in lines.feed(line) if as_json else ():
                if isinstance(output, Result):
                    done.result = output
                elif size <= MAX_OUTPUT:
                    done.outputs.append(output)
            # A CLI that has had its say and then lingers is not waited for.
            settled = done.result is not None or parser.looks_finished
            patience = LINGER if settled else math.inf
            listening.deadline = min(deadline, trio.current_time() + patience)
        await child.process.wait()
    done.stdout, done.diagnostics = "".join(kept), lines.diagnostics
    if size > MAX_OUTPUT or child.dropped_lines:
        note = "The output is too long, and some of it is left out."
        done.diagnostics.append(Diagnostic("truncated", "stdout", len(kept) + 1, note))
    done.result = parser.finish() or done.result
    if not as_json and child.process.returncode == 0 and (text := done.stdout.strip()):
        done.outputs.append(Text(text))
        done.result = Result(True, text)


def _remove(path: str) -> bool:
    try:
        os.remove(path)
    except OSError:
        return not os.path.lexists(path)
    return True
