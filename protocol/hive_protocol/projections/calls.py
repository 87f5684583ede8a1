"""The audit trail. It is activity: no state depends on it, and a viewer may write it."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from hive_protocol.events import Event, Name

Decision = Literal["allowed", "approved", "denied", "rejected", "expired", "unavailable", "asked"]
MADE: tuple[Decision, ...] = ("allowed", "approved", "asked")
"""With any other decision, a call was not made. `asked` leaves it to the person at the agent's own prompt."""
OWN_TOOLS = "harness"
"""The server under which the audit lists an agent's own tools."""
Count = Annotated[int, Meta(ge=0, le=2**53)]
AuditLevel = Literal["none", "refused", "all"]
AUDIT_LEVELS: tuple[AuditLevel, ...] = ("none", "refused", "all")
ClientCover = Literal["guarded", "connected", "unguarded", "bypasses"]
Names = Annotated[tuple[Name, ...], Meta(max_length=64)]


class ServerUsed(Event, kw_only=True):
    """Never holds arguments, results or a machine's paths."""

    client: str = ""
    session: Name | None = None
    project: str = ""
    agent: str = ""
    failed: bool = False
    policy: str = ""
    rule: int = 0
    """The number, from 1, of the policy's rule that matched."""
    rule_id: str = ""
    risk: str = ""
    grant: str = ""
    program: str = ""
    """This comes from hive's own tables, as `terraform apply` does, and never from the command's text."""
    time_ms: Count = 0
    """This is set if the call was made well before its commit."""
    serial: Count = 0
    """Events of one author with the same time and serial are one, which a crash had written twice."""

    def _how(self, decision: Decision, duration_ms: int) -> str:
        through = f" from {self.agent or self.client}" if self.agent or self.client else ""
        outcome = f"{decision}, failed" if self.failed else decision
        outcome += f", by rule {self.rule} of {self.policy}" if self.rule else ""
        outcome += "".join(f", {text}" for text in (self.risk, self.grant and f"under the grant {self.grant}") if text)
        return f"{through} ({outcome}, {duration_ms} ms)"


class ToolCalled(ServerUsed, tag="tool.called"):
    server: Name
    tool: Name
    decision: Decision
    duration_ms: int

    def describe(self) -> str:
        return f"called {self.server} {self.program or self.tool}{self._how(self.decision, self.duration_ms)}"


class PromptFetched(ServerUsed, tag="prompt.fetched"):
    server: Name
    prompt: Name
    decision: Decision
    duration_ms: int

    def describe(self) -> str:
        return f"fetched the prompt {self.server} {self.prompt}{self._how(self.decision, self.duration_ms)}"


class ResourceRead(ServerUsed, tag="resource.read"):
    server: Name
    scheme: Name
    """The rest of a URI is an argument, and often a path."""
    decision: Decision
    duration_ms: int

    def describe(self) -> str:
        return f"read a {self.scheme} resource of {self.server}{self._how(self.decision, self.duration_ms)}"


Call = ToolCalled | PromptFetched | ResourceRead


class CallsCounted(Event, tag="calls.counted"):
    """Calls of an agent's own tools that no rule matched, in one quarter of an hour. The time is that of the last."""

    client: Name
    tool: Name
    count: Count
    time_ms: Count
    serial: Count
    program: str = ""
    project: str = ""
    agent: str = ""
    session: str = ""

    def describe(self) -> str:
        return f"ran {self.program or self.tool} {self.count:,} times from {self.agent or self.client}"


class TokensSpent(Event, tag="tokens.spent"):
    client: Name
    model: str
    time_ms: Count
    serial: Count
    tokens: tuple[Count, Count, Count, Count]
    """These are of input, read from a cache, written to one, and of output."""
    microdollars: Count | None = None
    """This is an estimate, and is missing if the model's price is not known."""
    project: str = ""
    session: str = ""
    todo: str = ""

    def describe(self) -> str:
        return f"spent {sum(self.tokens):,} tokens of {self.model} from {self.client}"


class TrialCounted(Event, tag="trial.counted"):
    """All that a device says about a trial on its record. Its latest holds."""

    trial: Name
    calls: Count
    matched: Annotated[tuple[Count, ...], Meta(max_length=512)]
    maybe: Annotated[tuple[Count, ...], Meta(max_length=512)]

    def describe(self) -> str:
        return f"tried the policy of trial {self.trial} on {self.calls:,} calls"


class ApprovalDecided(Event, tag="approval.decided"):
    server: Name
    approved: bool
    definition: str = ""
    """This is the definition's fingerprint, if that is what was decided."""
    tools: Names = ()
    """These are the changed tools, if those were decided. With neither field, it was the server's instructions."""

    def describe(self) -> str:
        what = (
            "the definition"
            if self.definition
            else f"the tools {', '.join(self.tools)}"
            if self.tools
            else "the instructions"
        )
        return f"{'approved' if self.approved else 'rejected'} {what} of {self.server}"


class AuditChanged(Event, tag="audit.changed"):
    level: AuditLevel
    project: str = ""

    def describe(self) -> str:
        calls = {"none": "no", "refused": "only refused", "all": "all"}[self.level]
        return f"now records {calls} calls" + (f" in {self.project}" if self.project else "")


class ActivityDropped(Event, tag="activity.dropped"):
    count: Annotated[int, Meta(ge=1, le=2**53)]

    def describe(self) -> str:
        return f"could not record {self.count:,} of its calls and other activity"


class AgentEvidence(Struct, frozen=True, omit_defaults=True):
    """Days are in UTC, and are all that is shared of the times."""

    cause: str = ""
    hook_called: str = ""
    last_ran: str = ""


class DeviceReported(Event, tag="device.reported"):
    """A device's own word on how it enforces. Its latest holds."""

    version: Name
    policies: str
    """`policy.fingerprint` of those that it has."""
    audit: AuditLevel
    """The lowest among its projects."""
    clients: Annotated[dict[Name, ClientCover], Meta(max_length=64)]
    approvals: Names
    secrets: Names
    """Those that its enabled servers lack."""
    agents: Annotated[dict[Name, AgentEvidence], Meta(max_length=64)] = field(default_factory=dict)
    exceptions: int = 0
    """How many folders its person has exempted."""

    def describe(self) -> str:
        clients = "".join(f", {name} {cover}" for name, cover in self.clients.items())
        waits = ", ".join([*self.approvals, *self.secrets])
        return f"runs hive {self.version} with audit {self.audit}{clients}" + (
            f", and waits for {waits}" if waits else ""
        )


KINDS = (
    CallsCounted,
    TokensSpent,
    TrialCounted,
    ToolCalled,
    PromptFetched,
    ResourceRead,
    ApprovalDecided,
    AuditChanged,
    ActivityDropped,
    DeviceReported,
)
