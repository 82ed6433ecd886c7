"""Takes bundles apart and puts them together again, as someone who alters one would."""

import json
import zipfile

from playbill_events import chain
from playbill_events.bundle.manifest import Manifest, write_manifest
from playbill_events.bundle.reading import open_bundle
from playbill_events.bundle.writing import write_bundle
from playbill_events.evidence import StoredHistory
from playbill_events.signing import signing_key


def export(store, info, path, home, content=True):
    with path.open("wb") as file:
        write_bundle(StoredHistory(store, info), file, signing_key(home, {}), content=content)
    return path


def check(path):
    with open_bundle(path) as bundle:
        return len(list(bundle.checked()))


class Parts:
    def __init__(self, path):
        with zipfile.ZipFile(path) as archive:
            self.files = {name: archive.read(name) for name in archive.namelist()}
        self.manifest = json.loads(self.files.pop("manifest.json"))
        self.lines = [json.loads(line) for line in self.files.pop("events.jsonl").splitlines()]
        self.blobs = sorted(name for name in self.files if name != "blobs/")

    def first_use(self, blob):
        return next(line["seq"] for line in self.lines if blob[6:] in line["payload"])

    def set_field(self, seq, name, value):
        """Change an event's data and its payload alike."""
        line = self.lines[seq - 1]
        line["data"][name] = value
        line["payload"] = json.dumps(json.loads(line["payload"]) | {name: value})

    def rechain(self):
        """Number and hash every event anew, as if this were what had happened."""
        previous = chain.GENESIS
        for seq, line in enumerate(self.lines, 1):
            digest = chain.payload_digest(bytes.fromhex(line["salt"]), line["payload"].encode())
            envelope = (line[name] for name in ("time", "actor", "type", "format"))
            line["seq"], line["hash"] = seq, chain.link(previous, seq, *envelope, digest)
            previous = line["hash"]
        self.manifest |= {"events": len(self.lines), "head": previous}

    def sign(self, home):
        """A complete forgery: every seal and the manifest, under the forger's own key."""
        self.rechain()
        key, run, uid = signing_key(home, {}), self.manifest["run"], self.manifest["uid"]
        stops = [line for line in self.lines if line["type"] == "run.finished"]
        seals = tuple(key.seal(uid, line["seq"], line["hash"]) for line in stops)
        manifest = Manifest(run, uid, len(self.lines), self.lines[-1]["hash"], 0, seals)
        self.manifest = json.loads(write_manifest(manifest, key))

    def pack(self, path):
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("manifest.json", json.dumps(self.manifest))
            archive.writestr("events.jsonl", "".join(json.dumps(x) + "\n" for x in self.lines))
            for name, content in self.files.items():
                archive.writestr(name, content)
        return path
