"""The audit trail of tool calls. It is activity: no state depends on it."""

from typing import Literal

from hive_protocol.events import Event, Name

Decision = Literal["allowed", "approved", "denied", "rejected", "expired", "unavailable"]


class ToolCalled(Event, tag="tool.called"):
    """Never holds arguments or results."""

    server: Name
    tool: Name
    decision: Decision
    duration_ms: int
    client: str = ""
    session: Name | None = None
    failed: bool = False
    policy: str = ""
    rule: int = 0
    """The number, from 1, of the policy's rule that refused or held it."""

    def describe(self) -> str:
        through = f" from {self.client}" if self.client else ""
        outcome = f"{self.decision}, failed" if self.failed else self.decision
        outcome += f", by rule {self.rule} of {self.policy}" if self.rule else ""
        return f"called {self.server} {self.tool}{through} ({outcome}, {self.duration_ms} ms)"
