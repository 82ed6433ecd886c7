"""Agent Skills: finding them, fetching them, and the `load_skill` tool."""

import os
import re
import shutil
import tempfile
from functools import partial
from hashlib import sha256
from itertools import islice
from pathlib import Path

from playbill_actors.config.built_in_tools import SkillArguments
from playbill_actors.config.home import Home
from playbill_actors.config.reading import read_text
from playbill_actors.tools.definitions import Definition, read_skill, skill_files
from playbill_actors.tools.on_offer import project_files, skills_on_offer
from playbill_actors.tools.paths import locate
from playbill_actors.tools.protocol import BuiltInTool, ToolContext, ToolError, ToolOutcome
from playbill_actors.workspace.git import GitError, git
from playbill_events.errors import UsageError
from playbill_events.messages import ToolCall
from playbill_events.tools import Access, ToolInspected
from playbill_projections.text import suggestion

MAX_FILE = 200_000

_GIT_URL = re.compile(r"(?:https?|ssh|git|file)://|\w[\w.-]*@[\w.-]+:")


def resolve_skill(source: str, home: Home) -> str:
    """The folder for a `--skill`: a path, or a git URL with an optional `#ref`. Blocks.

    Raises UsageError unless it holds skills, all of them sound.
    """
    if fetched := _GIT_URL.match(source):
        folder = _clone(source, home)
    else:
        folder = Path(os.path.realpath(os.path.expanduser(source)))
        if not os.path.exists(folder):
            raise UsageError(f"The skill {source} does not exist. Give a folder or a git URL.")
        folder = folder.parent if folder.name == "SKILL.md" else folder
    if not (files := skill_files(folder)):
        raise UsageError(f"{_public(source)} has no SKILL.md, at its top or in its folders.")
    for path in files:
        if fetched and not path.resolve().is_relative_to(folder.resolve()):
            raise UsageError(f"{path} links out of its repository.")
        read_skill(path)
    return str(folder)


def _public(url: str) -> str:
    return re.sub(r"(?<=://)[^/@]*@", "", url)


def _clone(source: str, home: Home) -> Path:
    """Each revision has a folder of its own, so a run keeps the text that it started with."""
    url, _, ref = source.partition("#")
    cache = home.data / "fetched-skills"
    run_git = partial(git, timeout=120, as_user=True)
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            draft = Path(scratch, "draft")
            run_git(Path(scratch), "init", "--quiet", draft.name)
            run_git(draft, "fetch", "--quiet", "--depth=1", "--", url, ref or "HEAD")
            run_git(draft, "checkout", "--quiet", "FETCH_HEAD")
            revision = sha256(run_git(draft, "rev-parse", "HEAD")).hexdigest()[:16]
            name = re.sub(r"\W+", "-", url.rstrip("/").rpartition("/")[2].removesuffix(".git"))
            folder = cache / revision / (name or "skill")
            shutil.rmtree(draft / ".git")
            folder.parent.mkdir(exist_ok=True)
            try:
                draft.rename(folder)
            except OSError:
                if not folder.is_dir():
                    raise
            return folder
    except GitError as error:
        cause = error.cause
    except OSError as error:
        cause = str(error)
    raise UsageError(
        _public(f"Cannot fetch the skill {source}: {cause.rstrip('.')}. ")
        + "Check the address, and that you have access."
    )


class LoadSkill(BuiltInTool[SkillArguments]):
    """`load_skill`: gives a skill's instructions, or one of its files."""

    repeatable = True

    def is_offered(self, context: ToolContext) -> bool:
        return bool(skills_on_offer(context))

    def _find(self, call: ToolCall, context: ToolContext) -> tuple[Definition, Path | None]:
        arguments, skills = self.read(call), skills_on_offer(context)
        if (name := arguments.name) not in skills:
            hint = suggestion(name, list(skills)) or "There are no skills."
            raise ToolError(f"There is no skill {name!r}. {hint}")
        if not (file := arguments.file):
            return skills[name], None
        folder = skills[name].path.parent.resolve()
        if not ((path := (folder / file).resolve()).is_relative_to(folder) and path.is_file()):
            raise ToolError(f"The skill {name} has no file {file}.")
        if not project_files(context).vouches_for(path):
            raise ToolError(f"{file} is among the changes that you judge, so it is no instruction.")
        return skills[name], path

    async def inspect(self, call: ToolCall, context: ToolContext) -> ToolInspected:
        _, file = self._find(call, context)
        if file is None:
            return ToolInspected(call.id)
        # A skill's own files need no permission wherever they are, but deny rules hold.
        target = locate(context, call.name, "read", str(file)).access.target
        return ToolInspected(call.id, accesses=(Access("read", target),))

    async def run(
        self, call: ToolCall, inspected: ToolInspected, context: ToolContext
    ) -> ToolOutcome:
        skill, file = self._find(call, context)
        folder = skill.path.parent
        if file:
            context.run_context.env_files.learn_folder(file.parent)
            try:
                return ToolOutcome(read_text(file, MAX_FILE))
            except UsageError as error:
                raise ToolError(str(error)) from None
        inner = (path.relative_to(folder) for path in islice(folder.rglob("*"), 1000))
        others = sorted(
            str(path)
            for path in inner
            if (folder / path).is_file() and not re.match(r"\.|SKILL\.md$", str(path))
        )
        listing = f"\n\nIts other files, in {folder}: {', '.join(others[:100])}" if others else ""
        body = re.sub(r"\$\{CLAUDE_SKILL_DIR\}|\{baseDir\}", lambda _: str(folder), skill.body)
        return ToolOutcome(f"# Skill: {skill.name}\n{body}{listing}")
