"""Sends what is due, from any process, and marks it as sent afterwards.

A notice goes to a URL once. Only a crash between the sending and the mark repeats it.
"""

import time
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from hashlib import sha256

from attrs import Factory, field

from playbill_actors.config.home import Home
from playbill_actors.runs.listing import LIVE, is_a_workers
from playbill_actors.runs.options import ProgramInput
from playbill_events.classes import define
from playbill_events.errors import Damaged, PlaybillError
from playbill_events.store.base import Store
from playbill_events.store.marks import Marks
from playbill_events.store.rows import RunInfo
from playbill_hosts.notices import due, ledger
from playbill_hosts.notices.address import known_address
from playbill_hosts.notices.courier import Message, deliver
from playbill_hosts.notices.due import Notice
from playbill_hosts.notices.situation import Situation
from playbill_hosts.notices.urls import fingerprint, urls_of
from playbill_hosts.notices.wording import LISTED, Wording, as_one
from playbill_projections.times import seconds

STALE = 7 * 86_400
"""Seconds after which what could not be sent is no longer news."""

FILLING = 2.0
"""Seconds after its latest run was queued for which a batch may still be growing."""

AT_ONCE = 50
"""Runs in one round. Each may take a lease, which on SQLite is an open file."""


@define
class Report:
    """How a call of `send_due` fared."""

    problems: list[str] = Factory(list)
    """Sentences for the person. They show no URL."""
    unfinished: set[str] = Factory(set)
    """The uids of the runs to come back to."""


def send_due(store: Store, home: Home, uids: Sequence[str], environ: Mapping[str, str]) -> Report:
    """Send what these runs and their batches call for, to the URLs that `environ` gives them.

    A run that `ledger.expect` has not marked is passed over. It blocks, and raises nothing.
    """
    report = Report()
    for start in range(0, len(uids), AT_ONCE):
        some = uids[start : start + AT_ONCE]
        try:
            _Round(store, home, environ, report).run(some)
        except Exception as error:
            report.problems.append(problem_of(error))
            report.unfinished.update(some)
    report.problems = list(dict.fromkeys(report.problems))
    return report


def problem_of(error: Exception) -> str:
    """Only our own errors are known to show no URL."""
    why = error if isinstance(error, PlaybillError) else getattr(error, "strerror", None)
    return f"A notice could not be sent: {why or type(error).__name__}"


def left_unsent(store: Store, urls: Collection[str], *, queued: bool) -> list[RunInfo]:
    """The runs with no writer that may be owed a notice, such as one that a crash kept back.

    A `queued` run takes the URLs of whoever goes on with it. Any other keeps to its own.
    """
    owed, prints = Marks(store, "owed").all(), set(map(fingerprint, urls))
    found = {info.uid: info for info in store.runs_among(list(owed))}
    for uid, token in owed.items():
        info = found.get(uid)
        updated = seconds(info.summary.get("updated") or info.created) if info else 0.0
        stale = time.time() - updated > STALE
        if stale and not store.is_held(uid):
            Marks(store, "owed").drop(uid, token)
            found.pop(uid, None)

    def is_ours(info: RunInfo) -> bool:
        if not is_a_workers(info):
            return bool(prints & ledger.meant_for(store, info.uid))
        return queued and (info.summary["status"] not in LIVE or due.may_be_due(info.summary))

    return [info for info in found.values() if is_ours(info) and not store.is_held(info.uid)]


@define
class _Errand:
    """A notice, where it should go, and the runs on whose behalf."""

    notice: Notice
    urls: list[str] = field(repr=False)
    runs: set[str]


@define
class _Round:
    """One look at some runs, and one child process for all that they call for."""

    store: Store
    home: Home
    environ: Mapping[str, str] = field(repr=False)
    report: Report
    _batches: dict[str, list[RunInfo]] = Factory(dict)
    _errands: dict[str, list[_Errand]] = Factory(lambda: defaultdict(list))
    """By subject."""

    def run(self, uids: Sequence[str]) -> None:
        # In this order: a writer takes its lease, then marks its run, then adds to the log.
        tokens = {uid: Marks(self.store, "owed").get(uid) for uid in uids}
        at_rest = {uid for uid in uids if tokens[uid] and not self.store.is_held(uid)}
        infos = self.store.runs_among([uid for uid in uids if tokens[uid]])
        settled = [info.uid for info in infos if self._look_at(info) and info.uid in at_rest]
        self._send()
        for uid in set(settled) - self.report.unfinished:
            Marks(self.store, "owed").drop(uid, tokens[uid])

    def _look_at(self, info: RunInfo) -> bool:
        """Gather a run's notices. Returns whether that is all, until it has a writer again."""
        say, now = Wording(self.home.command, known_address(self.home)), time.time()
        if (name := info.summary.get("batch")) and name not in self._batches:
            self._batches[name] = self.store.batch(name)
        if info.summary.get("status") == "success":
            ended = seconds(info.summary["updated"])
            ledger.note_success(self.store, info.summary["usage_by_model"], ended)
        batch = self._batches.get(name or "", [])
        notices = [*due.of_batch(batch, say)]
        if notices and 0 <= now - seconds(max(each.created for each in batch)) < FILLING:
            self.report.unfinished.add(info.uid)
            notices = []
        goes_on = name is not None and info.summary["status"] in LIVE
        if info.imported >= info.head or not (notices or due.may_be_due(info.summary)):
            return not goes_on
        seen = Situation()
        try:
            for record in self.store.records(info, upto=info.head):
                seen.evolve(record)
        except Damaged as damage:
            notices.insert(0, Notice(info.uid, "damaged", say.damage(info.id, damage)))
        else:
            notices[:0] = due.of_run(seen, batch, now, say)
        urls = [*urls_of(ProgramInput(home=self.home, environ=self.environ), seen.run.settings)]
        if name is None:
            meant = ledger.meant_for(self.store, info.uid)
            urls = [url for url in urls if fingerprint(url) in meant]
        if notices and not (urls or goes_on):
            self.report.problems.append(f"{info.id}: a notice is due, and there is no URL for it.")
        for notice in notices if urls else ():
            self._errands[notice.subject].append(_Errand(notice, urls, {info.uid}))
        return not goes_on and bool(urls or not notices)

    def _send(self) -> None:
        with ExitStack() as leases:
            records: dict[str, ledger.Sent] = {}
            post: dict[str, list[list[_Errand]]] = defaultdict(list)
            for subject, errands in self._errands.items():
                lease = self.store.acquire(f"notices {sha256(subject.encode()).hexdigest()[:32]}")
                if lease is None:
                    self._come_back_to(errands)
                    continue
                leases.callback(lease.release)
                records[subject] = ledger.Sent(self.store, subject)
                for url, wanted in _by_url(errands, records[subject]).items():
                    post[url] += [wanted] if wanted[LISTED:] else [[each] for each in wanted]
                records[subject].save()
            if post:
                self._deliver(post, records)

    def _deliver(
        self, post: dict[str, list[list[_Errand]]], records: Mapping[str, ledger.Sent]
    ) -> None:
        messages = {url: list(map(_message, parcels)) for url, parcels in post.items()}
        taken = dict.fromkeys(post, 0)
        for url, index in deliver(messages, self.environ):
            parcel, taken[url] = post[url][index], index + 1
            record = records[parcel[0].notice.subject]
            for errand in parcel:
                record.add(errand.notice.key, url)
            record.save()
        for url, parcels in post.items():
            if rest := [errand for parcel in parcels[taken[url] :] for errand in parcel]:
                self._come_back_to(rest)
                service = url.partition("://")[0]
                self.report.problems.append(
                    f"A notice could not be sent to the {service}:// URL. "
                    "`apprise -vv -b test URL` shows why."
                )

    def _come_back_to(self, errands: Sequence[_Errand]) -> None:
        self.report.unfinished.update(*(errand.runs for errand in errands))


def _by_url(errands: Sequence[_Errand], sent: ledger.Sent) -> dict[str, list[_Errand]]:
    """What each URL is yet to get, with a notice that many runs call for only once."""
    wanted: dict[str, dict[str, _Errand]] = defaultdict(dict)
    for errand in errands:
        notice = errand.notice
        for url in sent.lacking(notice.key, notice.span, notice.model, errand.urls):
            wanted[url].setdefault(notice.key, errand).runs.update(errand.runs)
    return {url: list(by_key.values()) for url, by_key in wanted.items()}


def _message(parcel: Sequence[_Errand]) -> Message:
    messages = [errand.notice.message for errand in parcel]
    return as_one(messages) if messages[1:] else messages[0]
