"""What commands return. The same shapes cross the control socket and are printed by `--json`."""

from typing import Any, Literal, TypedDict

Level = Literal["allow", "ask", "deny"]
Role = Literal["viewer", "member", "admin"]


class Entry(TypedDict):
    position: int
    cursor: str
    id: str
    kind: str
    author: str
    device: str
    time: str
    data: dict[str, Any]
    void: bool
    summary: str


class EntryPage(TypedDict):
    events: list[Entry]
    cursor: str
    more: bool


class Change(TypedDict):
    """One write to a setting."""

    id: str
    author: str
    time: str
    summary: str


class Conflict(TypedDict):
    subject: str
    winner: Change
    losers: list[Change]


class Peer(TypedDict):
    name: str
    device: str
    connected: bool
    addresses: list[str]
    behind: int | None
    ahead: int | None
    reason: str | None


class MemberReport(TypedDict):
    name: str
    device: str
    role: Role
    removed: bool
    this_device: bool


class HealthReport(TypedDict):
    health: Literal["ok", "degraded", "down", "none"]
    servers: int
    enabled: int
    problems: dict[str, str]


class FileError(TypedDict):
    file: str
    line: int | None
    cause: str


class Status(TypedDict):
    workspace: str
    workspace_name: str
    device: str
    device_name: str | None
    role: Role | None
    pid: int
    version: str
    outdated: bool
    socket: str
    listen: str | None
    events: int
    heads: list[str]
    digest: str
    peers: list[Peer]
    mcp: HealthReport
    approvals: int
    errors: list[FileError]
    conflicts: list[Conflict]
    unknown_kinds: dict[str, int]
    warnings: list[str]


class OverrideReport(TypedDict):
    command: list[str]
    env: dict[str, str]


class ServerReport(TypedDict):
    id: str
    transport: Literal["stdio", "http", "sse"]
    command: str | None
    args: list[str]
    url: str | None
    env: dict[str, str]
    headers: dict[str, str]
    cwd: str | None
    auth_token_env: str | None
    autoload: bool
    allowed_in_runtimes: list[str]
    target: str
    enabled: bool
    status: str
    reason: str | None
    installed_by: str
    local: bool
    override: OverrideReport | None


class ToolReport(TypedDict):
    server: str
    tool: str
    name: str
    description: str
    level: Level
    held: bool


class Approval(TypedDict):
    item: str
    summary: str
    detail: str
    token: str
    missing_secrets: list[str]


class KeptSecret(TypedDict):
    name: str
    where: str


class Installed(TypedDict):
    server: ServerReport
    outcome: Literal["installed", "replaced", "unchanged"]
    kept_local: list[KeptSecret]


class Installation(TypedDict):
    servers: list[Installed]
    warnings: list[str]


class Discovered(TypedDict):
    id: str
    client: str
    path: str
    target: str
    local_paths: list[str]
    installed: bool


class Discovery(TypedDict):
    servers: list[Discovered]
    warnings: list[str]


class ConnectionReport(TypedDict):
    path: str
    moved: list[str]
    backup: str | None
    warnings: list[str]


class Outcome(TypedDict):
    changed: bool
    notes: list[str]


class TrustReport(TypedDict):
    server: str
    tool: str
    session: str | None
    level: Level
    locked: bool
    author: str


class Secret(TypedDict):
    name: str
    server: str | None


class Invite(TypedDict):
    token: str
    role: Role
    expires: str
    addresses: list[str]
    warnings: list[str]


class Listening(TypedDict):
    listen: str | None
    addresses: list[str]


class Synced(TypedDict):
    synced: list[str]
    unreachable: list[Peer]


class Removal(TypedDict):
    name: str
    voided: int
    restored: int
    notes: list[str]


class Verification(TypedDict):
    ok: bool
    commits: int
    events: int
    problems: list[str]


class Step(Change):
    """A write in the history of a setting."""

    state: Literal["current", "lost", "replaced", "void"]
    replaces: list[str]


class Explanation(TypedDict):
    answer: str
    decided_by: str | None
    history: list[Step]


class PastState(TypedDict):
    at: Change
    events: int
    digest: str
    members: list[MemberReport]
    servers: list[ServerReport]
    trust: list[TrustReport]
    conflicts: list[Conflict]


class Backup(TypedDict):
    path: str
    commits: int


class Restored(TypedDict):
    commits: int
    added: int
    warnings: list[str]


class Founded(TypedDict):
    workspace: str
    workspace_name: str
    device_name: str
    recovery_key: str


class Joined(TypedDict):
    workspace: str
    workspace_name: str
    device_name: str
    role: Role
    events: int


class AgentReport(TypedDict):
    name: str
    agent_id: str
    actor_id: str
    tmux_target: str | None
    state: str
    read_only: bool
    brief_path: str | None
    role: str
    program: str
    depth: int
    parent: str | None
    session: str | None
    todo_id: str | None
    owner: str
    mine: bool
    stale: bool


class Receipt(AgentReport, total=False):
    ready: bool
    exited: bool
    layout: str
    note: str
    tail: str
    instructions: str
    codex_home: str
    landed_in_project: str
    config_warnings: list[str]


class Delivery(TypedDict):
    delivered: bool
    queued: bool


class Waited(TypedDict):
    timed_out: bool
    states: dict[str, str]


class Turn(TypedDict):
    target: str
    session: str
    reply: str


class SpawnTarget(TypedDict):
    name: str
    max_depth: int
    allowed: bool


class SpawnPolicy(TypedDict):
    agent: str
    depth: int
    max_depth: int
    targets: list[SpawnTarget]


class Comment(TypedDict):
    author: str
    time: str
    text: str


class Todo(TypedDict):
    id: str
    title: str
    body: str
    status: str
    assignee: str
    archived: bool
    project: str
    author: str
    comments: list[Comment]


class SessionReport(TypedDict):
    id: str
    name: str
    state: Literal["active", "recycled", "deleted", "corrupted"]
    path: str | None
    remote: str
    strategy: Literal["full", "worktree", "here"]
    owner: str
    tmux_session: str | None
    branch: str
    port: int | None
    mine: bool
    stale: bool
    orphaned: bool
    rescued: bool
    agents: list[AgentReport]
    notes: list[str]


class Attachment(TypedDict):
    tmux: list[str]
    target: str
    name: str


class RunStep(TypedDict):
    role: str
    summary: str
    verdict: str | None
    objection: str
    findings: list[dict[str, Any]]


class RunCheck(TypedDict):
    id: str
    command: str
    exit: int
    tree: str


class RunReport(TypedDict):
    run_id: str
    preset: str | None
    role: str | None
    status: Literal["running", "complete", "partial", "blocked", "failed"]
    fix_cycles: int
    goal: str
    criteria: list[str]
    constraints: list[str]
    checks: list[str]
    owner: str
    session: str | None
    steps: list[RunStep]
    evidence: list[RunCheck]
    review: str | None
    notes: list[str]


class FindingReport(TypedDict):
    check: str
    level: Literal["ok", "warning", "problem"]
    detail: str
    fix: str
