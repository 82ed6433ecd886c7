"""Writes `format-1-outage.db`, with the events of a wait and of a fallback, once."""

from pathlib import Path

from tests.durability.recording import ROOT, keep, make_cli
from tests.support.folders import write


def make_runs():
    cli = make_cli()
    write(ROOT, {"work.toml": 'step = [{ agent = "Work." }]'})
    errors = [{"kind": "rate-limit", "retry_after": seconds} for seconds in (1.5, 3600)]
    models = ["--model", cli.script([{"errors": errors}]), "--fallback", cli.script(["Done."])]
    cli("run", ROOT / "work.toml", "--run-id", "outage", *models)
    cli.close()


if __name__ == "__main__":
    keep(make_runs, Path(__file__).with_name("format-1-outage.db"))
