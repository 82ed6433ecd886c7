"""Files that are no bundle are refused before anything in them is believed."""

import tracemalloc
import zipfile

import pytest

from playbill_events.bundle.reading import MIB, open_bundle
from playbill_events.errors import Damaged, UsageError
from playbill_events.store.opening import open_store
from tests.support.forgery import Parts, check, export
from tests.support.logs import release


@pytest.fixture
def bundle(tmp_path):
    with open_store(str(tmp_path / "store.db")) as store:
        return export(store, release(store).info, tmp_path / "run.zip", tmp_path)


@pytest.mark.parametrize("kept", [0, 0.001, 0.5, 0.999])
def test_a_cut_zip_is_refused(bundle, kept):
    content = bundle.read_bytes()
    bundle.write_bytes(content[: int(len(content) * kept)])
    with pytest.raises(UsageError, match="cut short"):
        check(bundle)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"report.txt": "x"}, "no manifest.json"),
        ({"run.zip": "x"}, "Unpack the zip inside"),
        ({"manifest.json": "[]", "events.jsonl": ""}, "another kind"),
        ({"manifest.json": "[" * 100_000, "events.jsonl": ""}, "another kind"),
        ({"manifest.json": b"\xff", "events.jsonl": ""}, "another kind"),
        ({"manifest.json": '{"format": 2}', "events.jsonl": ""}, "Upgrade Playbill"),
    ],
)
def test_a_foreign_or_newer_zip_is_refused(tmp_path, files, message):
    with zipfile.ZipFile(tmp_path / "x.zip", "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    with pytest.raises(UsageError, match=message):
        check(tmp_path / "x.zip")


@pytest.mark.parametrize("name", ["../out", "/out", "blobs/../../out", "..\\out"])
def test_a_path_that_leaves_the_archive_is_refused(bundle, name):
    with zipfile.ZipFile(bundle, "a") as archive:
        archive.writestr(name, "x")
    with pytest.raises(UsageError, match="leaves the archive"):
        check(bundle)


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize(
    ("name", "method", "message"),
    [
        ("run.sh", zipfile.ZIP_STORED, "which no bundle does"),
        ("events.jsonl", zipfile.ZIP_STORED, "same name"),
        ("blobs/" + "0" * 64, zipfile.ZIP_BZIP2, "another method"),
    ],
)
def test_other_files_are_refused(bundle, name, method, message):
    with zipfile.ZipFile(bundle, "a") as archive:
        archive.writestr(name, "x", method)
    with pytest.raises(UsageError, match=message):
        check(bundle)


def test_an_archive_that_expands_past_the_limit_is_refused(bundle):
    parts = Parts(bundle)
    parts.files[parts.blobs[0]] = bytes(2 * MIB)
    with (
        pytest.raises(UsageError, match="the limit is 1 MiB"),
        open_bundle(parts.pack(bundle), MIB),
    ):
        pass


def test_an_endless_line_is_refused(bundle):
    parts = Parts(bundle)
    parts.lines[3]["data"] = " " * (MIB // 2)
    with open_bundle(parts.pack(bundle), MIB) as opened, pytest.raises(UsageError, match="Line 4"):
        list(opened.checked())


def test_a_blob_that_lies_about_its_size_is_not_inflated(bundle, tmp_path):
    name = Parts(bundle).blobs[0]
    with zipfile.ZipFile(bundle) as old, zipfile.ZipFile(tmp_path / "liar.zip", "w") as new:
        for member in old.namelist():
            content = bytes(32 * MIB) if member == name else old.read(member)
            new.writestr(member, content, zipfile.ZIP_DEFLATED)
        new.getinfo(name).file_size = 100
    tracemalloc.start()
    try:
        with pytest.raises(Damaged, match="blob"):
            check(tmp_path / "liar.zip")
        assert tracemalloc.get_traced_memory()[1] < 8 * MIB
    finally:
        tracemalloc.stop()


def test_a_signed_event_of_a_newer_format_asks_for_an_upgrade(bundle, tmp_path):
    parts = Parts(bundle)
    parts.lines[-1]["format"] = 2
    parts.sign(tmp_path)
    with pytest.raises(UsageError, match="format 2.*Upgrade"):
        check(parts.pack(bundle))
