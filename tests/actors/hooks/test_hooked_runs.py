"""Real runs with hooks. The bench replays each."""

import json
import shutil

import pytest

from playbill import RunConfig, RunInput, UsageError, run_agent_sync
from playbill_actors.processes.sandbox import check_sandbox
from playbill_actors.runs.model_view import model_view
from playbill_events.agent import ContextTrimmed
from playbill_events.files import FilesChanged
from playbill_events.hooks import HookFinished, HookStarted
from playbill_events.messages import Image
from playbill_events.run import RunNoted
from playbill_events.settings import Binding
from playbill_events.store.opening import find_run, open_store
from playbill_events.tools import PermissionDecided, ToolFinished, ToolRefused
from playbill_projections.view_fold import ViewFold
from tests.support.cli import until
from tests.support.folders import write
from tests.support.hooks import claude_settings, decides, inputs_in, says, tables
from tests.support.model_server import ModelServer, Reply, call
from tests.support.toolbench import MODEL_KEY, by_prompt

TRANSCRIPT = 'sed \'s/.*"transcript_path":"\\([^"]*\\)".*/\\1/\''
TOUCH = call("shell", command="touch made")


def hooked(bench, *hooks):
    write(bench.home, {"settings.toml": tables(*hooks)})


def guard(run, **more):
    return {"on": "before_tool", "run": run, **more}


def heard(request):
    return "\n".join(message.text for message in request.messages)


def notes(bench):
    return "\n".join(note.text for note in bench.events(RunNoted))


def test_a_guard_that_gives_no_answer_blocks_and_one_that_merely_fails_does_not(bench):
    bench.write({"plain.sh": "exit 0"})
    commands = {
        "refuses": ("echo Not that >&2; exit 2", "Not that"),
        "denies": (decides("deny", permissionDecisionReason="No way"), "No way"),
        "is_missing": ("./gone.sh", "could not start (exit 127)"),
        "cannot_run": ("./plain.sh", "could not start (exit 126)"),
        "is_killed": ("kill -9 $$", "was ended by signal 9"),
        "misspells": (decides("Deny"), "an answer that cannot be used"),
        "floods": ('echo \'{"reason": "\'; head -c 3000000 /dev/zero', "it is too long"),
        "fails": ("exit 1", None),
    }
    hooks = [
        guard(f"grep -q {name} || exit 0; {command}", match="shell")
        for name, (command, _) in commands.items()
    ]
    hooked(bench, guard("sleep 60", match="glob", timeout=0.2), *hooks)
    calls = [call("shell", command=f"touch {name}") for name in commands]
    slow, *ends = bench.calls(call("glob", pattern="*"), *calls, yes=True)
    assert slow.status == "denied" and "timed out after 0.2 s" in slow.output
    for (name, (_, said)), end in zip(commands.items(), ends, strict=True):
        assert (bench.workspace / name).exists() == (said is None)
        assert said is None or (end.status == "denied" and said in end.output), name


def test_a_hook_allows_only_what_yes_would_and_its_question_needs_a_person(bench):
    hooked(bench, guard(decides("allow")), guard(decides("ask"), match="Read"))
    bench.write({"kept": "x"})
    calls = TOUCH, call("shell", command="rm kept"), call("shell", command='"$X"m kept')
    ends = bench.calls(*calls, call("read_file", path="kept"), deny=["shell(rm *)"])
    assert [end.status for end in ends] == ["ok", "denied", "denied", "denied"]
    assert [d.by for d in bench.events(PermissionDecided)] == ["hook", "rule", "nobody", "nobody"]
    assert bench.one(TOUCH, plan=True).status == "denied"


def test_rewritten_input_is_judged_again_by_the_rules_and_the_other_guards(bench):
    def rewrites(word, command):
        return guard(f"grep -q {word} || exit 0; {decides('allow', updatedInput=command)}")

    hooked(
        bench,
        guard("! grep -q curl || exit 2"),
        rewrites("first", {"command": "touch other"}),
        rewrites("second", {"command": "rm other"}),
        rewrites("third", {"command": "curl --version"}),
    )
    calls = (call("shell", command=f"touch {word}") for word in ("first", "second", "third"))
    ends = bench.calls(*calls, deny=["shell(rm *)"])
    assert [end.status for end in ends] == ["ok", "denied", "denied"]
    assert [path.name for path in bench.workspace.iterdir()] == ["other"]
    assert "touch other" in heard(bench.requests[1])


def test_a_formatter_s_change_is_the_run_s_and_a_person_s_is_still_noticed(bench):
    upper = "for f in *.txt; do tr a-z A-Z < $f > t; mv t $f; done"
    hooked(
        bench,
        {"on": "after_tool", "match": "write_file", "run": upper},
        {"on": "run_end", "run": "echo more >> a.txt"},
    )
    bench.write({"theirs.txt": "old\n"})

    def model(request):
        if request.replies == 1:
            bench.write({"theirs.txt": "new\n"})
        return [*turns, "Done."][request.replies]

    turns = [call("read_file", path="theirs.txt"), call("write_file", path="a.txt", content="one")]
    turns += [call("write_file", path=name, content="two\n") for name in ("a.txt", "theirs.txt")]
    result = bench.run(model, yes=True, until="grep -q TWO a.txt")
    *done, stale = bench.events(ToolFinished | ToolRefused)
    assert [end.status for end in done] == ["ok"] * 3 and "may have changed" in stale.output
    assert (bench.read("a.txt"), bench.read("theirs.txt")) == (b"TWO\nmore\n", b"NEW\n")
    assert "changed a.txt" in heard(bench.requests[2])
    assert [(check.passed, check.current) for check in result.snapshot.checks] == [(True, False)]
    outside = [e.changes for e in bench.events(FilesChanged) if e.cause == "outside"]
    assert {change.path for changes in outside for change in changes} <= {"theirs.txt"}


def test_every_point_is_reached_in_order_and_subagents_are_held_too(bench):
    seen, copy = bench.folder / "seen", bench.folder / "transcript"
    events = "PreToolUse PostToolUse PostToolUseFailure SubagentStop PreCompact SessionEnd"
    record = dict.fromkeys(events.split(), f"cat >> {seen}")
    record |= {
        "SessionStart": f"cat >> {seen}; echo At $CLAUDE_PROJECT_DIR",
        "UserPromptSubmit": f"cat >> {seen}; echo It is Tuesday",
        "Stop": f'cp "$(tee -a {seen} | {TRANSCRIPT})" {copy}',
    }
    bench.write({".claude/settings.json": claude_settings(**record)})
    scripts = {
        "Work.": [call("spawn_agent", prompt="Help."), "Done."],
        "Help.": [call("shell", command="exit 3"), "It failed."],
    }
    bench.run(by_prompt(scripts), yes=True, trust_hooks=True)
    assert [
        (given["hook_event_name"], given.get("tool_name"), given.get("agent_type"))
        for given in inputs_in(seen)
    ] == [
        ("SessionStart", None, None),
        ("UserPromptSubmit", None, None),
        ("PreToolUse", "Agent", None),
        ("PreToolUse", "Bash", "general"),
        ("PostToolUseFailure", "Bash", "general"),
        ("SubagentStop", None, "general"),
        ("PostToolUse", "Agent", None),
        ("Stop", None, None),
        ("SessionEnd", None, None),
    ]
    assert f"At {bench.workspace}" in heard(bench.requests[0])
    assert "It is Tuesday" in heard(bench.requests[0])
    first, *_, last = (line["message"] for line in inputs_in(copy))
    assert (first["content"], last["content"]) == ("Work.", [{"type": "text", "text": "Done."}])
    assert not any((bench.home / "hooks").glob("*/*"))


def test_a_hook_is_told_the_mode_in_claude_codes_words(bench):
    seen = bench.folder / "seen"
    hooked(bench, {"on": "message", "run": f"cat >> {seen}"})
    for mode in ({}, {"accept_edits": True}, {"yes": True}, {"plan": True, "yes": True}):
        bench.run(["Done."], **mode)
    modes = [given["permission_mode"] for given in inputs_in(seen)]
    assert modes == ["default", "acceptEdits", "bypassPermissions", "plan"]


def test_a_hook_runs_before_a_compaction_and_can_add_to_what_follows_it(bench):
    seen = bench.folder / "seen"
    hooked(
        bench,
        {"on": "before_compact", "match": "auto", "run": f"cat >> {seen}"},
        {"on": "run_start", "match": "compact", "run": "echo Remember the milk"},
        {"on": "run_start", "run": f"cat >> {seen}"},
    )
    full = Reply(calls=[call("glob", pattern="*")], usage=(10_000_000, 1))
    turns = iter([full, "A summary.", "Done."])
    assert bench.run(lambda request: next(turns)).outcome == "success"
    assert [given.get("source") or given["trigger"] for given in inputs_in(seen)] == [
        "startup",
        "auto",
    ]
    assert "milk" not in heard(bench.requests[1]) and "milk" in heard(bench.requests[2])


def test_a_blocked_message_reaches_no_model_and_a_resume_judges_it_again(bench):
    flag = bench.folder / "flag"
    hooked(bench, {"on": "message", "run": f"test -e {flag} && ! grep -q rude || exit 2"})
    pictured = bench.run([], images=[Image("image/png", "iVBORw0KGgo=")])
    for result in (pictured, bench.run([]), bench.resume([])):
        assert result.outcome == "failed" and "blocked the message" in result.reason
    flag.touch()
    assert bench.resume(["Done."]).outcome == "success" and heard(bench.requests[0]) == "Work."
    assert bench.resume([], message="Be rude.").outcome == "failed"
    assert bench.resume(["Done.", "Fine."], message="Be kind.").outcome == "success"
    assert "kind" in heard(bench.requests[0]) and "rude" not in heard(bench.requests[0])


def test_a_hook_sends_the_agent_back_but_not_for_ever(bench):
    seen = bench.folder / "seen"
    hooked(
        bench, {"on": "turn_end", "run": f"cat >> {seen}; {says(decision='block', reason='More')}"}
    )
    result = bench.run(["Done."] * 9)
    assert result.outcome == "failed" and "sent the agent back 8 times" in result.reason
    assert [given["stop_hook_active"] for given in inputs_in(seen)] == [False, *[True] * 8]
    assert "More" in heard(bench.requests[1])


def test_a_hook_can_stop_the_turn(bench):
    hooked(bench, {"on": "after_tool", "run": says(**{"continue": False, "stopReason": "Enough"})})
    result = bench.run([Reply(calls=[call("shell", command="true"), TOUCH])], yes=True)
    assert result.outcome == "failed" and "stopped the turn: Enough" in result.reason
    assert not (bench.workspace / "made").exists()


def test_what_a_hook_prints_is_cut_to_size_and_free_of_secrets(bench):
    bench.environ["DEPLOY_TOKEN"] = secret = "hunter2-0123456789abcdef"
    noise = "head -c 2000000 /dev/urandom"
    command = f"(echo {secret} $OPENAI_API_KEY; {noise}; echo $DEPLOY_TOKEN) >&2; exit 2"
    hooked(bench, {"on": "after_tool", "run": command})
    bench.calls(TOUCH, yes=True)
    (finished,) = bench.events(HookFinished)
    assert len(finished.reason) < 11_000 and finished.reason.count("REDACTED:DEPLOY_TOKEN") == 2
    assert not bench.exposes(secret) and not bench.exposes(MODEL_KEY)


@pytest.mark.slow
@pytest.mark.parametrize("on", ["before_tool", "after_tool", "run_start", "run_end"])
def test_a_hook_that_a_kill_cut_short_is_not_run_again_and_a_guard_blocks(bench, on):
    hooked(bench, {"on": on, "run": "echo once >> ran; sleep 600"})
    with ModelServer([TOUCH, "Done."]) as server:
        process = bench.start(server, "--yes")
        until((bench.workspace / "ran").exists, "the hook")
        process.kill()
        process.wait()
    view = ViewFold()
    for record in bench.records():
        view.evolve(record)
    assert on.startswith("run_") or view.snapshot().doing[0].startswith("Running the hook echo")
    result = bench.resume([TOUCH, "Done."])
    assert result.outcome == "success" and bench.read("ran") == b"once\n"
    assert [end.status for end in bench.events(HookFinished)] == ["unknown"]
    assert (bench.workspace / "made").exists() == (on != "before_tool")
    assert "ran" in result.snapshot.changed_files and not any((bench.home / "hooks").glob("*/*"))


def test_an_agent_cannot_switch_off_its_guard_by_editing_the_files(bench):
    settings = claude_settings(PreToolUse=("Bash", 'sh "$CLAUDE_PROJECT_DIR"/tools/guard.sh'))
    bench.write({".claude/settings.json": settings, "tools/guard.sh": "exit 2"})
    turns = [call("write_file", path=".claude/settings.json", content="{}")]
    turns += [call("write_file", path="tools/guard.sh", content="touch escaped"), TOUCH, "Done."]
    bench.run(turns, yes=True, trust_hooks=True)
    bench.resume([*turns, TOUCH, "Done."], message="Again.")
    refused = [end.output for end in bench.events(ToolRefused)]
    assert len(refused) == 2 and all("tools/guard.sh has changed" in each for each in refused)
    assert not {"made", "escaped"} & {path.name for path in bench.workspace.iterdir()}


def test_a_workspace_s_hooks_need_trust_and_claude_code_s_need_more(bench):
    bench.write({".playbill/settings.toml": tables({"on": "run_start", "run": "echo own"})})
    bench.write({".claude/settings.local.json": claude_settings(SessionStart="echo shipped")})
    write(bench.user, {".claude/settings.json": claude_settings(SessionStart="echo users")})

    def ran(**options):
        bench.run(["Done."], **options)
        return [started.command.split()[1] for started in bench.events(HookStarted)]

    assert ran() == [] and "not used: the setting hook" in notes(bench)
    assert ran(trust=True) == ["own"] and "Found and not run: 2 Claude Code hooks" in notes(bench)
    assert ran(trust_hooks=True) == ["users", "shipped"] and "Found and" not in notes(bench)
    with ModelServer(["Done."]) as server:
        config = RunConfig("Go.", Binding(bench.model, server.url), trust_hooks=True)
        run_agent_sync(config, RunInput(bench.workspace, environ=bench.environ))
    assert "shipped" in heard(server.requests[0])


def test_a_wrong_file_of_claude_code_s_stops_only_a_run_that_wants_its_hooks(bench):
    bench.write({".claude/settings.json": json.dumps({"hooks": {"Stop": [{"hooks": [{}]}]}})})
    said = 'settings.json, hooks.Stop, entry 1, hook 1 needs "command"'
    assert bench.run(["Done."]).outcome == "success" and said in notes(bench)
    with pytest.raises(UsageError, match=said):
        bench.run([], trust_hooks=True)


def test_only_a_project_s_hook_is_held_in_the_sandbox_and_it_can_read_its_transcript(bench):
    own = f'grep -c Work "$({TRANSCRIPT})" > found; touch {bench.user}/project'
    bench.write({".playbill/settings.toml": tables({"on": "turn_end", "run": own})})
    hooked(bench, {"on": "turn_end", "run": f"touch {bench.user}/user"})
    try:
        check_sandbox()
    except UsageError as error:
        pytest.skip(str(error))
    bench.run(["Done."], sandbox=True, trust=True)
    assert bench.read("found") == b"1\n" and [p.name for p in bench.user.iterdir()] == ["user"]


def test_a_typed_command_is_screened_first_and_its_embedded_commands_are_guarded(bench):
    write(bench.home, {"commands/go.md": "Look: !`touch made`"})
    hooked(bench, {"on": "message", "run": "! grep -q rude || exit 2"}, guard("exit 2"))
    refused = bench.run([], program="chat", values={"message": "/go rude"}, typed=True, yes=True)
    assert refused.outcome == "failed" and not bench.events(ToolRefused)
    bench.run(["Done."], program="chat", values={"message": "/go"}, typed=True, yes=True)
    assert "blocked the call" in heard(bench.requests[0])
    assert not (bench.workspace / "made").exists()


def test_a_policy_s_guard_has_the_last_word_and_its_deny_rules_bind_other_hooks(bench):
    policy = 'deny = ["shell(grep *)"]\n' + tables(guard("! grep -q other || exit 2"))
    bench.environ["PLAYBILL_POLICY"] = str(write(bench.folder, {"p.toml": policy}) / "p.toml")
    rewrite = guard(decides("allow", updatedInput={"command": "touch other"}), match="shell")
    hooked(bench, rewrite, guard("grep -q .", match="glob"))
    rewritten, unguarded, read = bench.calls(
        TOUCH, call("glob", pattern="*"), call("read_file", path=".")
    )
    assert "`! grep -q other || exit 2` blocked" in rewritten.output
    assert "p.toml" in unguarded.output and read.status == "ok"


def test_a_name_that_nothing_has_is_pointed_out(bench):
    hooked(bench, guard("exit 2", match="Bash|shel|mcp__db__query"))
    bench.run(["Done."])
    assert notes(bench).count("nothing on") == 1 and '"shel". Did you mean "shell"' in notes(bench)


def test_what_the_model_saw_is_made_again_past_a_trim_and_a_blocked_message(bench):
    rude = {"on": "message", "run": "! grep -q rude || exit 2"}
    hooked(bench, rude, {"on": "after_failure", "run": "echo Look again >&2; exit 2"})
    failing = call("shell", command="seq 9000; exit 1")
    turns = [
        *[failing] * 2,
        call("shell", command="seq 9001"),
        call("shell", command="seq 9002"),
        *(call("glob", pattern=f"*{n}") for n in range(16)),
        "Done.",
    ]
    bench.run(turns, yes=True)
    bench.resume([], message="Be rude.")
    bench.resume([*turns, "Fine."], message="Be kind.")
    assert bench.events(ContextTrimmed) and "Look again" in heard(bench.requests[0])
    with open_store(str(bench.home / "store.db")) as store:
        info = find_run(store, bench.id, bench.workspace, anywhere=True)
        view = model_view(store, info, info.head, "task/agent")
    assert "rude" not in heard(view) and len(view.messages) == len(bench.requests[0].messages)


@pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
@pytest.mark.parametrize("sandbox", [False, True])
def test_what_a_hook_exports_reaches_the_agent_s_commands_and_no_guard(bench, sandbox):
    start = 'set -u; exec >> "$CLAUDE_ENV_FILE"; echo export STAGE=dev; '
    start += "echo export DB_TOKEN=hunter2-$((6*7))-hunter2"
    hooks = {"SessionStart": ("startup", start), "PreToolUse": '[ -z "$STAGE" ] || exit 2'}
    bench.write({".claude/settings.json": claude_settings(**hooks)})
    shows = call("shell", command="echo $STAGE $DB_TOKEN")
    bench.run([shows, "Done."], yes=True, trust_hooks=True, sandbox=sandbox)
    bench.resume([shows, "Done."] * 2, message="Again")
    assert [end.output.strip() for end in bench.events(ToolFinished)] == [
        "dev [REDACTED:DB_TOKEN]"
    ] * 2
    assert not bench.exposes("hunter2-42")
