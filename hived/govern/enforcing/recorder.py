"""Which calls go into the audit, and with what."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from hive_protocol.projections.calls import AUDIT_LEVELS, MADE, AuditChanged, AuditLevel, Call, ToolCalled
from hived.api.caller import Caller
from hived.api.errors import HiveError
from hived.base.wording import printable
from hived.core.config.projects import Configs
from hived.core.device.private import PrivateStore
from hived.core.log.log import now_ms
from hived.core.log.writer import Writer
from hived.govern.enforcing.policies import Policies
from hived.govern.record.keeping import kept
from hived.govern.record.store import CallRecord, RecordedCall
from hived.policy.actions import Action
from hived.policy.deciding import NO_OPINION, Ruling

PERSONAL = "(personal)"
_NAME_CHARACTERS = 256


class CallDetail(NamedTuple):
    """What only the private record gets."""

    origin: Literal["hook", "gateway"]
    actions: Sequence[Action]
    thread: str = ""
    folder: Path | None = None


class Recorder:
    def __init__(
        self, writer: Writer, private: PrivateStore, configs: Configs, policies: Policies, record: CallRecord
    ) -> None:
        self._record = record
        self._writer = writer
        self._configs = configs
        self._policies = policies
        self._stored = private.table("audit levels", str)
        self._announced = dict(self._stored)

    async def level(self, project: Path | None) -> AuditLevel:
        """Asked before each call, so that none goes unrecorded before the log says why."""
        wanted = (await self._configs.of(project)).audit.calls
        level = wanted if wanted == "all" else max(wanted, self._policies.required_audit(), key=AUDIT_LEVELS.index)
        if level != self._announced.get(str(project), "all"):
            self._announced[str(project)] = level
            self._writer.note(AuditChanged(level, self._project_name(Caller(project))))
            with suppress(HiveError):
                await self._stored.put({str(project): level})
        return level

    def record(
        self, level: AuditLevel, caller: Caller, call: Call, ruling: Ruling = NO_OPINION, *, is_personal: bool = False
    ) -> None:
        """A personal server is its owner's business. If a policy requires the audit, a call to one is only counted."""
        level = self._policies.required_audit() if is_personal else level
        if level == "none" or (level == "refused" and call.decision in MADE):
            return
        if is_personal:
            call = ToolCalled(
                PERSONAL, PERSONAL, call.decision, call.duration_ms, client=call.client, failed=call.failed
            )
        call.session, call.project, call.client = caller.session, self._project_name(caller), recordable(call.client)
        call.agent = recordable(caller.agent.name) if caller.agent and caller.agent.id else ""
        if ruling.policy and ruling.level != "allow":
            call.policy, call.rule = ruling.policy, ruling.rule or 0
        self._writer.note(call)

    def keep(self, caller: Caller, event: ToolCalled, ruling: Ruling, detail: CallDetail) -> None:
        """Put a call into this device's private record."""
        time_ms = now_ms()

        def describe() -> RecordedCall:
            text, actions = kept(detail.actions, self._writer.screen.mask)
            return RecordedCall(
                time_ms,
                detail.origin,
                recordable(event.client),
                recordable(detail.thread),
                printable(str(detail.folder or caller.folder or "")),
                self._project_name(caller),
                self._policies.repository_of(caller),
                event.tool,
                text,
                actions,
                server=event.server,
                agent=recordable(caller.agent.name) if caller.agent and caller.agent.id else "",
                session=caller.session or "",
                decision=event.decision,
                policy=ruling.policy or "",
                rule=ruling.rule or 0,
            )

        self._record.add(describe)

    def _project_name(self, caller: Caller) -> str:
        return self._policies.repositories.public_name(caller.project, caller.repository)


def recordable(name: str) -> str:
    return printable(name)[:_NAME_CHARACTERS]
