"""Acting on a ruling: refusing, or asking a person."""

from hive_protocol.projections.calls import Decision
from hived.api.approvals import HOLD_S
from hived.api.errors import HiveError
from hived.core.approvals.pending import PendingCalls
from hived.core.log.writer import Writer
from hived.core.runtime.changes import Changes, Topic
from hived.govern.enforcing.policies import Policies
from hived.govern.enforcing.refusals import denial, remedy
from hived.policy.deciding import Ruling


class RefusedCallError(HiveError):
    def __init__(self, decision: Decision, ruling: Ruling, error: HiveError) -> None:
        super().__init__(error.message, error.hint)
        self.decision = decision
        self.ruling = ruling


class Enforcer:
    def __init__(self, writer: Writer, changes: Changes, policies: Policies) -> None:
        self.pending = PendingCalls(changes)
        self._writer = writer
        self._policies = policies
        self._unreadable = changes.cached([Topic.TRUST, Topic.POLICY], lambda: writer.replica.unreadable()[1])

    def refuse_if_denied(self, subject: str, ruling: Ruling) -> None:
        if ruling.level == "deny":
            raise RefusedCallError("denied", ruling, denial(subject, ruling, self._policies.cause(ruling)))

    def require_current_rules(self) -> None:
        if unreadable := self._unreadable():
            raise HiveError(f"this hive cannot read the team's {min(unreadable)} events", "the user must upgrade hive")
        if failure := self._writer.failure:
            raise HiveError(
                f"hive cannot store the team's rules or its audit ({failure}), so it refuses tool calls",
                "the user can free some disk space, and hive resumes by itself",
            )

    async def ask(self, subject: str, summary: str, shown: str, ruling: Ruling) -> None:
        """Returns only on a yes."""
        why = f"\nIt is held because {self._policies.cause(ruling)}." * bool(ruling.policy)
        answer, item = await self.pending.hold(summary, shown + why)
        if answer == "rejected":
            raise RefusedCallError(
                answer, ruling, HiveError(f"the user rejected {subject}", "ask them what to do instead")
            )
        if answer == "expired":
            cause = f"it is held because {self._policies.cause(ruling)}" if ruling.policy else f"or {remedy(ruling)}"
            error = HiveError(
                f"nobody approved {item}, {subject}, within {HOLD_S} s",
                f"try again while the user runs `hive approve`; {cause}",
            )
            raise RefusedCallError(answer, ruling, error)
