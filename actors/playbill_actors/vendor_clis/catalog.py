"""The vendor CLIs: where each one's adapter is, and where it keeps its credentials.

Every shell command reads this to know what to withhold, so it imports no adapter.
"""

from attrs import frozen


@frozen
class VendorCli:
    """What must be known of a CLI without loading its adapter."""

    adapter: str
    """The adapter's class, as `module:Class`."""
    key_variables: tuple[str, ...]
    """They reach this CLI, and no command. Advice names the first."""
    home_paths: tuple[str, ...]
    """The files and folders of its sign-in, under the user's home. The sandbox hides them."""
    key_file_variables: tuple[str, ...] = ()
    """They name a file of credentials, which the sandbox hides."""


CLIS = {
    "claude": VendorCli(
        "playbill_actors.vendor_clis.claude:Claude",
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"),
        (".claude", ".claude.json"),
    ),
    "codex": VendorCli(
        "playbill_actors.vendor_clis.codex:Codex", ("CODEX_API_KEY", "OPENAI_API_KEY"), (".codex",)
    ),
    "gemini": VendorCli(
        "playbill_actors.vendor_clis.gemini:Gemini",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        (".gemini",),
        ("GOOGLE_APPLICATION_CREDENTIALS",),
    ),
    "opencode": VendorCli(
        "playbill_actors.vendor_clis.opencode:Opencode",
        (
            "OPENCODE_API_KEY",
            "OPENAI_API_KEY",
            "ANTHROPIC_API_KEY",
            "GEMINI_API_KEY",
            "GOOGLE_API_KEY",
        ),
        (".config/opencode", ".local/share/opencode"),
    ),
}
"""By the adapter's id, in the order in which an installed one becomes the default."""
