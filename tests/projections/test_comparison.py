from playbill_projections.comparison import compare
from tests.support.cli import tool


def test_unrelated_runs_part_at_their_first_real_difference(cli):
    long = "the same words " * 20
    for name, ending in (("a", "left"), ("b", "left"), ("c", "right")):
        model = cli.script([tool("write_file", path="f", content=f"{long}{ending}\n"), "\x1b[2J"])
        (cli.root / name).mkdir()
        cli("run", "-m", "Go.", "--yes", "--model", model, "--run-id", name, "-C", cli.root / name)
    with cli.store() as store:
        a, b, c = (list(store.records(store.named(name)[0])) for name in "abc")
        same, no_patch = compare(a, b, store.blob)
        differing, patch = compare(a, c, store.blob)
    assert "do not part" in same and "share" not in same and no_patch.data == b""
    assert "left" in differing and "right" in differing and "\x1b" not in differing
    assert f"-{long}left\n+{long}right\n" in patch.text
