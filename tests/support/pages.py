"""Follows a page of the manual from top to bottom, at a terminal, as a reader would.

A block with `title="PATH"` is a file to save. In a `console` block, each line after `$ ` is
typed, and must print the lines below it and nothing else; `…` stands for whatever is left out.
A command that does not exit with 0 says so in a comment: `# exit 3`.
"""

import os
import re
import sys
from pathlib import Path

import pexpect
import pyte

from tests.support.cli import PATIENCE

BLOCK = re.compile(r'^```(\w*)(?: title="(.+)")?\n((?s:.*?))^```$', re.MULTILINE)
RENEW = "PLAYBILL_TEST_RENEW_PAGES"
"""If this is set, output that has changed is written to the page."""

_VARYING = {
    r"\d{4}-\d\d-\d\d \d\d:\d\d(:\d\d)?( UTC)?": "TIME",
    r"\b\d{4}-[0-9a-f]{8}\b": "RUN",
    r"\b[0-9a-f]{6,64}\b": "HASH",
    r"[\d,]+ tokens|\d,\d{3}\b": "TOKENS",
    r"\b[\d.]+ ?m?s\b": "SECONDS",
    r" +": " ",
}


def _steady(text):
    for varying, name in _VARYING.items():
        text = re.sub(varying, name, text)
    return text


def is_shown_by(shown, printed):
    """Whether a page's text is this output, but for `…` and what differs from run to run."""
    lines = (
        r"(?:.*\n)*" if line == "…" else re.escape(line).replace("…", ".*") + r"\n"
        for line in _steady(shown).splitlines()
    )
    return bool(re.fullmatch("".join(lines), _steady(printed)))


class Reader:
    """Ada, whose home is the root of `cli`, and who works in ~/invoice."""

    def __init__(self, cli):
        self.cli = cli
        cli.workspace = cli.workspace.rename(cli.root / "invoice")
        cli.home = cli.root / ".local/share/playbill"
        del cli.env["PLAYBILL_HOME"]
        cli.env |= {
            "HOME": str(cli.root),
            "LOGNAME": "ada",
            "PATH": os.pathsep.join([os.path.dirname(sys.executable), cli.env["PATH"]]),
            "GIT_PAGER": "cat",
        }
        self.real = {"script/model": f"script/{cli.root}/model", "/home/ada": str(cli.root)}
        """What the page says, and what that is here."""
        self.before = {}
        """A command's first two words, and a function for what happens before it is typed."""
        self.replies = {}
        """A command's prompt, and what is typed at it."""
        self._lasting, self._differences = [], []

    def follow(self, page):
        text = page.read_text()
        assert 2 * len(BLOCK.findall(text)) == text.count("```")
        renewed = BLOCK.sub(self._follow_block, text)
        if os.environ.get(RENEW):
            page.write_text(renewed)
        assert not self._differences, "\n".join([*self._differences, f"{RENEW}=1 renews the page."])
        assert not self.before, "the page no longer has these commands"

    def _follow_block(self, block):
        language, title, body = block.groups()
        if title:
            name = re.sub("^~", "/home/ada", title)
            self.cli.write(Path(self._to_real(name)), self._to_real(body))
        if language != "console":
            return block[0]
        parts = (part.partition("\n") for part in re.split(r"(?m)^\$ ", body)[1:])
        typed = (f"$ {command}\n{self._held(command, shown)}" for command, _, shown in parts)
        return f"```console\n{''.join(typed)}```"

    def _held(self, command, shown):
        code, printed = self.type(command)
        is_same = is_shown_by(shown, printed)
        if not is_same or code != int(command.partition("# exit ")[2] or 0):
            self._differences.append(f"$ {command}\n{printed}(exit {code})")
        return shown if is_same else printed

    def type(self, command):
        """The exit code, and what the terminal then shows."""
        self.before.pop(" ".join(command.split()[:2]), lambda: None)()
        line = self._to_real(command)
        child = pexpect.spawn(
            "bash",
            ["-c", "\n".join([*self._lasting, line])],
            cwd=self.cli.workspace,
            env=self.cli.env | {"TERM": "xterm-256color"},
            dimensions=(40, 100),
            timeout=PATIENCE,
        )
        # It is wider than the terminal, so that a long line stays one line.
        screen = pyte.Screen(400, 120)
        with child:
            prompts = [*self.replies, pexpect.EOF]
            while (prompt := prompts[child.expect_exact(prompts)]) is not pexpect.EOF:
                pyte.ByteStream(screen).feed(child.before + child.after)
                child.waitnoecho()
                child.sendline(self.replies[prompt])
            pyte.ByteStream(screen).feed(child.before)
            code = child.wait()
        if command.startswith("export "):
            self._lasting.append(line)
        printed = "\n".join(row.rstrip() for row in screen.display).strip("\n")
        for said, real in self.real.items():
            printed = printed.replace(real, said)
        return code, printed and f"{printed}\n"

    def _to_real(self, text):
        for said, real in self.real.items():
            text = text.replace(said, real)
        return text
