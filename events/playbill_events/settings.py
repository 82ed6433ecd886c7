"""What shapes a run and its agents. All of it is logged, so none of it may hold a credential."""

from typing import Literal, TypeAlias

from attrs import Factory

from playbill_events.base import Json
from playbill_events.classes import frozen

WhenAsked: TypeAlias = Literal["wait", "refuse"]

HookPoint: TypeAlias = Literal[
    "before_tool", "after_tool", "after_failure", "message", "turn_end", "subagent_end",
    "before_compact", "run_start", "run_end",
]  # fmt: skip
HookOwner: TypeAlias = Literal["policy", "user", "project"]

EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max", "default")
"""Every vendor's levels of reasoning effort. The last leaves the choice to the model."""


@frozen
class Binding:
    """A model and where to reach it.

    `model` is `BACKEND/NAME`. Without one, the settings or the key that is present decide.
    """

    model: str | None = None
    base_url: str | None = None
    context_window: int | None = None


@frozen
class Rules:
    """Permission rules such as `shell(git log *)`. A deny beats everything."""

    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    yes: bool = False
    read_only: bool = False
    """Plan mode: whatever could change something is denied."""
    accept_edits: bool = False
    """The editing tools need no permission for the workspace's ordinary files."""

    def __add__(self, other: "Rules") -> "Rules":
        return Rules(
            tuple(dict.fromkeys(self.allow + other.allow)),
            tuple(dict.fromkeys(self.deny + other.deny)),
            self.yes or other.yes,
            self.read_only or other.read_only,
            self.accept_edits or other.accept_edits,
        )


@frozen
class Budget:
    """Limits at which a run or a step waits. None is no limit."""

    calls: int | None = None
    tokens: int | None = None
    cost: float | None = None
    seconds: float | None = None


@frozen
class HookScript:
    """A file that a hook's command runs, as it was when the hook was read."""

    path: str
    """Relative to the workspace, if it is in it."""
    digest: str


@frozen
class Hook:
    """A command that is run at one point of a run."""

    on: HookPoint
    run: str
    match: str = ""
    """A pattern for the tool's name, or for what brought the point about. Empty matches all."""
    timeout: float = 60.0
    source: str = ""
    """The file that names it."""
    owner: HookOwner = "user"
    """Whose file that is. A policy's guard sees a call as it will run, and has the last word."""
    claude: bool = False
    """It comes from Claude Code's settings, so the Claude CLI must not run it as well."""
    scripts: tuple[HookScript, ...] = ()


@frozen
class Policy:
    """An administrator's file, as it was read. Nothing in a run can loosen it."""

    file: str
    deny: tuple[str, ...] = ()
    sandbox: bool = False
    models: tuple[str, ...] = ("*",)
    """Globs of the models that may be called."""
    budget: Budget = Budget()
    """The ceilings."""
    hooks: tuple[Hook, ...] = ()
    implied: dict[str, str] = Factory(dict)
    """Further deny rules for the run's folders, each with the rule of `deny` that it follows from.

    One that follows from none protects the file itself.
    """


@frozen
class Settings:
    """What holds for a whole run. It is logged at each start, resume and change."""

    workspace: str
    binding: Binding = Binding()
    rules: Rules = Rules()
    budget: Budget = Budget()
    sandbox: bool = False
    network: bool = False
    """Whether sandboxed commands may use the network."""
    trusted: bool = False
    """Whether the workspace's own settings, programs and servers were accepted."""
    skills: tuple[str, ...] = ()
    """Folders of skills beyond the usual ones."""
    flags: dict[str, Json] = Factory(dict)
    listening: bool = False
    """Whether more input may come, so that a conversation waits for it and does not end."""
    attended: bool = False
    """Whether a person steers: after a cancelled turn any agent waits for their word."""
    origin: str = ""
    """If the workspace is a worktree made for this run, the folder that it was made from."""
    addresses: dict[str, str] = Factory(dict)
    """The vendors' base-URL variables as last seen, for a resume whose environment lacks them."""
    when_asked: WhenAsked | None = None
    """What becomes of an agent's question or permission request when nobody is there.

    With None both are refused, except that a queued run waits on a question.
    """
    until: str = ""
    """A command that must pass before a turn of the run's own agent is done."""
    patience: float | None = None
    """Seconds for which one model call may keep failing. The default depends on how it is run."""
    fallbacks: tuple[str, ...] = ()
    """The models to go on with, in order."""
    effort: str = ""
    setup: str = ""
    """A command to run once in each fresh worktree, clone or fork folder, before any work."""
    best_of: int = 1
    """How many tries each agent step gets that may change files."""
    variables: dict[str, str] = Factory(dict)
    """Those that the run relies on. Each has a keyed digest, or `unset`, `secret` or `key`."""
    no_forge: bool = False
    """Whether every push and every call to a forge is refused, as in a try that only measures."""
    foreign: bool = False
    """The workspace may hold a pull request's files, so nothing makes it trusted."""
    policies: tuple[Policy, ...] = ()
    hooks: tuple[Hook, ...] = ()
    python_tools: tuple[str, ...] = ()
    """The names of the tools in Python that the run's process has."""
    typed: bool = False
    """Whether a `/NAME` in `-m` calls a command, as it does when a person types it."""


@frozen
class AgentSpec:
    """What one agent is for, on top of the run's settings."""

    binding: Binding | None = None
    tools: tuple[str, ...] | None = None
    """Names or globs of the only tools on offer; None offers all."""
    without: tuple[str, ...] = ()
    rules: Rules = Rules()
    budget: Budget = Budget()
    schema: Json = None
    """A JSON Schema that the final answer must satisfy."""
    instructions: str = ""
    """Standing rules, added to the system prompt."""
    dir: str = ""
    """Relative to the workspace."""
    env: dict[str, str] = Factory(dict)
    sandbox: bool = False
    converse: bool = False
    """Wait for more input after each turn, for as long as the run is listening."""
    parent: str = ""
    """For a subagent, the path of the agent that started it."""
    name: str = ""
    guide_from: str = ""
    """A commit to take the project's guide from, when the files on disk are what is judged."""
    role: str = ""
    """Who the agent is, in place of the system prompt's first sentence."""
    effort: str = ""
    """In place of the run's."""
    contest: Literal["", "try", "judge"] = ""
    """Its part in a step with several tries. Such an agent leaves a person's messages alone."""
    own_key: bool = False
    """If its model is another vendor's than the run's, it gets only that vendor's own key."""
