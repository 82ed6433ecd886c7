"""Makes a typed `/NAME ARGUMENTS` into the message and the calls that it stands for. It blocks."""

import os
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path

from attrs import Factory

from playbill_actors.commands.catalogue import Catalogue, CommandFile
from playbill_actors.commands.names import COMMANDS, RESERVED, split_call
from playbill_actors.commands.template import fill
from playbill_actors.config.attachments import mentions_in
from playbill_actors.config.built_in_tools import categorised
from playbill_actors.config.claude_names import in_our_words
from playbill_actors.config.home import Home
from playbill_actors.config.rule_check import check_rule
from playbill_actors.credentials.vendors import backend_of
from playbill_actors.models.choose import check_binding
from playbill_actors.permissions.path_names import from_home
from playbill_actors.processes.quoting import Unquotable
from playbill_actors.tools.definitions import Definition
from playbill_events.agent import PromptExpanded
from playbill_events.classes import define
from playbill_events.errors import UsageError
from playbill_events.messages import ToolCall
from playbill_events.settings import Binding, Settings
from playbill_projections.text import one_line

MOST_CALLS = 100
MOST_PLACES = 100
AS_TEXT = "This message goes to the model as text."

_GRANTS = ("allowed-tools", "model")


@define
class Expander:
    """Reads the commands of one run. Gathers what the person should be told in `warnings`."""

    settings: Settings
    home: Home
    environ: Mapping[str, str]
    imported: bool = False
    """Whether some of the run's messages may be a stranger's."""
    warnings: list[str] = Factory(list)
    catalogue: Catalogue = Factory(
        lambda self: Catalogue.of(self.settings, self.home, self.environ), takes_self=True
    )

    def expand(self, text: str, directory: Path, call_id: str = "") -> PromptExpanded | None:
        """None if no file defines the command. Raises UsageError if the file is wrong."""
        name, arguments = split_call(text) or ("", "")
        if (file := self.catalogue.find(name)) is None:
            return None
        read = file.read()
        folder = str(file.path.parent)
        variables = {"CLAUDE_SKILL_DIR": folder, "CLAUDE_PROJECT_DIR": str(directory)}
        if not read.body:
            raise UsageError(f"{file.path} has no text. Write the prompt below its header.")
        if (body := read.body).count("$ARGUMENTS") > MOST_PLACES:
            raise UsageError(f"{file.path} has $ARGUMENTS more than {MOST_PLACES} times.")
        if file.is_skill:
            body = body.replace("{baseDir}", "${CLAUDE_SKILL_DIR}")
            body = f"This skill's files are in ${{CLAUDE_SKILL_DIR}}.\n\n{body}"
        try:
            filled = fill(body, arguments, variables, hinted="argument-hint" in read.header)
        except Unquotable as error:
            cause = str(error).partition(". ")[0]
            raise UsageError(
                f"{file.path}: an argument would not stay text in an embedded command: {cause}. "
                "Give a plainer one, or move it within the command."
            ) from None
        named = mentions_in("\n".join([*filled.texts, arguments]))
        wanted = [("shell", {"command": command}) for command in filled.commands]
        wanted += [("read_file", {"path": path}) for path in named if self._exists(path, directory)]
        if len(wanted) > MOST_CALLS:
            raise UsageError(
                f"{file.path} has more than {MOST_CALLS} commands and files. Split it."
            )
        calls = (categorised(ToolCall(f"{call_id}_{n}", *call)) for n, call in enumerate(wanted))
        allow, binding = self._grants(name, file, read, variables)
        return PromptExpanded(
            name, self._shown(file.path), filled.texts, tuple(calls), allow, binding
        )

    def unknown(self, text: str) -> str:
        """What to say of text that has a command's form, and is none. Nothing if it is a path."""
        name, _ = split_call(text) or ("", "")
        if not name or os.path.lexists(name.rstrip(".:")):
            return ""
        if name in COMMANDS:
            usage = f"{name} {COMMANDS[name].arguments}".strip()
            return f"That is not how {name} is written: it is `{usage}`, on one line."
        if name in RESERVED:
            return f"{name} is not a command here."
        names = [*COMMANDS, *self.catalogue.files]
        close = [each for each in names if each.endswith(f":{name[1:]}")][:5]
        close = close or get_close_matches(name.lower(), names, n=1, cutoff=0.7)
        close = close or [each for each in names if each.startswith(name.lower())][:5]
        hint = f"Did you mean {' or '.join(close)}?" if close else "/help lists the commands."
        return f"There is no command {one_line(name, 80)}. {hint}"

    def is_near_miss(self, text: str) -> bool:
        """Whether text that is `unknown` was probably meant as a command."""
        word = (split_call(text) or ("", ""))[0][1:].lower()
        names = [each[1:].lower() for each in (*COMMANDS, *self.catalogue.files)]
        names += [each.rpartition(":")[2] for each in names]
        swapped = {f"{word[:n]}{word[n + 1]}{word[n]}{word[n + 2 :]}" for n in range(len(word) - 1)}
        return bool(swapped.intersection(names) or get_close_matches(word, names, cutoff=0.8))

    def _shown(self, path: Path) -> str:
        for folder, mark in ((self.settings.workspace, ""), (self.environ.get("HOME"), "~/")):
            if folder and path.is_relative_to(folder):
                return f"{mark}{path.relative_to(folder)}"
        return str(path)

    def _exists(self, path: str, directory: Path) -> bool:
        """Text is full of words such as `@dataclass`, which name no file."""
        path = from_home(path, self.environ.get("HOME"))
        return bool(path.strip("/")) and os.path.exists(os.path.join(directory, path))

    def _grants(
        self, name: str, file: CommandFile, read: Definition, variables: Mapping[str, str]
    ) -> tuple[tuple[str, ...], Binding | None]:
        keys = [key for key in _GRANTS if read.header.get(key) not in (None, "", "inherit", [])]
        if keys and (self.imported or not file.trusted):
            way = self.home.worded("--trust or `playbill trust` accepts the workspace's own files.")
            why = f"{self._shown(file.path)} is not trusted. {way}"
            why = "this run was imported." if self.imported else why
            self.warnings.append(f"Ignored {' and '.join(keys)} of {name}: {why}")
            return (), None
        allow = self._allowed(read, variables) if "allowed-tools" in keys else ()
        return allow, self._model(read) if "model" in keys else None

    def _allowed(self, read: Definition, variables: Mapping[str, str]) -> tuple[str, ...]:
        rules = []
        for entry in read.tools("allowed-tools") or ():
            for variable, value in variables.items():
                entry = entry.replace(f"${{{variable}}}", value)
            try:
                check_rule(rule := in_our_words(entry), allowing=True)
                rules.append(rule)
            except UsageError as error:
                self.warnings.append(f"{read.path}, allowed-tools: left out {entry}. {error}")
        return tuple(dict.fromkeys(rules))

    def _model(self, read: Definition) -> Binding | None:
        model, own = read.header["model"], self.settings.binding
        if not isinstance(model, str):
            raise UsageError(f"{read.path}, model: it must be BACKEND/NAME.")
        backend = backend_of(own.model)
        if "/" not in model and f"{own.model}/".startswith("cli/claude/"):
            model = f"cli/claude/{model}"
        elif "/" not in model and backend == "anthropic" and model.startswith("claude-"):
            model = f"anthropic/{model}"
        elif "/" not in model:
            self.warnings.append(
                f"{read.path}, model: {one_line(model, 80)} is not BACKEND/NAME, so the run's "
                "model is used."
            )
            return None
        try:
            url = own.base_url if backend_of(model) == backend else None
            return None if model == own.model else check_binding(Binding(model, url), self.home)
        except UsageError as error:
            raise UsageError(f"{read.path}, model: {error}") from None
