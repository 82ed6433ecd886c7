"""The least that makes a log: batches of notes, for tests of the stores themselves."""

import subprocess
import sys
from uuid import uuid4

from attrs import evolve

from playbill_events import chain, codec
from playbill_events.run import RunNoted
from playbill_events.store.rows import Batch, RunInfo

TIME = "2026-12-25T10:00:00.000000Z"


class Stream:
    def __init__(self, id=None, follows=chain.GENESIS, **row):
        uid = uuid4().hex
        self.info = evolve(RunInfo(uid, id or uid, "/work", TIME, 0, {}), **row)
        self.uid, self._hash, self._creates = self.info.uid, follows, True

    def batch(self, *texts, **more):
        """The next batch, whether or not the last was committed."""
        entries, blobs = [], {}
        for seq, event in enumerate(map(RunNoted, texts), self.info.head + 1):
            payload, moved = codec.encode(event, codec.event_json(event))
            entries.append(chain.extend(self._hash, seq, TIME, "host", event.TYPE, payload))
            self._hash, blobs = entries[-1].hash, blobs | moved
        self.info = evolve(self.info, head=self.info.head + len(texts))
        creates, self._creates = self._creates, False
        return Batch(self.info, tuple(entries), blobs, creates, **more)

    def texts(self, store, *span):
        return [record.event.text for record in store.records(self.info, *span)]


def elsewhere(location, code):
    """Run code in another process, with `store` open. It ends when its stdin is closed."""
    script = (
        "import sys\n"
        "from playbill_events.store.opening import open_store\n"
        "from tests.support.streams import Stream\n"
        "opened = open_store(sys.argv[1])\n"
        f"store = opened.__enter__()\n{code}\nsys.stdin.read()"
    )
    root = __file__.removesuffix("/tests/support/streams.py")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen(
        [sys.executable, "-u", "-c", script, location], cwd=root, text=True, **pipes
    )
