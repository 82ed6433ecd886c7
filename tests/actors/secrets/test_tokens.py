import json
import random
import re
from base64 import b64encode, urlsafe_b64encode

import pytest

from playbill_actors.secrets import tokens
from playbill_actors.secrets.known import PLACEHOLDER, Secrets
from playbill_events.tools import ToolFinished
from tests.support.cli import tool
from tests.support.folders import repository
from tests.support.model_server import call

# Made up, and joined here so that no scanner takes this file for a leak.
BODY = "q7Zk2LmP9xWv4RtY8uBn3HcJ6dFs1GaE5oKi"
GITHUB = "ghp_" + BODY
KEY_LINES = [b64encode(random.Random(n).randbytes(48)).decode() for n in range(3)]
KEY = "\n".join(["-----BEGIN RSA PRIVATE KEY-----", *KEY_LINES, "-----END RSA PRIVATE KEY-----"])
TOKENS = [
    *(start + BODY for start in ("ghp_", "github_pat_", "glpat-", "sk-", "sk-ant-api03-", "npm_")),
    *(start + BODY for start in ("sk_live_", "xoxb-12-", "AIza", "hf_", "pypi-AgE", "hvs.")),
    "AKIA" + BODY[:16].upper(),
    f"eyJ{BODY}.eyJ{BODY}.{BODY}",
    f"SG.{BODY[:22]}.{BODY}",
    f"hooks.slack.com/services/T01/B02/{BODY}",
]
PLACES = [
    "{}",
    "a: '{}'",
    "-{}\n",
    "${{T:-{}}}",
    "\x1b[1;31m{}\x1b[0m",
    "a\\n{}",
    "t%3D{}",
    "é{} é",
    "A_ 0123456789abcdef0123 {} 0123456789abcdef0123",
]


@pytest.mark.parametrize("token", TOKENS)
def test_a_token_is_redacted_wherever_it_stands(token):
    for place in PLACES:
        secrets, text = Secrets(), place.format(token)
        clean = secrets.redact(text)
        assert PLACEHOLDER.sub("X", clean) == place.format("X") and secrets.reveal(clean) == text
        assert secrets.redact(clean) == clean == Secrets().redact(text)
        assert secrets.taints_json(json.dumps(text, ensure_ascii=False))
        assert all(map(secrets.found_in, (text, text.encode(), text.encode("utf-16"))))


def test_the_search_skips_words_of_small_letters_and_digits_since_no_token_starts_so():
    assert not [start for start in tokens._ROWS if not re.search("[A-Z_.-]", start)]
    assert Secrets().found_in(f"{'0f' * 20} Bearer {BODY.lower()}")


@pytest.mark.parametrize(
    "text",
    [
        'class="sk-fading-circle-container"',
        "task-0123456789abcdefghijklmn",
        "AKIAIOSFODNN7EXAMPLE",
        "ghp_" + "x" * 36,
        "Bearer authentication-scheme",
        'pem.startswith("-----BEGIN PRIVATE KEY-----")',
        "npm_config_cache_directory_of_this_very_long_name",
        pytest.param(urlsafe_b64encode(random.Random(0).randbytes(500_000)).decode(), id="base64"),
    ],
)
def test_what_only_resembles_a_token_stays(text):
    assert Secrets().redact(text) == text and not Secrets().found_in(text.encode())


@pytest.mark.parametrize("text", [KEY, json.dumps(KEY), KEY.replace("\n", "\r\n  ")])
def test_a_private_key_loses_its_lines_and_keeps_their_number(text):
    clean = Secrets().redact(text)
    assert len(PLACEHOLDER.findall(clean)) == 3 and clean.count("\n") == text.count("\n")


def test_a_stream_loses_its_tokens_wherever_it_is_cut():
    chance = random.Random(1)
    parts = [*TOKENS, KEY, f"Bearer {BODY}", f"Bearer {GITHUB}", "known-Zq81-value", "ok", "s"]
    for _ in range(400):
        text = " ".join(chance.choice(PLACES).format(p) for p in chance.sample(parts, 3))
        secrets, size = Secrets(), chance.choice([1, 2, 3, 7, 20, 61])
        secrets.add("KNOWN", "known-Zq81-value")
        shown = held = ""
        for start in range(0, len(text), size):
            safe, held = secrets.split_stream(held + text[start : start + size])
            shown += safe
        assert shown + secrets.redact(held) == secrets.redact(text)


def test_ordinary_output_is_not_held_back():
    assert Secrets().split_stream("tests/test_a.py ....") == ("tests/test_a.py ....", "")


def test_a_token_is_in_no_log_request_or_export(cli):
    repository(cli.workspace, {"ci.yml": f"token: {GITHUB}\n", "deploy": KEY})
    slowly = "head -c 15 ci.yml; sleep .3; tail -c +16 ci.yml; cat deploy; echo more >> ci.yml"
    turns = [tool("read_file", path="ci.yml"), tool("shell", command=slowly), f"It is {GITHUB}."]
    done = cli("run", "-m", f"Is it {GITHUB}?", "--model", cli.script(turns), "--yes")
    cli("export", "last", "-o", cli.root / "run.html")
    stored = b"".join(path.read_bytes() for path in cli.home.glob("store.db*"))
    everything = done.stdout + (cli.root / "run.html").read_text() + stored.decode("latin-1")
    everything += str(cli.events())
    assert "token: [REDACTED:github_token." in everything
    assert not any(part in everything for part in (GITHUB[:8], BODY[-12:], *KEY_LINES))


def test_a_file_with_a_token_is_edited_around_it_even_after_a_resume(bench):
    bench.write({"ci.yml": f"token: {GITHUB}\nkey: |\n{KEY}\nport: 1\n"})
    before = bench.read("ci.yml").decode()
    seen, mark = Secrets().redact(before), Secrets().redact(GITHUB)
    turns = [
        call("read_file", path="ci.yml"),
        call("write_file", path="copy.yml", content=mark),
        call("shell", command=f"echo '{mark}' > ci.yml"),
        call("edit_file", path="ci.yml", old=f"token: {mark}", new=f"auth: {mark}"),
        call("write_file", path="ci.yml", content=seen.replace("port: 1", "port: 2")),
        "Done.",
    ]
    assert bench.run(turns, yes=True, max_calls=1).outcome == "waiting"
    assert bench.resume(turns, max_calls=9).outcome == "success"
    assert [e.name for e in bench.events(ToolFinished)] == ["read_file", "edit_file", "write_file"]
    assert bench.read("ci.yml").decode() == before.replace("port: 1", "port: 2")
    assert not (bench.workspace / "copy.yml").exists() and not bench.exposes(BODY)


def test_a_token_that_the_model_makes_up_reaches_the_file_and_not_the_log(bench):
    bench.calls(
        call("write_file", path="test_a.py", content=f'KEY = "{GITHUB}"'),
        call("shell", command=f"echo npm_{BODY} > b"),
        yes=True,
    )
    assert bench.read("test_a.py").decode() == f'KEY = "{GITHUB}"'
    assert bench.read("b").decode() == f"npm_{BODY}\n" and not bench.exposes(BODY)


def test_part_of_a_key_file_is_redacted_without_its_first_line(bench):
    bench.write({"tls/server.pem": KEY})
    for made in (
        call("read_file", path="tls/server.pem", offset=3),
        call("grep", pattern="^[^-]"),
        call("shell", command="tail -n 3 tls/server.pem"),
    ):
        assert "[REDACTED:private_key_token." in bench.one(made, yes=True).output
        assert not any(map(bench.exposes, KEY_LINES))


def test_a_token_that_one_step_prints_reaches_the_next_command(bench):
    steps = '[[step]]\nid = "login"\nrun = "cat token"\n'
    steps += '[[step]]\nid = "use"\nrun = "printf %s {{ steps.login.stdout }} > used"\n'
    bench.write({"token": GITHUB, "p.toml": steps})
    assert bench.run([], program=str(bench.workspace / "p.toml")).outcome == "success"
    assert bench.read("used").decode() == GITHUB and not bench.exposes(BODY)


def test_a_program_that_holds_a_token_runs_and_replays_until_the_token_changes(cli):
    text = f'[inputs.t]\ndefault = "{GITHUB}"\n[[step]]\nid = "a"\n'
    text += f'run = "echo {{{{ inputs.t }}}} npm_{BODY} > out"\n'
    cli("run", cli.write("p.toml", text))
    assert (cli.workspace / "out").read_text() == f"{GITHUB} npm_{BODY}\n"
    cli("replay", "last", "--program", "p.toml")
    cli("replay", "last", "--program", cli.write("p.toml", text.replace("npm_q", "npm_r")), code=1)
