import shutil
import sys

import pytest

from playbill_actors.processes.capture import KEPT, LIVE
from playbill_events.tools import PermissionDecided, ToolFinished, ToolPrinted
from tests.support.cli import is_alive, until
from tests.support.model_server import ModelServer, call

ESCAPER = f"{sys.executable} -c 'import os,time; os.setsid(); time.sleep(999)'"
TREE = f"env -i sleep 999 & echo $! >>pids; ({ESCAPER} & echo $! >>pids); echo $$ >>pids"


def shell(command, **more):
    return call("shell", command=command, **more)


def test_a_command_gives_both_streams_and_its_exit_code(bench):
    failed, quiet, killed, odd = bench.calls(
        shell("echo out; echo err >&2; exit 3"),
        shell("true"),
        shell("kill -9 $$"),
        shell(r"printf 'a\0b\xff\xe2\x82'; sleep 0.05; printf '\xac\xe2'"),
        yes=True,
    )
    assert (failed.status, failed.output) == ("error", "out\nerr\n[exit code 3]")
    assert (quiet.status, quiet.output, killed.exit_code) == ("ok", "[exit code 0]", 137)
    assert odd.output == bench.requests[-1].results[-1] == "a\0b\ufffd€\ufffd"


def test_a_background_child_a_pager_or_a_prompt_does_not_hold_the_call(bench):
    started, still, *rest = bench.calls(
        shell("sleep 999 & echo $! | tee pid"),
        shell("kill -0 $(cat pid)"),
        shell("yes &"),
        shell("seq 500 | $PAGER"),
        shell("read -p 'Sure? ' answer || cat /dev/tty"),
        yes=True,
    )
    assert [result.status for result in (started, still, *rest)] == ["ok"] * 4 + ["error"]
    assert not is_alive(started.output)


def test_a_timeout_ends_the_whole_tree_and_keeps_the_output(bench):
    command = f"trap '' TERM; {TREE}; echo begun; sleep 999 | cat; touch after"
    result = bench.one(shell(command, timeout=2), yes=True)
    assert result.status == "timeout" and result.output.startswith("begun\n[Timed out after 2 s")
    assert [is_alive(pid) for pid in bench.read("pids").split()] == [False] * 3
    assert not (bench.workspace / "after").exists()


def test_a_flood_of_output_is_cut_for_the_model_and_capped_in_the_log(bench):
    result = bench.one(shell("echo first; yes é | head -c 60000000; sleep .3; echo last"), yes=True)
    kept = bench.blob(result.full).decode()
    for text, limit in ((result.output, 30_000), (kept, KEPT)):
        assert text.startswith("first\n") and text.endswith("last\n")
        assert limit <= len(text) < limit + 100 and "\ufffd" not in text
    assert "39,000,011 characters" in kept
    assert 0 < sum(len(event.text) for event in bench.events(ToolPrinted)) < LIVE + 100


def test_every_part_of_a_command_and_its_redirections_are_judged(bench):
    bench.write({"x": "kept"})
    allowed, joined = bench.calls(shell("echo a"), shell("echo a; rm x"), allow=["shell(echo *)"])
    assert (allowed.status, joined.status) == ("ok", "denied")
    assert "--allow 'shell(rm x)'" in joined.output
    assert [event.by for event in bench.events(PermissionDecided)] == ["rule", "nobody"]
    assert bench.one(shell("echo a > x"), yes=True, deny=["edit_file(x)"]).status == "denied"
    assert bench.read("x") == b"kept"


def test_going_nowhere_and_trimming_output_need_no_rule_and_a_denial_names_the_rules(bench):
    here = f"cd {bench.workspace} && echo a"
    ended = bench.calls(
        shell(f"{here} 2>&1 | tail -n 5 | head -1"),
        *(shell(line) for line in ("cd / && echo a", "echo a | tail -5 x", "tail -5")),
        allow=["shell(echo *)"],
    )
    assert [each.status for each in ended] == ["ok", "denied", "denied", "denied"]
    assert ended[1].output.endswith("or substitution: shell(echo *).")
    assert bench.one(shell(here), allow=[f"shell({here})"]).status == "ok"
    assert bench.one(shell("echo a | tail"), yes=True, deny=["shell(tail *)"]).status == "denied"


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_a_command_cut_off_by_kill_9_is_not_repeated_and_leaves_no_orphan(bench):
    turns = [shell(f"echo once >>count; {TREE}; echo so far; env -i sleep 999"), "Done."]
    with ModelServer(turns) as server:
        process = bench.start(server, "--yes")
        server.wait_for(1)
        until(lambda: bench.events(ToolPrinted))
        process.kill()
        process.wait()
    pids = bench.read("pids").split()
    assert [is_alive(pid) for pid in pids] == [True] * 3
    assert bench.resume(turns).outcome == "success"
    (result,) = bench.events(ToolFinished)
    assert "outcome unknown" in result.output and result.output.endswith("so far\n")
    assert bench.read("count") == b"once\n" and not any(map(is_alive, pids))
