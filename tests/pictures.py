"""Takes the README's picture again, from the real dashboard, in the middle of its story.

python -m tests.pictures
"""

import asyncio
import os
import re
import tempfile
from contextlib import closing
from pathlib import Path

from tests.support.browser import chromium
from tests.support.cli import Cli
from tests.support.dashboards import dashboard
from tests.support.guide_scenes import ROOT, SCENES
from tests.support.pages import Reader


async def batch_screen(cli):
    async with dashboard(cli, size=(104, 24)) as seat:
        await seat.sees("Round percentages")
        await seat.press("b")
        await seat.pilot.resize_terminal(104, 11)
        await seat.sees("3 ready")
        await seat.press("up", "up")
        return seat.app.export_screenshot(title="playbill")


def save(svg, path):
    # Textual asks for a font from the web.
    svg = re.sub(r"@font-face \{.*?\}", "", svg, flags=re.DOTALL).replace("Fira Code", "monospace")
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1400, "height": 1000}, offline=True)
        page.set_content(f"<body style='margin: 0'>{svg}")
        page.locator("svg").screenshot(path=path, omit_background=True)


def main():
    path = os.environ["PATH"]
    with tempfile.TemporaryDirectory() as folder:
        os.environ.clear()
        os.environ.update(PATH=path, HOME=folder, LANG="C.UTF-8")
        with closing(Cli(folder, Path(folder, "unused"))) as cli:
            reader = Reader(cli)
            with SCENES["README.md"](reader):
                story = (ROOT / "README.md").read_text()
                for command in re.findall(r"^\$ (playbill (?:submit|fleet) .*)", story, re.M):
                    reader.type(command)
            svg = asyncio.run(batch_screen(cli))
        save(svg, ROOT / "docs/images/batch.png")


if __name__ == "__main__":
    main()
