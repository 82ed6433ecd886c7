from playbill_actors.vendor_clis.registry import default_cli, survey_clis
from tests.support.stand_in_cli import bare_environment, stand_in


def test_with_no_cli_there_is_no_default_and_each_says_how_to_install_it(tmp_path):
    env = bare_environment(tmp_path)
    assert default_cli(env) is None
    assert [cli.hint.split()[-1] for cli in survey_clis(env)] == [
        "@anthropic-ai/claude-code",
        "@openai/codex",
        "@google/gemini-cli",
        "opencode-ai",
    ]


def test_a_cli_that_is_signed_in_is_preferred_and_is_not_run_to_find_out(tmp_path):
    for name in ("claude", "codex"):
        env = stand_in(tmp_path, name, f"open({str(tmp_path / 'ran')!r}, 'w')")
    assert default_cli(env) == "claude"

    (tmp_path / ".codex").mkdir()
    (tmp_path / ".codex/auth.json").write_text("the-token")
    codex, claude, *_ = survey_clis(env)

    assert default_cli(env) == "codex"
    assert codex.usable and "the-token" not in repr(codex)
    assert not claude.usable and "claude auth login" in claude.hint
    assert not (tmp_path / "ran").exists()
