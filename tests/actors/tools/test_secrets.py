import stat
import subprocess
from io import StringIO
from types import SimpleNamespace

import pytest
from dotenv import dotenv_values

from playbill_events.requests import RequestOpened
from playbill_events.tools import ToolFinished
from tests.support.model_server import call
from tests.support.toolbench import MODEL_KEY

SECRET = "hunter2-0f9e8d7c6b5a"
KEY_QUESTION = {"id": "key", "prompt": "Your key?", "kind": "text", "sensitive": True}


def test_no_tool_shows_a_secret_of_the_environment_or_of_a_dotenv(bench):
    bench.environ["DEPLOY_TOKEN"] = "deploy-1234567890"
    pem = "-----BEGIN KEY-----\nQUJDREVGR0hJSktMTU5PUFFSU1RVVldY\n-----END KEY-----"
    bench.write({"api/.env": f'DB_PASSWORD={SECRET}\nPORT=8080\nTLS_KEY="{pem}"\n'})
    for made in (
        call("read_file", path="api/.env", limit=4),
        call("grep", pattern="DB|QUJ|PORT"),
        call("shell", command="cat api/.e*; printenv"),
    ):
        output = bench.one(made, yes=True).output
        assert "DB_PASSWORD=[REDACTED:DB_PASSWORD]" in output and "PORT=8080" in output
        assert not any(map(bench.exposes, (SECRET, "deploy-12", "QUJDREVG", MODEL_KEY)))
    assert "DEPLOY_TOKEN=[REDACTED:DEPLOY_TOKEN]" in output and "OPENAI_API_KEY" not in output


def test_a_secret_is_removed_though_it_is_new_split_in_time_or_at_a_cut(bench):
    bench.environ["A_TOKEN"] = SECRET
    bench.write({"wide": "x" * 3990 + SECRET})
    made, split, *_ = bench.calls(
        call("shell", command="echo NEW_KEY=fresh$((6*7))value >.env; cat .env; sleep .3"),
        call("shell", command="printf ${A_TOKEN:0:9}; sleep .3; echo ${A_TOKEN:9}"),
        call("shell", command="printf %14990s; yes $A_TOKEN | head -n 90000"),
        call("read_file", path="wide"),
        yes=True,
    )
    assert (made.output, split.output) == ("NEW_KEY=[REDACTED:NEW_KEY]\n", "[REDACTED:A_TOKEN]\n")
    assert not any(map(bench.exposes, ("fresh42", SECRET[:8], SECRET[-8:])))


def test_a_placeholder_is_never_written_over_the_real_value(bench):
    bench.write({".env": f"API_KEY={SECRET}\nPORT=1\n"})
    mark = "[REDACTED:API_KEY]"
    results = bench.calls(
        call("write_file", path=".env", content=f"API_KEY={mark}\nPORT=2\n"),
        call("edit_file", path=".env", old=f"{mark}\nPORT=2", new=f"{mark}\nPORT=3"),
        call("write_file", path=".env", content="API_KEY=[REDACTED:OTHER]\n"),
        call("edit_file", path=".env", old="-0f9", new=" 0f9"),
        call("write_file", path="public.js", content=mark),
        call("shell", command=f"echo 'API_KEY={mark}' > .env"),
        yes=True,
    )
    assert [result.status for result in results] == ["ok", "ok"] + ["invalid"] * 4
    assert bench.read(".env").decode() == f"API_KEY={SECRET}\nPORT=3\n"
    assert not (bench.workspace / "public.js").exists() and not bench.exposes(SECRET)


def test_with_nobody_there_ask_is_unavailable_even_under_yes(bench):
    question = {"id": "go", "prompt": "Delete it?", "kind": "single", "options": ["yes", "no"]}
    result = bench.one(call("ask", questions=[question]), yes=True)
    assert result.status == "error" and "unavailable" in result.output


def test_ask_returns_text_single_and_multiple_answers(bench):
    questions = [
        {"id": "name", "prompt": "?", "kind": "text"},
        {"id": "one", "prompt": "?", "options": ["a", "b"]},
        {"id": "many", "prompt": "?", "kind": "multi", "options": ["a", "b"]},
    ]
    answers = {"name": "é", "one": "b", "many": ["a", "b"]}
    result = bench.one(call("ask", questions=questions), answers=answers)
    assert result.output == '{"name": "é", "one": "b", "many": ["a", "b"]}'


def test_a_sensitive_answer_reaches_the_dotenv_and_nothing_else(bench):
    asked, _, checked = bench.calls(
        call("ask", questions=[KEY_QUESTION]),
        call("set_env", values={"LICENCE": "[REDACTED:key]", "PORT": 80, "BLANK": ""}),
        call("check_env", names=["LICENCE", "BLANK", "PATH", "NOPE"]),
        answers={"key": SECRET},
        allow=["set_env"],
    )
    assert asked.output.startswith('{"key": "[REDACTED:key]"}') and not bench.exposes(SECRET)
    assert bench.read(".env").decode() == f"# secret\nLICENCE={SECRET}\nPORT=80\nBLANK=\n"
    assert stat.S_IMODE((bench.workspace / ".env").stat().st_mode) == 0o600
    assert checked.output.split("\n") == [
        *("LICENCE: set in .env", "BLANK: empty in .env"),
        *("PATH: set in the environment", "NOPE: missing"),
    ]
    assert "LICENCE=[REDACTED:LICENCE]" in bench.one(call("read_file", path=".env")).output


def test_set_env_stores_only_what_commands_may_see_or_a_person_gave(bench):
    bench.environ |= {"ANTHROPIC_API_KEY": f" {SECRET}x ", "DEPLOY_TOKEN": "deploy-1234567890"}
    results = bench.calls(
        call("set_env", values={"A": "[REDACTED:OPENAI_API_KEY]"}),
        call("set_env", values={"A": "1", "B": "Bearer [REDACTED:ANTHROPIC_API_KEY]"}),
        call("set_env", values={"C": "[REDACTED:DEPLOY_TOKEN]"}),
        call("ask", questions=[KEY_QUESTION]),
        call("set_env", values={"D": "[REDACTED:key]"}),
        answers={"key": MODEL_KEY},
        yes=True,
    )
    assert all("is kept from this run's commands" in each.output for each in results[:2])
    assert dotenv_values(bench.workspace / ".env") == {"C": "deploy-1234567890", "D": MODEL_KEY}


@pytest.mark.parametrize("given_by", ["the message", "a .env file"])
def test_set_env_stores_the_models_key_if_it_was_given_for_the_work(bench, given_by):
    mark = "[REDACTED:OPENAI_API_KEY]"
    bench.write({"api/.env": f"OPENAI_API_KEY={MODEL_KEY}" * (given_by == "a .env file")})
    message = f"Store {mark if given_by == 'the message' else 'the key'}."
    turns = [call("read_file", path="api/.env"), call("set_env", values={"A": mark}), "Done."]
    bench.run(turns, program="chat", values={"message": message}, yes=True)
    assert dotenv_values(bench.workspace / ".env") == {"A": MODEL_KEY}
    assert not bench.exposes(MODEL_KEY)


def test_set_env_stores_a_providers_named_secret_and_not_its_key_for_the_model(bench):
    provider = SimpleNamespace(resolve=lambda _: {"api_key": SECRET, "acme": "acme-1234567890"})
    turns = [call("set_env", values={"A": f"[REDACTED:{name}]"}) for name in ("acme", "api_key")]
    bench.run([*turns, "Done."], hooks={"credentials": provider}, yes=True)
    assert [each.status for each in bench.events(ToolFinished)] == ["ok", "error"]
    assert dotenv_values(bench.workspace / ".env") == {"A": "acme-1234567890"}


@pytest.mark.parametrize("answered", [True, False])
def test_after_a_resume_a_forgotten_answer_is_asked_for_again(bench, answered):
    store = call("set_env", values={"API_KEY": "[REDACTED:key]"})
    turns = [call("ask", questions=[KEY_QUESTION]), store, "Done."]
    assert bench.run(turns, answers={"key": SECRET}, yes=True, max_calls=1).outcome == "waiting"
    bench.resume(turns, answers={"key": SECRET} if answered else {}, max_calls=9)
    assert [e.kind for e in bench.events(RequestOpened)] == ["question", "budget", "question"]
    assert bench.events(ToolFinished)[-1].status == ("ok" if answered else "error")
    stored = dotenv_values(bench.workspace / ".env")
    assert stored == ({"API_KEY": SECRET} if answered else {}) and not bench.exposes(SECRET)


def test_set_env_keeps_the_other_lines_and_its_values_stay_text(bench):
    bench.write({".env": b"\xef\xbb\xbf# note\r\n\r\nexport A=1 # why\r\nKEEP = 'x'"})
    bench.one(call("set_env", values={"A": "2", "B": "3"}), yes=True)
    assert (
        bench.read(".env") == b"\xef\xbb\xbf# note\r\n\r\nexport A=2 # why\r\nKEEP = 'x'\r\nB=3\r\n"
    )

    values = {"A": "a b # c", "B": "$(touch x) `y`", "C": 'it\'s "q" \\', "D": "1\nE=2"}
    bench.one(call("set_env", values=values, path=".env.local"), yes=True)
    assert dotenv_values(stream=StringIO(bench.read(".env.local").decode())) == values
    script = '. ./.env.local; printf "%s|" "$A" "$B" "$C" "$D"'
    read = subprocess.check_output(["sh", "-c", script], cwd=bench.workspace, text=True)
    assert read.split("|")[:-1] == list(values.values())
