"""A verifier that follows docs/reference/format.md and imports nothing of Playbill.

Usage: python independent_verifier.py BUNDLE PUBLIC_KEY.pem...
"""

import json
import re
import sys
import zipfile
from base64 import b64decode
from hashlib import sha256
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

RECORD = {"run", "seq", "time", "actor", "type", "data", "hash", "format"}


def require(condition, what):
    if not condition:
        raise ValueError(what)


def parse(text):
    def unique(pairs):
        require(len(dict(pairs)) == len(pairs), "a repeated key")
        return dict(pairs)

    return json.loads(text, object_pairs_hook=unique)


def canonical(value):
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


def check_signature(signed, message, trusted):
    key = b64decode(signed["key"])
    require(key in trusted, "an untrusted key")
    Ed25519PublicKey.from_public_bytes(key).verify(b64decode(signed["signature"]), message.encode())


def data_of(payload, blob):
    data = json.loads(payload)
    for blob_id in data.pop("$blobs", []):
        blob(blob_id)
    for (*path, last), blob_id in reversed(data.pop("$moved", [])):
        holder = data
        for key in path:
            holder = holder[key]
        holder[last] = json.loads(blob(blob_id))
    return data


def verify(path, pems):
    """Return the number of events, or raise."""
    trusted = [b64decode(pem.split("-----")[2])[-32:] for pem in pems]
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
        require(sum(member.file_size for member in archive.infolist()) < 2**28, "too large")
        files = {name: archive.read(name) for name in names}
    require(len(files) == len(names), "a repeated file")
    require(all(re.fullmatch(r"manifest\.json|events\.jsonl|blobs/\w*", n) for n in names), "files")
    manifest, used = parse(files["manifest.json"]), {"manifest.json", "events.jsonl", "blobs/"}
    require((manifest["kind"], manifest["format"]) == ("playbill-bundle", 1), "the format")

    def blob(blob_id):
        used.add(f"blobs/{blob_id}")
        require(sha256(files[f"blobs/{blob_id}"]).hexdigest() == blob_id, "a blob")
        return files[f"blobs/{blob_id}"]

    hashes, stops, withheld, identity = ["0" * 64], set(), 0, None
    for seq, text in enumerate(files["events.jsonl"].splitlines(), 1):
        line = parse(text)
        require((line["seq"], line["run"], line["format"]) == (seq, manifest["run"], 1), seq)
        if "payload" in line:
            salt, payload = bytes.fromhex(line["salt"]), line["payload"].encode()
            require(set(line) - {"amendment"} == RECORD | {"salt", "payload"}, seq)
            require(len(salt) == 16, seq)
            digest, data = sha256(salt + payload).hexdigest(), data_of(payload, blob)
            if said := line.get("amendment"):
                signed = (line["hash"], digest, json.dumps(said["time"]), json.dumps(said["by"]))
                check_signature(said, "\n".join(["playbill erasure 1", *signed]), trusted)
                digest = said["digest"]
        else:
            require(set(line) == RECORD | {"digest"}, seq)
            digest, data, withheld = line["digest"], None, withheld + 1
        require(canonical(line["data"]) == canonical(data), seq)
        parts = (hashes[-1], 1, seq, line["time"], json.dumps(line["actor"]), line["type"], digest)
        require(sha256("\n".join(map(str, parts)).encode()).hexdigest() == line["hash"], seq)
        require((line["type"] == "run.started") == (seq == 1), seq)
        if data and line["type"] in ("run.started", "run.forked"):
            require(seq == 1 or data["parent_hash"] == hashes[-1], seq)
            identity = data["id"], data["uid"]
        if line["type"] == "run.finished":
            stops.add(seq)
        hashes.append(line["hash"])

    found = len(hashes) - 1, hashes[-1], withheld
    require(found == (manifest["events"], manifest["head"], manifest["withheld"]), "the totals")
    require(withheld or identity == (manifest["run"], manifest["uid"]), "the run")
    for seal in manifest["seals"]:
        message = f"playbill seal 1\n{seal['uid']}\n{seal['seq']}\n{seal['hash']}"
        check_signature(seal, message, trusted)
        require(hashes[seal["seq"]] == seal["hash"], "a seal")
    require(stops <= {seal["seq"] for seal in manifest["seals"]}, "a missing seal")
    unsigned = {key: value for key, value in manifest.items() if key != "signature"}
    check_signature(manifest, f"playbill bundle 1\n{canonical(unsigned)}", trusted)
    require(set(files) <= used, "an unused blob")
    return manifest["events"]


if __name__ == "__main__":
    print(verify(sys.argv[1], [Path(name).read_text() for name in sys.argv[2:]]), "events intact")
