"""Leads, workers and conversations."""

from typing import Annotated, Literal, TypedDict, final

from hived.api.agents import AgentReport, Attachment
from hived.api.command import Command, Constraint, Who

Placement = Literal["split", "window"]
Layout = Literal["tiled", "main-vertical", "main-horizontal", "even-horizontal", "even-vertical"]


class ReceiptDetails(TypedDict, total=False):
    ready: bool
    exited: bool
    layout: str
    note: str
    tail: str
    instructions: str
    codex_home: str
    landed_in_project: str
    warnings: list[str]
    config_warnings: list[str]


class Receipt(AgentReport, ReceiptDetails):
    pass


class AgentScreen(TypedDict):
    text: str
    token: str | None
    """Set while it shows a prompt."""


class Resumed(TypedDict):
    resumed: list[str]
    failed: dict[str, str]


class Delivery(TypedDict):
    delivered: bool
    queued: bool


class Merged(TypedDict):
    branch: str
    commit: str
    files: list[str]


class CheckReport(TypedDict):
    command: str
    exit: int
    duration_ms: int
    output: str
    """This is the end of what the check printed."""


class Waited(TypedDict):
    timed_out: bool
    states: dict[str, str]


@final
class Turn(TypedDict):
    target: str
    session: str
    reply: str


class SpawnTarget(TypedDict):
    name: str
    max_depth: int
    allowed: bool


@final
class SpawnPolicy(TypedDict):
    agent: str
    depth: int
    max_depth: int
    targets: list[SpawnTarget]


class OpenLead(Command[Attachment], name="lead"):
    """The project's lead, started if it is not running."""

    harness: str | None = None
    prompt: str = ""


class SpawnWorker(Command[Receipt], name="agent.spawn", who=Who.ANYONE, tool="agent_spawn"):
    """Start a briefed worker in a tmux pane. Talk to it with agent_send, and wait for it with agent_wait."""

    name: Annotated[str, Constraint(description="Default: worker-N.")] | None = None
    prompt: Annotated[str, Constraint(description="Its first assignment.")] = ""
    harness: Annotated[str, Constraint(description="claude, codex or a profile.")] | None = None
    command: Annotated[str, Constraint(description="A raw command. Overrides harness.")] | None = None
    model: str | None = None
    extra_args: tuple[str, ...] = ()
    read_only: Annotated[bool, Constraint(description="No writes. Needs a bare harness.")] = False
    cwd: str | None = None
    placement: Placement | None = None
    layout: Layout | None = None
    todo_id: str | None = None
    session: Annotated[str, Constraint(description="A hive session to work in.")] | None = None
    own_session: Annotated[bool, Constraint(description="Its own clone of your branch. See agent_merge.")] = False
    project_id: Annotated[str, Constraint(description="Another project, only if the user names it.")] | None = None


class ResumeAgent(Command[Receipt], name="agent.resume", who=Who.ANYONE, tool="agent_resume"):
    """Start an exited or closed worker again, with its conversation and its limits."""

    agent: str


class CloseAgent(Command[Receipt], name="agent.close", who=Who.ANYONE, tool="agent_close"):
    """Stop an agent and remove its pane."""

    agent: str


class SendToAgent(Command[Delivery], name="agent.send", who=Who.ANYONE, tool="agent_send"):
    """Send an agent a message. If it is working, the message is queued until it is ready."""

    agent: str
    text: str


class ReadAgentOutput(Command[str], name="agent.output", who=Who.ANYONE, tool="agent_output", only_reads=True):
    """Read the end of an agent's screen, its last reply, or the diff of its session."""

    agent: str
    lines: Annotated[int, Constraint(ge=1, le=2000)] = 60
    reply: bool = False
    diff: bool = False


class MergeWorker(Command[Merged], name="agent.merge", who=Who.WRITERS, tool="agent_merge"):
    """Commit the work in a worker's own session, and merge it into your branch."""

    agent: str


class RunProjectChecks(Command[list[CheckReport]], name="checks.run", who=Who.READERS, tool="run_checks"):
    """Run the project's approved checks in your folder."""


class PreviewAgent(Command[AgentScreen], name="agent.preview"):
    """Unless it is `whole`, this does not count as having looked."""

    agent: str
    whole: bool = False


class AnswerAgent(Command[None], name="agent.answer"):
    """Press one key on a prompt, if that is still as it was shown."""

    agent: str
    key: Annotated[str, Constraint(pattern=r"^([0-9a-z]|Up|Down|Left|Right|Tab|Space|Enter|Escape)\Z")]
    token: str


class ResumeAll(Command[Resumed], name="resume"):
    pass


class AttachAgent(Command[Attachment], name="agent.attach"):
    agent: str


class GetAgentStatus(Command[AgentReport], name="agent.status", who=Who.ANYONE, tool="agent_status", only_reads=True):
    """One agent's state."""

    agent: str


class ListAgentsAsLastSeen(Command[list[AgentReport]], name="agent.last_seen", who=Who.ANYONE):
    pass


class WaitForAgents(Command[Waited], name="agent.wait", who=Who.ANYONE, tool="agent_wait", only_reads=True):
    """Wait until agents stop working."""

    agents: Annotated[tuple[str, ...], Constraint(description="Default: all that you spawned.")] = ()
    timeout_s: Annotated[float, Constraint(ge=0, le=86400)] = 300
    wake: Annotated[bool, Constraint(description="Return now, and get a message then. End your turn.")] = False


class Converse(Command[Turn | SpawnPolicy], name="spawn", who=Who.ANYONE, tool="spawn"):
    """Ask another agent profile something, and get its whole reply."""

    target: str | None = None
    message: str = ""
    session: Annotated[str, Constraint(description="The key from an earlier reply, to go on.")] | None = None
    info: Annotated[bool, Constraint(description="Only list your targets and depth.")] = False
