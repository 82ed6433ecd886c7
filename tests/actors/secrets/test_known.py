import pytest
from hypothesis import given
from hypothesis import strategies as st

from playbill_actors.secrets.known import Secrets
from tests.support.cli import tool


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("OPENAI_API_KEY", "abcdefgh12", "abcdefgh12"),
        ("PGPASSWORD", "hunter2hunter2", "hunter2hunter2"),
        ("npm_token", "abcdefgh12", "abcdefgh12"),
        ("ANYTHING", "ghp_" + "a" * 30, "ghp_" + "a" * 30),
        ("DATABASE_URL", "postgres://me:longpassword@db/x", "longpassword"),
        ("SSH_AUTH_SOCK", "/run/agent.sock", None),
        ("KEYBOARD_LAYOUT", "us-international", None),
        ("API_KEY", "short", None),
        ("PWD", "/some/folder", None),
    ],
)
def test_secret_looking_values_of_an_environment_are_known(name, value, secret):
    secrets = Secrets()
    secrets.learn({name: value})
    redacted = secrets.redact(f"<{value}>")
    assert (secret not in redacted) if secret else (redacted == f"<{value}>")
    assert secrets.reveal(redacted) == f"<{value}>"


@given(
    values=st.lists(st.text("abc", min_size=8, max_size=10), min_size=1, max_size=3),
    data=st.data(),
)
def test_a_stream_is_redacted_as_the_whole_text_is_wherever_it_is_cut(values, data):
    secrets = Secrets()
    for number, value in enumerate(values):
        secrets.add(f"S{number}", value)
    parts = data.draw(st.lists(st.sampled_from(values) | st.text("abc ", max_size=5)))
    text, size = "".join(parts), data.draw(st.integers(1, 12))
    shown = held = ""
    for start in range(0, len(text), size):
        safe, held = secrets.split_stream(held + text[start : start + size])
        shown += safe
    shown += secrets.redact(held)
    assert shown == secrets.redact(text)
    assert secrets.redact(shown) == shown


def test_no_secret_reaches_the_store_from_a_message_a_command_or_a_reply(cli):
    token, local = 'tok"en-with-quote-123', "from-the-env-file"
    cli.write(".env", f"\ufeffSERVICE_SECRET={local}\r\n")
    turns = [tool("shell", command="printenv; cat .env"), f"I saw {token} and {local}."]
    environment = {"MY_TOKEN": token}
    done = cli("run", "-m", f"Use {token}", "--model", cli.script(turns), "--yes", env=environment)
    everything = done.stdout + str(cli.events())
    assert "with-quote-123" not in everything and local not in everything
    assert "[REDACTED:MY_TOKEN]" in everything and "[REDACTED:SERVICE_SECRET]" in everything
