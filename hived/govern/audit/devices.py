"""What each device last said about itself, and where that falls short."""

from hive_protocol.events import spell
from hive_protocol.membership import Member
from hive_protocol.projections import ACTIVITY, policy
from hive_protocol.projections.calls import AUDIT_LEVELS, AgentEvidence, DeviceReported
from hived.core.core import Core
from hived.core.log.feed import Feed
from hived.govern.enforcing.policies import Policies
from hived.team.history.index import LogIndex

_COVER = {"bypasses": "{} reaches the team's servers without the gateway", "unguarded": "{} is not guarded"}


class Devices:
    def __init__(self, core: Core, policies: Policies, index: LogIndex) -> None:
        self._replica = core.writer.replica
        self._log = core.writer.log
        self._policies = policies
        self._index = index

    @property
    def is_catching_up(self) -> bool:
        """Whether asking for the reports now would index a history that is still pouring in."""
        return self._index.is_far_behind

    async def reports(self) -> dict[bytes, DeviceReported]:
        select = "SELECT position FROM reports WHERE author = ? ORDER BY seq DESC, position DESC LIMIT 1"
        found: dict[bytes, DeviceReported] = {}
        keys = [member.key for member in self._writers()]
        latest = await self._index.read(lambda db: {key: db.execute(select, (key,)).fetchone() for key in keys})
        for key, position in ((key, row[0]) for key, row in latest.items() if row):
            if row := self._log.store.row_at(position):
                (event,) = ACTIVITY.read([row.commit.records[position - row.position]])
                found |= {key: event} if isinstance(event, DeviceReported) else {}
        return found

    def _writers(self) -> list[Member]:
        return [member for member in self._replica.membership.present() if not member.is_shared]

    def has_current_policy(self, report: DeviceReported) -> bool:
        return report.policies == policy.fingerprint(self._replica.state)

    def shortfalls(self, report: DeviceReported | None) -> list[str]:
        """Waiting for an approval or a secret is none: that keeps a server off, and lets nothing through."""
        if report is None:
            return ["it has not reported yet, or runs hive 0.1"]
        required = self._policies.required_audit()
        is_low = AUDIT_LEVELS.index(report.audit) < AUDIT_LEVELS.index("all" if required == "none" else required)
        return [
            *(["it does not have the current policy"] if not self.has_current_policy(report) else []),
            *([f"its audit is turned down to {report.audit}"] if is_low else []),
            *(
                _COVER[cover].format(client)
                + _evidence(report.agents.get(client), ":" if cover == "unguarded" else ", and")
                for client, cover in report.clients.items()
                if cover in _COVER
            ),
        ]

    async def blind_spots(self, since_ms: int) -> list[str]:
        """Whose calls may be missing from the audit, by their latest word."""
        reports = await self.reports()
        names = [
            member.name
            for member in self._writers()
            if not (report := reports.get(member.key)) or report.audit != "all" or "bypasses" in report.clients.values()
        ]
        jobs = sorted(member.name for member in self._replica.membership.present() if member.is_shared)
        gone = sorted({member.name for member in self._removed_since(since_ms) if not member.is_shared})
        return [
            *([f"the last calls by {', '.join(gone)} may not have arrived before the removal"] if gone else []),
            *([f"calls by {', '.join(sorted(names))} may be missing; see `hive members check`"] if names else []),
            *(
                [f"calls by the CI jobs of {', '.join(jobs)} are not in the log; each job has its own file"]
                if jobs
                else []
            ),
        ]

    def _removed_since(self, since_ms: int) -> list[Member]:
        members = self._replica.membership.members
        return [
            member
            for member in members.values()
            if member.removal and Feed(self._log).find(spell(member.removal.id))[0].commit.header.time_ms >= since_ms
        ]


def _evidence(agent: AgentEvidence | None, joint: str) -> str:
    if not (agent and agent.cause):
        return ""
    called = f"last called on {agent.hook_called}" if agent.hook_called else "has never called"
    return f"{joint} {agent.cause}" + (
        f" (it ran on {agent.last_ran}, and its hook {called})" if agent.last_ran else ""
    )
