import json

import pytest

from playbill import UsageError
from tests.support.cli import PATIENCE
from tests.support.folders import repository
from tests.support.programs import data_of

SECRET = 'it\'s $(a) "secret" value'
SHIP = """
    inputs.target = "staging"
    step = [
      { id = "edit", run = "echo changed > file" },
      { id = "ship", gate = "Ship to {{ inputs.target }}?", required = true },
      { id = "push", run = "touch ../pushed" },
    ]
"""
ASK = """
    outputs.answers = "{{ steps.q.answers }}"
    [[step]]
    id = "q"
    ask = [
      { id = "name", prompt = "Name?", default = "anon" },
      { id = "size", prompt = "Size?", options = ["s", "l"], default = "s" },
      { id = "extras", prompt = "Extras?", kind = "multi", options = ["a", "b"] %s },
    ]
"""


def test_with_nobody_there_questions_take_their_defaults(bench):
    take = bench.play(ASK % ", default = []")
    assert take.outputs["answers"] == {"name": "anon", "size": "s", "extras": []}


def test_a_question_with_no_default_parks_the_run_until_it_is_answered(bench):
    take = bench.play(ASK % "")
    assert (take.outcome, take.steps["q"]) == ("waiting", "waiting")
    take = bench.resume(answers={"extras": ["b"], "size": "l"})
    assert take.outputs["answers"] == {"name": "anon", "size": "l", "extras": ["b"]}


def test_yes_does_not_pass_a_required_gate_and_the_gate_shows_the_changes(bench):
    take = bench.play(SHIP, yes=True)
    [gate] = take.result.snapshot.pending
    assert (take.outcome, gate.kind, gate.step) == ("waiting", "gate", "ship")
    assert "+changed" in gate.detail


def test_a_declined_gate_aborts_the_run_and_a_resume_asks_again(bench):
    take = bench.play(SHIP, answers={"ship": False})
    assert (take.outcome, take.steps["push"]) == ("aborted", "pending")
    assert bench.resume().outcome == "waiting"
    assert bench.resume(answers={"ship": True}).steps["push"] == "success"


def test_a_declined_gate_that_a_later_step_tests_lets_the_run_go_on(bench):
    text = SHIP.replace('id = "push",', 'id = "push", when = "steps.ship.approved",')
    take = bench.play(text, answers={"ship": False})
    assert (take.outcome, take.steps["push"]) == ("success", "skipped")


def test_a_gate_that_is_not_required_is_skipped_and_is_no_approval(bench):
    take = bench.play("""
        step = [{ id = "g", gate = "Go?" }, { id = "a", when = "steps.g.approved", run = "true" }]
    """)
    assert (take.outcome, take.steps) == ("success", {"g": "skipped", "a": "skipped"})


@pytest.mark.parametrize("change", ["nothing", "a file", "an input"])
def test_an_approval_holds_only_for_the_files_and_inputs_that_it_was_given_for(cli, change):
    program = cli.root / "ship.toml"
    program.write_text(SHIP)
    cli("run", program, code=3)
    cli("answer", "last", "ship=true", "--by", "release team")
    if change == "a file":
        cli.write("file", "something else")
    options = ["--set", "target=production"] if change == "an input" else []
    cli("resume", "last", *options, code=0 if change == "nothing" else 3)
    assert (cli.root / "pushed").exists() == (change == "nothing")
    assert len(cli.events(type="request.opened")) == 1 + (change != "nothing")


@pytest.mark.parametrize("changed", [False, True])
def test_an_approval_does_not_cover_files_changed_before_the_next_step_is_retried(bench, changed):
    text = SHIP.replace("touch ../pushed", "[ -e ../online ]")
    assert bench.play(text, answers={"ship": True}).failure.step == "push"
    bench.write({"../online": ""} | ({"file": "unapproved"} if changed else {}))
    assert bench.resume().outcome == ("waiting" if changed else "success")
    assert bench.resume(answers={"ship": True}).steps["push"] == "success"


def test_an_open_gate_is_replaced_when_the_files_change_under_it(bench):
    [first] = bench.play(SHIP).result.snapshot.pending
    assert bench.resume().result.snapshot.pending == (first,)
    bench.write({"file": "other"})
    [second] = bench.resume().result.snapshot.pending
    assert second.id != first.id


def test_a_gate_shows_every_edit_by_hand_and_one_made_while_it_is_open_reopens_it(cli):
    repository(cli.workspace, {"before": "a\n", "parked": "a\n", "open": "a\n", "same": "a\n"})
    (program := cli.root / "ship.toml").write_text(SHIP)

    def card(number):
        return cli.wait_for("request.opened", count=number)["data"]["detail"]

    cli.write("before", "edited before\n")
    cli.write(".env", "API_TOKEN=a-secret-of-ours\n")
    cli("run", program, code=3)
    assert "+changed" in card(1) and "+edited before" in card(1) and "same" not in card(1)
    assert "Not changed by the run alone: .env, before." in card(1)
    assert "Skipped .env: it holds a secret" in card(1)

    cli.write("parked", "edited while parked\n")
    live = cli.start("stdio", "--resume", "last")
    assert "+edited while parked" in card(2)

    cli.write("open", "edited while open\n")
    cli("answer", "last", "req-2=true")
    assert all(f"+edited {when}" in card(3) for when in ("before", "while parked", "while open"))
    assert not (cli.root / "pushed").exists()
    cli("answer", "last", "req-3=true")
    live.communicate(timeout=PATIENCE)
    assert (cli.root / "pushed").exists()
    assert "a-secret-of-ours" not in json.dumps(cli.events())


def test_outside_git_a_gate_shows_what_differs_from_the_files_that_the_run_found(bench):
    bench.write({"found": "as it was\n", "left": "alone\n"})
    [first] = bench.play('step = [{ gate = "Go?", required = true }]').result.snapshot.pending
    bench.write({"found": "by hand\n"})
    [second] = bench.resume().result.snapshot.pending
    assert first.detail == ""
    assert "-as it was\n+by hand" in second.detail and "alone\n" not in second.detail


def test_the_gate_of_an_isolated_item_shows_its_own_copy(bench):
    take = bench.play("""
        [[step]]
        for_each = ["one", "two"]
        parallel = 2
        worktree = true
        steps = [{ run = "echo {{ item }} > {{ item }}" }, { gate = "Keep?", required = true }]
    """)
    cards = [request.detail for request in take.result.snapshot.pending]
    assert sorted(("+one" in card, "+two" in card) for card in cards) == [(0, 1), (1, 0)]


def test_a_gate_shows_a_large_file_whole_and_names_one_that_does_not_fit(bench):
    text = SHIP.replace("echo changed > file", "seq 60000 > large; seq 400000 > huge")
    [gate] = bench.play(text).result.snapshot.pending
    assert "\n+30000\n" in gate.detail and "\n+60001\n" not in gate.detail
    assert gate.detail.endswith("The change to huge is too large to show here.")


def test_a_request_of_a_step_that_the_edited_program_lacks_is_withdrawn(bench):
    bench.play(SHIP)
    take = bench.resume(bench.put('step = [{ id = "edit", run = "false" }]'))
    assert (take.outcome, take.result.snapshot.pending) == ("success", ())


def test_a_sensitive_answer_reaches_a_command_as_one_word_and_never_the_log(bench):
    take = bench.play(
        """
        [[step]]
        id = "q"
        ask = [{ id = "token", prompt = "Token?", sensitive = true }]
        [[step]]
        run = '''printf '%s\\n' {{ steps.q.answers.token }} \\
          "{{ steps.q.answers.token }}" "$T" > ../got'''
        env.T = "{{ steps.q.answers.token }}"
        """,
        answers={"token": SECRET},
    )
    assert bench.read("../got").splitlines() == [SECRET] * 3
    assert "secret" not in json.dumps([event.data for event in take.events])


def test_a_sensitive_answer_is_asked_again_after_a_resume_only_if_it_is_still_needed(bench):
    text = """
        step = [
          { id = "q", ask = [{ id = "token", prompt = "Token?", sensitive = true }] },
          { id = "g", gate = "Go?", required = true },
          { id = "use", run = "printf %s WORD > ../got" },
        ]
    """
    bench.play(text, answers={"token": SECRET})
    assert bench.resume(answers={"g": True}).outcome == "success"
    bench.play(text.replace("WORD", "{{ steps.q.answers.token }}"), answers={"token": SECRET})
    [again] = bench.resume(answers={"g": True}).result.snapshot.pending
    assert (again.questions[0].id, again.questions[0].sensitive) == ("token", True)
    assert bench.resume(answers={"token": "another value"}).outcome == "success"
    assert bench.read("../got") == "another value"


def test_a_word_of_the_program_that_becomes_a_secret_still_runs_and_replays(bench):
    text = """
        step = [
          { ask = [{ id = "password", prompt = "Password?", sensitive = true }] },
          { run = "echo [a] postgres > ../got" },
        ]
    """
    bench.play(text, answers={"password": "postgres"})
    assert bench.read("../got") == "[a] postgres\n"


def test_a_step_id_that_is_also_a_secret_is_refused_with_the_reason(bench):
    bench.write({".env": "# secret\nDB_PASSWORD=warehouse"})
    with pytest.raises(UsageError, match="the secret DB_PASSWORD is a word in the file"):
        bench.play('step = [{ id = "warehouse", run = "true" }]')


def test_a_secret_given_as_an_input_reaches_its_command(bench, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "tok en-123456")
    text = 'inputs.t.type = "string"\nstep = [{ run = "printf %s {{ inputs.t }} > ../got" }]'
    take = bench.play(text, values={"t": "tok en-123456"})
    assert bench.read("../got") == "tok en-123456"
    assert "[REDACTED:DEPLOY_TOKEN]" in data_of(take, "command.started")[0]["command"]


@pytest.mark.parametrize(
    "use",
    [
        'run = "echo {{ steps.a.text }} > ../got"',
        'run = "echo {{ steps.a.text | upper }} > ../got"',
        'run = "echo $E > ../got", env.E = "{{ steps.a.text }}"',
        'run = "echo {{ item }} > ../got", for_each = "[steps.a.text]"',
    ],
)
def test_a_placeholder_in_a_reply_is_neither_revealed_nor_used(bench, monkeypatch, use):
    monkeypatch.setenv("DEPLOY_TOKEN", "token-123456")
    take = bench.play(
        f'inputs.t = ""\nstep = [{{ id = "a", agent = "Say." }}, {{ {use} }}]',
        ["[REDACTED:DEPLOY_TOKEN]"],
        values={"t": "token-123456"},
    )
    assert not (bench.workspace / "../got").exists()
    assert "the secret DEPLOY_TOKEN" in take.failure.message
