"""Has an older Playbill write the log for each change of behaviour that has none yet.

Add a scene below that makes a run named `old` meet the old rule. Then name the last release:

    python -m tests.durability.make_behaviour_logs COMMIT

The log is kept as the bundle that the older code exports, and is never made again. The last commit
of behaviour 1 is c651f86, and that of behaviour 2 is 1b2c1e6.
"""

import sys
from pathlib import Path

from playbill_events.behaviour import Change
from tests.durability.make_samples import long_reads
from tests.durability.recording import ROOT, check_out, make_cli, neutral_root
from tests.support.cli import tool
from tests.support.folders import write

SCENES = {}


def log_of(change):
    return Path(__file__).with_name("behaviour") / f"{change.name.lower()}.zip"


def scene(change):
    return lambda play: SCENES.setdefault(change, play)


def run(cli, turns, *options, program='step = [{ agent = "Work." }]', code=0):
    path = write(cli.root, {"program.toml": program}) / "program.toml"
    cli("run", path, "--run-id", "old", "--model", cli.script(turns), *options, code=code)


def shell(command):
    return [tool("shell", command=command), "Done."]


@scene(Change.COMPOUND_RULE_GRANTS_TOGETHER)
def half_of_a_compound_rule(cli):
    run(cli, shell("echo alone"), "--allow", "shell(true && echo *)")


@scene(Change.AGENT_KNOWS_ITS_CHECK)
def a_step_with_a_check(cli):
    run(cli, ["Done."], program='step = [{ agent = "Work.", until = "test -d ." }]')


@scene(Change.APPROVAL_IS_CHECKED)
def a_gate_that_is_approved_in_the_terminal(cli):
    path = write(cli.root, {"program.toml": 'step = [{ gate = "Ship?" }]'}) / "program.toml"
    cli("run", path, "--run-id", "old", "--no-tui", input="yes\n")


@scene(Change.READ_ONLY_DENIAL_OF_COMMANDS)
def a_command_in_read_only_mode(cli):
    run(cli, shell("ls"), "--plan")


@scene(Change.TRIMMING_NEEDS_NO_RULE)
def an_allowed_command_through_head(cli):
    run(cli, shell("echo a | head -1"), "--allow", "shell(echo *)")


@scene(Change.ALWAYS_COVERS_FOLDER)
def a_request_to_write_in_a_folder(cli):
    run(cli, [tool("write_file", path="src/a.txt", content="a"), "Done."])


@scene(Change.ALWAYS_COVERS_TEST_RUNNER)
def a_request_to_run_tests(cli):
    run(cli, shell("python -m pytest tests"))


@scene(Change.REQUEST_QUOTES_COMMAND)
def a_request_for_two_commands(cli):
    run(cli, shell("echo a && echo b"))


@scene(Change.DENIAL_NAMES_ALLOWED_COMMANDS)
def a_command_other_than_the_allowed_one(cli):
    run(cli, shell("ls"), "--allow", "shell(echo *)")


@scene(Change.OUTAGES_ARE_OUTLASTED)
def six_failures_in_a_row(cli):
    run(cli, [{"text": "Done.", "errors": [{"kind": "transient", "retry_after": 0}] * 6}], code=1)


@scene(Change.NOTES_BEFORE_INPUT)
def a_message_after_an_edit_by_hand(cli):
    run(cli, [tool("write_file", path="notes", content="a"), "Done.", "Seen."], "--yes")
    cli.write("notes", "Edited by hand.")
    cli("resume", "old", "-m", "Look.")


@scene(Change.CHECK_AGAIN_AFTER_GIVING_UP)
def a_resume_after_giving_up(cli):
    run(cli, ["[ABORT] The server is down.", "Done."], code=None)
    cli("resume", "old")


@scene(Change.FOLLOW_UP_HELD_TO_STEP)
def a_follow_up_to_a_step_with_a_check(cli):
    run(cli, ["Done.", "More done."], program='step = [{ agent = "Work.", until = "true" }]')
    cli("resume", "old", "-m", "More.")


@scene(Change.EMPTY_ALLOW_GRANTS_NOTHING)
def a_rule_with_an_empty_value(cli):
    program = 'step = [{ agent = "Work.", allow = ["shell({{ inputs.message }}*)"] }]'
    run(cli, shell("echo anything"), program=program)


@scene(Change.FRESH_COPY_IS_TOLD)
def a_failed_item_in_a_copy_is_resumed(cli):
    program = """
        [[step]]
        for_each = ["a"]
        worktree = true
        agent = "Write b."
        until = "test -f b"
        attempts = 1
    """
    run(cli, [*shell("touch a"), *shell("touch b")], "--yes", program=program, code=1)
    cli("resume", "old")


@scene(Change.MARKDOWN_ESCAPES_BACKTICKS)
def a_code_span_with_a_tag(cli):
    run(cli, ["Done."], program="""step = [{ agent = "{{ '`<b>`' | markdown }}" }]""")


@scene(Change.FORK_ASKS_FOR_PARENT_FOLDER)
def a_fork_at_a_command_in_the_parent_s_folder(cli):
    command = f"cd {cli.workspace} && echo x > a"
    model = cli.script(shell(command))
    cli("run", "-m", "Work.", "--run-id", "parent", "--model", model, "--yes")
    at = cli.events("parent", "tool.inspected")[0]["seq"]
    cli("fork", "parent", "--at", at, "--run-id", "old")


@scene(Change.BRIEF_AGAIN_BEFORE_INPUT)
def a_message_to_a_run_that_has_ended(cli):
    """Recorded with 5d84ed0's parent. Later code of behaviour 2 briefs again, outside `decide`."""
    run(cli, ["Done.", "More done."])
    cli("resume", "old", "-m", "More.")


@scene(Change.LOOPS_ARE_NOTICED)
def a_call_that_fails_again_and_again(cli):
    run(cli, [*[tool("read_file", path="missing")] * 21, "Done."])


@scene(Change.LAST_FAILED_CHECK_IS_SHOWN)
def a_resume_after_the_last_attempt(cli):
    program = 'step = [{ agent = "Work.", until = "cat wanted", attempts = 1 }]'
    run(cli, ["Done.", *shell("touch wanted")], "--yes", program=program, code=1)
    cli("resume", "old")


@scene(Change.READ_ONLY_DENIAL_SPARES_GIT)
def git_and_a_here_document_in_read_only_mode(cli):
    commands = ("git status", "cat <<'END' 2>&1 | tail -1\ntext\nEND", '"$PWD/run.sh"')
    run(cli, [*(tool("shell", command=each) for each in commands), "Done."], "--plan")


def compact_once(cli, summary):
    overflows = {"text": "Done.", "errors": [{"kind": "overflow"}]}
    run(cli, {"compact": summary, "turns": [tool("glob", pattern="*"), overflows]})


@scene(Change.COMPACTION_KEEPS_WHAT_IS_KNOWN)
def a_compaction(cli):
    compact_once(cli, "So far, a search.")


@scene(Change.BAD_SUMMARY_IS_ASKED_AGAIN)
def an_empty_summary(cli):
    compact_once(cli, "")


@scene(Change.OLD_OUTPUT_IS_TRIMMED)
def many_long_reads(cli):
    run(cli, long_reads(cli))


def record(commit):
    with neutral_root():
        old_code = check_out(commit)
        for change, play in SCENES.items():
            if not log_of(change).exists():
                cli = make_cli(ROOT / log_of(change).stem)
                cli.env |= old_code
                play(cli)
                cli("export", "old", "--format", "bundle", "-o", log_of(change))
                print(f"Wrote {log_of(change)}")


if __name__ == "__main__":
    record(sys.argv[1])
