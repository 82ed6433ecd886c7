"""`playbill verify`."""

import json
from collections.abc import Iterable
from pathlib import Path
from tempfile import SpooledTemporaryFile

import click
from attrs import asdict

from playbill_events.chain import Entry
from playbill_events.codec import decode
from playbill_events.errors import Damaged, StoreError, UsageError
from playbill_events.signing import PublicKey
from playbill_hosts.cli.context import dir_option
from playbill_hosts.cli.evidence import key_option, names_bundle, open_history, our_key, size_option
from playbill_hosts.cli.saying import say_next
from playbill_hosts.export.verdict import LogVerdict, examine
from playbill_hosts.terminal.hints import Hint, hint
from playbill_projections.exports.decisions import DECIDING_TYPES, Decision, Decisions
from playbill_projections.text import one_line


@click.command("verify")
@click.argument("name", metavar="[RUN|BUNDLE|ATTESTATION]", required=False)
@click.option("--commit", metavar="REV", help="Verify this commit, by its note or an attestation.")
@key_option
@size_option
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@dir_option("The workspace whose latest run is `last`, or the commit's repository.")
def command(
    name: str | None,
    commit: str | None,
    pinned: list[PublicKey],
    limit: int,
    as_json: bool,
    folder: Path | None,
) -> int:
    """Check, offline, that a run's record has not been altered.

    Exits 0 if it is intact, and 1 after naming the first damaged event.

    With --commit, check which checks passed on exactly that commit's files. Exits 1 if none did.

    \b
    Examples:
      playbill verify run.zip --key ci.pub
      playbill verify --commit HEAD --key ci.pub
    """
    if commit is not None:
        return _verify_commit(commit, name, pinned, as_json, (folder or Path()).resolve())
    if name is None:
        raise UsageError("Name a run or a bundle, or give --commit REV.")
    if name.lower().endswith(".json") and Path(name).is_file():
        raise UsageError(f"{name} is no bundle. To verify an attestation, add --commit REV.")
    fold, spell = Decisions(), _approval_json if as_json else _approval_line
    # Approvals wait on disk for the verdict: those of a damaged run must not be shown as fact.
    with (
        open_history(name, folder, limit) as history,
        SpooledTemporaryFile(1 << 18, "w+", encoding="utf-8") as approvals,
    ):

        def visit(entry: Entry) -> None:
            if entry.type in DECIDING_TYPES:
                try:
                    decision = fold.evolve(decode(history.id, entry, history.blob))
                except StoreError:
                    raise Damaged(entry.seq, f"it is not a valid {entry.type}") from None
                if decision and decision.outcome in ("approved", "answered"):
                    approvals.write(spell(decision) + "\n")

        verdict = examine(history, our_key(), pinned, visit)
        approvals.seek(0)
        (_print_json if as_json else _print_text)(verdict, () if verdict.damage else approvals)
    say_next(_what_next(name, history.id, verdict))
    return 1 if verdict.damage else 0


def _what_next(name: str, run_id: str, verdict: LogVerdict) -> Hint:
    if not names_bundle(name):
        if verdict.damage:
            return hint("events", run_id, does="prints what can still be read")
        return hint("export", run_id, "-o", f"{run_id}.zip", does="writes it for others to verify")
    if verdict.damage:
        return Hint("", "Do not rely on this bundle. Ask its sender for it again.")
    if verdict.withheld:
        return Hint("", "To read the run as well, ask for a bundle with its content.")
    return hint("import", name, does="brings the run in")


def _verify_commit(
    revision: str, name: str | None, pinned: list[PublicKey], as_json: bool, folder: Path
) -> int:
    from playbill_actors.attesting.judging import judge

    judged = judge(folder, revision, None if name is None else Path(name), pinned, our_key())
    if as_json:
        print(json.dumps(judged.data()))
    else:
        for line in judged.lines():
            click.echo(one_line(line, 600))
    if judged.problem:
        say_next(Hint("", "Do not take this commit as checked. Run its checks yourself."))
    else:
        say_next(hint("-C", folder, "show", revision, does="shows the commit", program="git"))
    return 1 if judged.problem else 0


def _approval_line(d: Decision) -> str:
    given = f"{d.outcome} by {one_line(d.by, 80) or 'an unnamed answerer'}"
    about = one_line(f"{d.kind} in {d.actor}: {d.subject}", 160)
    answer = f" ({one_line(d.answer, 80)})" if d.answer else ""
    evidence = f" [{one_line(d.evidence, 300)}]" if d.evidence else ""
    return f"  event {d.seq}  {one_line(d.time[:19])}Z  {given}{evidence}  {about}{answer}"


def _approval_json(decision: Decision) -> str:
    return json.dumps(asdict(decision))


def _print_text(verdict: LogVerdict, approvals: Iterable[str]) -> None:
    for line in verdict.lines():
        click.echo(one_line(line, 1000))
    number = 0
    for number, line in enumerate(approvals, 1):
        if number == 1:
            click.echo("Approvals and answers, as asserted by the signer:")
        print(line, end="")
    if not number and not verdict.damage:
        click.echo("No approvals are shown." if verdict.withheld else "No approvals were given.")


def _print_json(verdict: LogVerdict, approvals: Iterable[str]) -> None:
    damage = verdict.damage
    signers = [
        {"fingerprint": s.key.fingerprint, "pinned": s.pinned, "ours": s.ours}
        for s in verdict.signers
    ]
    fields = {
        "run": verdict.run,
        "intact": damage is None,
        "damage": damage and {"seq": damage.seq, "problem": damage.problem},
        "events": verdict.events,
        "signed_events": verdict.sealed,
        "withheld": verdict.withheld,
        "head": verdict.head or None,
        "signers": signers,
        **({"erasures": [*map(asdict, verdict.erasures)]} if verdict.erasures else {}),
    }
    print(f'{json.dumps(fields)[:-1]}, "approvals": [', end="")
    for number, line in enumerate(approvals):
        print(", " * (number > 0) + line.rstrip(), end="")
    print("]}")
