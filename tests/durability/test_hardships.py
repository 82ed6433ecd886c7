import json
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.cli import PLAYBILL, tool, until

COMMANDS = [f"echo {n} >> ../marks; head -c 9000 /dev/urandom | base64" for n in range(25)]


def filling(cli):
    """The arguments of a run that writes about half a megabyte of events."""
    model = cli.script([*(tool("shell", command=command) for command in COMMANDS), "Done."])
    return ["run", "-m", "Go.", "--yes", "--json", "--run-id", "r", "--model", model]


def check_recovery(cli, stopped):
    assert stopped.returncode == 1 and "Traceback" not in stopped.stderr, stopped.stderr
    assert "store" in stopped.stderr
    shown = [json.loads(line) for line in stopped.stdout.splitlines()]
    assert len(shown) > 5 and cli.events("r")[: len(shown)] == shown
    marks = cli.root / "marks"
    assert len(marks.read_text().split()) <= len(cli.events("r", "tool.started")) < len(COMMANDS)
    cli("resume", "r")
    assert len(cli.events("r", "tool.finished")) == len(COMMANDS)
    assert len(set(marks.read_text().split())) == len(marks.read_text().split())


@pytest.mark.slow
def test_a_short_soak_loses_and_repeats_nothing():
    scenes = ["commands", "hooks", "best_of", "land", "erase"]
    scenes += ["forge"] * bool(shutil.which("gitea"))
    soak = [sys.executable, "-m", "tests.benchmarks.soak", "15", "0", *scenes]
    done = subprocess.run(soak, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "| 15 | 15 (" in done.stdout


def test_a_store_that_cannot_grow_stops_the_run_which_then_resumes(cli):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (600_000, 600_000))

    process = cli.start(*filling(cli), preexec_fn=limit)
    output, errors = process.communicate()
    check_recovery(cli, subprocess.CompletedProcess([], process.returncode, output, errors))


def test_a_full_disk_stops_the_run_which_then_resumes(cli):
    disk = cli.root / "disk"
    disk.mkdir()
    private = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c"]
    mount = f"mount -t tmpfs -o size=400k none {disk}"
    if not shutil.which("unshare") or subprocess.run([*private, mount]).returncode:
        pytest.skip("a small disk needs unshare and user namespaces")
    script = f'{mount} && PLAYBILL_HOME={disk} "$@"; code=$?; cp -r {disk} {cli.home}; exit $code'
    command = [*private, script, "sh", *PLAYBILL, *filling(cli)]
    stopped = subprocess.run(
        command, cwd=cli.workspace, env=cli.env, capture_output=True, text=True
    )
    assert "disk is full" in stopped.stderr
    check_recovery(cli, stopped)


def test_sixteen_processes_share_one_new_store(cli):
    cli.write("a", "text")
    model = cli.script([*[tool("read_file", path="a")] * 10, "Done."])
    # Each waits with its imports done, so that all meet the missing store at the same moment.
    code = (
        "import playbill_hosts.cli.run, playbill_hosts.api.driver;"
        "import playbill_hosts.cli.entry as entry;"
        "print(flush=True); input(); entry.main()"
    )
    command = [sys.executable, "-c", code, "run", "-m", "Go.", "--model", model]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    processes = [
        subprocess.Popen(command, cwd=cli.workspace, env=cli.env, **pipes) for _ in range(16)
    ]
    for process in processes:
        process.stdout.readline()
    assert not cli.home.exists()
    for process in processes:
        process.stdin.write(b"\n")
        process.stdin.flush()
    for process in processes:
        errors = process.communicate()[1]
        assert process.returncode == 0, errors
    runs = json.loads(cli("runs", "--json").stdout)
    assert [(run["status"], run["calls"]) for run in runs] == [("success", 11)] * 16


def test_of_two_resumes_at_once_one_works_and_the_other_exits_4(cli):
    wait = "echo once >> ../marks; until [ -e ../go ]; do sleep 0.02; done"
    model = cli.script([tool("read_file", path="none"), tool("shell", command=wait), "Done."])
    cli("run", "-m", "Go.", "--yes", "--model", model, "--max-calls", 1, code=3)
    both = [cli.start("resume", "last", "--max-calls", 9) for _ in range(2)]
    [loser] = until(lambda: [process for process in both if process.poll() is not None])
    assert loser.returncode == 4 and "another live process" in loser.stderr.read()
    cli("undo", "last", code=4)
    (cli.root / "go").touch()
    assert sorted(process.wait() for process in both) == [0, 4]
    assert (cli.root / "marks").read_text() == "once\n"
    assert len(cli.events(type="run.resumed")) == 1
