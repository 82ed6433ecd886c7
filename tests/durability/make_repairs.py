"""Writes `format-1-repairs.db`, in which a refused request is repaired. It is never made again."""

from pathlib import Path

from tests.durability.recording import ROOT, keep, make_cli
from tests.support.folders import write
from tests.support.model_server import Fault, ModelServer, Reply, call

NO = Fault(400, "No.")
TURNS = [call("glob", pattern="*"), NO, NO, call("glob", pattern="*")]
TURNS += [Fault.overflow(), Reply(stop="length"), "Two searches.", "Done."]


def make_runs():
    cli = make_cli()
    program = write(ROOT, {"program.toml": 'step = [{ agent = "Work." }]'}) / "program.toml"
    with ModelServer(TURNS, in_order=True) as server:
        cli("run", program, "--run-id", "repairs", "--model", "openai/m", "--base-url", server.url)


if __name__ == "__main__":
    keep(make_runs, Path(__file__).with_name("format-1-repairs.db"))
