import os

import pytest

from playbill_actors.workspace.disk import read_stamped
from playbill_actors.workspace.stamps import stamp_of
from playbill_projections.patches import File


@pytest.mark.parametrize(
    ("replace", "found"),
    [
        (lambda path: path.write_bytes(b"same"), File("file", b"same")),
        (lambda path: path.write_bytes(b"longer"), File("file", b"longer")),
        (lambda path: path.write_bytes(b""), File("file", b"")),
        (lambda path: path.symlink_to("other"), File("link", b"other")),
        (os.mkfifo, None),
        (os.mkdir, None),
        (lambda path: None, None),
    ],
)
def test_a_file_that_was_replaced_since_its_stamp_is_read_as_it_is_now(tmp_path, replace, found):
    for name in ("file", "other"):
        (tmp_path / name).write_bytes(b"four")
    stamp = stamp_of(str(tmp_path / "file"))
    (tmp_path / "file").unlink()
    replace(tmp_path / "file")
    assert read_stamped(tmp_path, "file", stamp, 100) == found
