"""Renews the golden fixtures from the pinned CLIs: python -m tests.vendors.record [NAME...]"""

import re
import sys
import tempfile
from pathlib import Path

import trio

from playbill_actors.vendor_clis.child import capture
from playbill_actors.vendor_clis.command import Command, ModelSpec, Options
from playbill_actors.vendor_clis.invoke import invoke
from playbill_actors.vendor_clis.registry import adapter_named
from tests.support.vendor_clis import BIN, KEY, VENDORS, loopback_only

GOLDEN = Path(__file__).with_name("golden")


async def record(name: str, root: Path) -> None:
    vendor, adapter = VENDORS[name](root), adapter_named(name)

    def save(suffix: str, text: str) -> None:
        for path, stand_in in ((root, "/scratch"), (BIN.parent, "/node_modules")):
            text = text.replace(str(path), stand_in).replace(str(path)[1:], stand_in[1:])
        text = text.replace(str(root).replace("/", "-"), "-scratch")
        text = re.sub(r"127\.0\.0\.1:\d+", "127.0.0.1:8000", text)
        (GOLDEN / f"{name}.{suffix}").write_text(text)

    options = Options(
        cwd=str(vendor.workspace),
        model_spec=ModelSpec(model=vendor.model),
        output_format="stream-json",
        auto_approve=name != "claude",
    )
    # Claude Code refuses its bypass flag to root.
    vendor.grant_everything()
    for case, key in (("success", KEY), ("unauthorized", "wrong")):
        turns = vendor.write("a.txt", "hello\n"), vendor.shell("cat a.txt"), "All done."
        with vendor.server(*turns) as server:
            env = vendor.environment(server, key) | {"CLAUDE_CODE_MAX_RETRIES": "0"}
            done = await invoke(adapter, "Write a.txt", options, env, timeout=120)
        assert (done.failure is None) == (case == "success"), done.failure
        save(f"{case}.jsonl", done.stdout)
    printed = await capture(Command(name, list(adapter.help_args)), env, 60)
    # Only the options are kept: they are all that probing reads.
    flags = re.findall(r'\s-[-\w]+|"manual"|stream-json|\bresume\b', printed[0] or printed[1])
    save("options.txt", "".join(f" {flag}\n" for flag in dict.fromkeys(map(str.strip, flags))))


if __name__ == "__main__":
    GOLDEN.mkdir(exist_ok=True)
    with loopback_only():
        for name in sys.argv[1:] or VENDORS:
            with tempfile.TemporaryDirectory(prefix="scratch") as folder:
                trio.run(record, name, Path(folder).resolve())
