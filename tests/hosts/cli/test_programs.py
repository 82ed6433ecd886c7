import json
from pathlib import Path

from tests.support.folders import write

MARK = 'description = "{0}"\nstep = [{{ run = "touch {0}" }}]'


def test_programs_come_from_the_project_the_user_packages_and_playbill(cli):
    site = write(
        cli.root / "site",
        {
            "acme.py": f"PATH = {str(cli.root / 'site' / 'x.toml')!r}",
            "x.toml": MARK.format("packaged"),
            "acme-1.dist-info/METADATA": "Name: acme\nVersion: 1\n",
            "acme-1.dist-info/entry_points.txt": (
                "[playbill.programs]\nacme = acme:PATH\ngone = missing:PATH\nissue = acme:PATH\n"
            ),
        },
    )
    cli.env["PYTHONPATH"] = str(site)
    write(cli.home / "programs", {"review.toml": MARK.format("mine"), "broken.toml": "step = ["})
    cli.write(".playbill/programs/local.toml", MARK.format("local"))
    rows = json.loads(cli("programs", "--json").stdout)
    assert {(row["name"], row["origin"], row["status"]) for row in rows} >= {
        ("local", "project", "untrusted"),
        ("review", "user", "ready"),
        ("review", "built-in", "hidden"),
        ("broken", "user", "invalid"),
        ("task", "built-in", "ready"),
        ("acme", "package", "ready"),
        ("gone", "package", "invalid"),
        ("issue", "package", "ready"),
        ("issue", "built-in", "hidden"),
    }
    cli("run", "acme")
    cli("run", "issue")
    cli("run", "review")
    assert (cli.workspace / "packaged").exists() and (cli.workspace / "mine").exists()


def test_a_program_of_the_workspace_starts_nothing_until_it_is_trusted(cli):
    cli.write(".playbill/programs/local.toml", MARK.format("local"))
    cli.write(".playbill/programs/task.toml", MARK.format("shadow"))
    assert "--trust" in cli("run", "local", code=2).stderr
    cli("run", "-m", "Hello.", "--model", cli.script(["Hello."]))
    assert [path.name for path in cli.workspace.iterdir()] == [".playbill"]
    cli("run", "local", "--trust")
    assert (cli.workspace / "local").exists()


def test_check_validates_without_running(cli):
    cli.write("good.toml", MARK.format("ran"))
    cli.write("bad.toml", '[[step]]\nid = "push"\nrun = "true"\nwhn = "x"')
    done = cli("check", "good.toml", "bad.toml", code=2)
    assert done.stdout == "good.toml: ok (1 step)\n"
    assert done.stderr.endswith('bad.toml, step "push": unknown key "whn". Did you mean "when"?\n')
    assert not (cli.workspace / "ran").exists()


def test_the_published_schema_is_the_one_that_check_prints(cli):
    published = Path(__file__).parents[3] / "docs" / "program.schema.json"
    assert cli("check", "--schema").stdout == published.read_text()


def test_a_program_that_reads_no_message_does_not_offer_one(cli):
    cli.write("deaf.toml", 'step = [{ run = "true" }]')
    cli.write("hears.toml", 'step = [{ run = "echo {{ inputs.message }}" }]')
    assert "-m TEXT" not in cli("programs", "deaf.toml").stdout
    assert "-m TEXT" in cli("programs", "hears.toml").stdout
