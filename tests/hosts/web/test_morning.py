"""The morning review in real Chromium, and the requests of runs that are on workers."""

import re
from contextlib import closing

from tests.support.cli import tool, until
from tests.support.fleet import Fleet
from tests.support.folders import git, repository
from tests.support.hooks import tables
from tests.support.model_server import ModelServer, Reply, call
from tests.support.notices import phone  # noqa: F401
from tests.support.ports import Served, model_options
from tests.support.postgres import server as postgres

BACKLOG = """\
# Tonight
- [ ] Write prices
- [x] Already done
- [ ] Write taxes
- [ ] Write clash
- [ ] Write junk
- [ ] Ask first
"""
COLOUR = {"id": "colour", "prompt": "Which colour?", "kind": "single", "options": ["red", "blue"]}


def worker_model(request):
    """Each task writes the file that it names, but `clash` writes that of `prices`."""
    word = re.search(r"(?:Write|Ask) (prices|taxes|clash|junk|first)", str(request.body))[1]
    path = "prices.py" if word == "clash" else f"{word}.py"
    if "review comments" in request.last:
        return call("write_file", path=path, content="RATE = 20\n")
    if word == "clash" and request.replies == 2:
        return call("read_file", path=path)
    if word == "clash" and request.replies == 3:
        return call("write_file", path=path, content="WORD = 'both'\n")
    if request.replies:
        return Reply("Done.")
    if word == "first":
        return call("ask", questions=[COLOUR])
    return call("write_file", path=path, content=f"WORD = '{word}'\n")


def test_a_backlog_is_submitted_reviewed_and_landed_from_a_phone(cli, tab, phone):  # noqa: F811
    repository(cli.workspace, {"README.md": "A shop.\n"})
    for key, value in {"user.name": "Ann", "user.email": "ann@example.com"}.items():
        git(cli.workspace, "config", key, value)
    tab.set_viewport_size({"width": 360, "height": 740})

    def verdicts():
        return tab.locator(".tasks .verdict").all_inner_texts()

    def next_is(title):
        tab.get_by_role("link", name="Next run that needs you").click()
        tab.has("h1", title)

    with ModelServer(worker_model) as server:
        served = Served(cli, *model_options(cli, server), "--notify", phone.url)
        tab.goto(served.url)
        tab.get_by_role("link", name="Submit tasks").click()
        tab.get_by_label("Tasks").fill("# Nothing")
        tab.press("Submit")
        tab.has(".problem", "The list has no task to do.")
        tab.get_by_label("Tasks").fill(BACKLOG)
        tab.get_by_label("Check").fill("test -f README.md")
        tab.get_by_label("Batch name").fill("night")
        tab.has("summary", "5 tasks")
        tab.audit("submit")
        tab.press("Submit")
        until(lambda: verdicts() == [*["ready"] * 4, "waiting"])
        assert re.search(
            r"checks passed\s+1 file \+1 −0", tab.locator(".tasks li").first.inner_text()
        )
        tab.audit("batch")

        tab.goto(phone.rings()[-1])
        tab.has(".request:focus", "Which colour?")
        tab.get_by_label("blue").check()
        tab.press("Answer")
        tab.has(".standing", "unchanged")

        next_is("Write prices")
        tab.has(".line.added", "WORD = 'prices'")
        tab.button("Land").wait_for()
        tab.audit("landing")
        tab.press("Land")
        tab.sees("Landed on main as", within=".review-bar")

        next_is("Write taxes")
        tab.get_by_label("Comment on line 1").click()
        tab.keyboard.type("Call it RATE.")
        before = {"night-2": len(cli.events("night-2"))}
        tab.press("Send as one follow-up")
        tab.has(".line.added", "RATE = 20")
        tab.has(".standing", "ready")
        late = served.http("POST", "/page/land", json={"seen": before}).json()["results"]
        assert "since you looked" in late[0]["message"]
        (cli.home / "worktrees/night-2/extra.txt").write_text("by hand\n")
        tab.press("Land")
        tab.sees("are not shown here: extra.txt")
        assert not (cli.workspace / "taxes.py").exists()
        tab.press("Land with those")
        tab.has(".standing", "landed")

        next_is("Write clash")
        tab.get_by_role("link", name="night", exact=True).filter(visible=True).click()
        tab.get_by_role("link", name="Write junk").click()
        tab.press("Discard")
        tab.has(".standing", "discarded")
        tab.open("batches/night")
        tab.press("Land 1 ready task")
        tab.sees("1 run: 1 refused.")
        tab.get_by_role("link", name="Review", exact=True).click()
        tab.sees("It conflicts with main in prices.py.", within=".review-bar")
        tab.audit("conflict")
        tab.press("Fix and land")
        tab.has(".standing", "landed")

    tab.open("batches/night")
    until(lambda: verdicts() == [*["landed"] * 3, "discarded", "unchanged"])
    tab.open("")
    tab.get_by_label("Batch").select_option("night")
    tab.get_by_role("link", name="Review this batch").wait_for()
    assert tab.locator(".row").count() == 5
    files = {path.name: path.read_text() for path in cli.workspace.glob("*.py")}
    assert files == {"prices.py": "WORD = 'both'\n", "taxes.py": "RATE = 20\n"}


def test_what_a_postgresql_fleet_asks_is_answered_and_goes_on_at_a_worker(cli, tab):
    paid = {"usage": {"input_tokens": 1, "output_tokens": 1, "cost": 1.0}}
    limited = {"errors": [{"kind": "rate-limit", "retry_after": 3000}]}
    look = tool("glob", pattern="*") | paid
    turns = [tool("ask", questions=[COLOUR]) | paid, look, look, {"text": "Painted."} | limited]
    with closing(Fleet(cli, postgres().new_database())) as fleet:
        limits = ("--max-calls", 2, "--batch", "b", "--batch-cost", 3)
        fleet.submit("-m", "Paint 100% of it", "--model", cli.script(turns), *limits)
        worker = fleet.worker()
        tab.goto(Served(cli).url)
        tab.get_by_label("Search runs").fill("100% paint")
        tab.get_by_label("Status").select_option("needs")
        tab.locator(".row", has_text="Which colour?").click()
        tab.get_by_label("red").check()
        tab.press("Answer")
        for unit, offered in {"model calls": "4", "dollars for the batch": "6"}.items():
            assert tab.get_by_label(f"New limit, in {unit}").input_value() == offered
            tab.press("Raise and go on")
        tab.has("[role=timer]", "Trying again in")
        tab.audit("wait")
        tab.press("Try now")
        tab.sees("Painted.")
        fleet.reaches("b-1", "success")
        assert worker.said().count("b-1: started") == len(cli.events("b-1", "run.resumed")) >= 4


def test_a_fleet_s_run_meets_hooks_and_a_policy_and_goes_on_when_its_ceiling_is_raised(cli, tab):
    guard = {"on": "before_tool", "run": "! grep -q curl || { echo No network >&2; exit 2; }"}
    rules = f'deny = ["shell(git push *)", "read_file(secrets)"]\n{tables(guard)}'
    (policy := cli.root / "policy.toml").write_text(f"max_calls = 2\n{rules}")
    cli.env["PLAYBILL_POLICY"] = str(policy)
    cli.write("secrets/key", "hush")
    model = cli.script([*(tool("shell", command=c) for c in ("curl -V", "git push")), "Gave up."])
    with closing(Fleet(cli, postgres().new_database())) as fleet:
        [run] = fleet.submit("-m", "Publish", "--yes", "--model", model)
        fleet.worker()
        tab.goto(Served(cli, "--model", model).url)
        tab.open(f"runs/{run}")
        for by, why in {"hook": "No network", "policy": "the deny rule shell(git push *)"}.items():
            tab.get_by_text(f"by {by}").click()
            tab.sees(why)
        tab.button("Try again").wait_for()
        tab.audit("ceiling")
        policy.write_text(f"max_calls = 9\n{rules}")
        tab.press("Try again")
        tab.sees("Gave up.")
        fleet.reaches(run, "success")
        tab.open("new")
        tab.get_by_label("Message").fill("Read @secrets/key")
        tab.press("Start")
        tab.sees("secrets/key cannot be attached")
