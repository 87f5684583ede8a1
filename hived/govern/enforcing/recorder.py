"""Which calls go into the audit, and with what."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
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
from hived.govern.record.keeping import kept, risks_as_text
from hived.govern.record.store import CallRecord, RecordedCall
from hived.policy.actions import Action, FileUse, Part, ShellCommand
from hived.policy.deciding import NO_OPINION, Ruling

PERSONAL = "(personal)"
_NAME_CHARACTERS = 256
_PROGRAMS = 6


class CallDetail(NamedTuple):
    """What only the private record gets."""

    origin: Literal["hook", "gateway"]
    actions: Sequence[Action]
    thread: str = ""
    folder: Path | None = None
    findings: "CallFindings | None" = None


@dataclass
class CallFindings:
    """What judging a call of an agent's own tools has learnt."""

    is_known_tool: bool
    parts: Sequence[Part] = ()
    branch: str = ""
    risks: Mapping[str, bool] = field(default_factory=dict)


def program_of(detail: CallDetail, ruling: Ruling) -> str:
    """The commands that matter most in a line, by their names in hive's own tables."""
    decided = ruling.part.by if isinstance(ruling.part, FileUse) else ruling.part
    readings = [
        one.reading
        for one in (decided, *(detail.findings.parts if detail.findings else ()))
        if isinstance(one, ShellCommand)
    ]
    notable = [
        one
        for one in readings
        if one.subcommand or one.table.usage.risk or one.table.usage.commands or one.table.usage.query
    ]
    names = [one.name for one in (readings[:1] if isinstance(decided, ShellCommand) else []) + notable if one.name]
    others = (one.name or "other" for one in readings if one.table.usage.operands not in ("text", "runs"))
    return ", ".join(list(dict.fromkeys(names))[:_PROGRAMS]) or next(others, "")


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
        if level == "none" or (level == "refused" and call.decision in MADE and not ruling.grant):
            return
        if is_personal:
            call = ToolCalled(
                PERSONAL, PERSONAL, call.decision, call.duration_ms, client=call.client, failed=call.failed
            )
        call.session, call.project, call.client = caller.session, self._project_name(caller), recordable(call.client)
        call.agent = recordable(caller.agent.name) if caller.agent and caller.agent.id else ""
        if ruling.policy:
            call.policy, call.rule, call.grant = ruling.policy, ruling.rule or 0, ruling.grant
            call.rule_id, call.risk = (
                ruling.exemption.rule_id if ruling.exemption else "",
                ruling.finding.risk if ruling.finding else "",
            )
        self._writer.note(call)

    def keep(self, caller: Caller, event: ToolCalled, ruling: Ruling, detail: CallDetail, *, is_owed: bool) -> None:
        """Put a call into this device's private record."""
        time_ms, found, exemption = now_ms(), detail.findings, ruling.exemption

        def describe() -> RecordedCall:
            text, actions = kept(detail.actions, self._writer.screen.mask)
            return RecordedCall(
                time_ms,
                detail.origin,
                recordable(event.client),
                recordable(detail.thread or caller.conversation),
                printable(str(detail.folder or caller.folder or "")),
                self._project_name(caller),
                self._policies.repository_of(caller),
                event.tool if not found or found.is_known_tool or not is_owed else "other",
                text,
                actions,
                server=event.server,
                agent=recordable(caller.agent.name) if caller.agent and caller.agent.id else "",
                session=caller.session or "",
                decision=event.decision,
                policy=ruling.policy or "",
                rule=ruling.rule or 0,
                rule_id=exemption.rule_id if exemption else "",
                scope=exemption.scope if exemption else "",
                branch=found.branch if found else "",
                program=program_of(detail, ruling),
                risks=risks_as_text(found.risks) if found else None,
                is_owed=is_owed and detail.origin == "hook",
            )

        self._record.add(describe)

    def _project_name(self, caller: Caller) -> str:
        return self._policies.repositories.public_name(caller.project, caller.repository)


def recordable(name: str) -> str:
    return printable(name)[:_NAME_CHARACTERS]
