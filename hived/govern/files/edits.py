"""The parts of a save that wait for approval, because an agent can write these files too."""

import functools
from collections.abc import Sequence

from msgspec import Struct

from hive_protocol.draft import Draft
from hive_protocol.projections import catalog, trust
from hive_protocol.projections.catalog import Definition, McpEnabled, McpRemoved
from hive_protocol.projections.trust import Level, TrustSetting
from hive_protocol.registers import View
from hived.api.caller import Caller
from hived.api.errors import HiveError
from hived.core.approvals.request import ApprovalRequest
from hived.core.device.device import Device
from hived.core.log.writer import Writer
from hived.core.runtime.changes import Topic
from hived.govern.servers.feature import ServersFeature

HELD_EDITS = 256


class Enable(Struct, tag=True):
    server: str
    definition: Definition

    def is_due(self, view: View) -> bool:
        return _is_installed(view, self.server, self.definition) and not catalog.is_enabled(view, self.server)

    def event(self, view: View) -> McpEnabled:
        install = catalog.installation(view, self.server)
        assert install
        return McpEnabled(self.server, None, install.id)

    def __str__(self) -> str:
        return f"enable {self.server}"


class Remove(Struct, tag=True):
    server: str
    definition: Definition

    def is_due(self, view: View) -> bool:
        return _is_installed(view, self.server, self.definition)

    def event(self, view: View) -> McpRemoved:
        return McpRemoved(self.server)

    def __str__(self) -> str:
        return f"remove {self.server}"


class Widen(Struct, tag=True):
    server: str
    tool: str
    session: str | None
    was: Level | None
    level: Level | None

    def is_due(self, view: View) -> bool:
        return trust.level_set(view, self.server, self.tool, self.session) == self.was

    def event(self, view: View) -> TrustSetting:
        return trust.changing(view, self.server, self.tool, self.session, self.level)

    def __str__(self) -> str:
        where = f"{self.server} {self.tool}{catalog.in_session(self.session)}"
        return f"change {where} from {self.was or 'unset'} to {self.level or 'unset'}"


HeldChange = Enable | Remove | Widen


def _is_installed(view: View, server: str, definition: Definition) -> bool:
    install = catalog.installation(view, server)
    return bool(install and install.event.definition == definition)


class _Edit(Struct):
    file: str
    changes: list[HeldChange]


class _Stored(Struct):
    last: int = 0
    held: dict[int, _Edit] = {}


class HeldEdits:
    def __init__(self, writer: Writer, device: Device, servers: ServersFeature) -> None:
        self._writer = writer
        self._replica = writer.replica
        self._stored = device.private.document("edits", _Stored(), Topic.APPROVALS)
        self._servers = servers.servers
        self._server_approvals = servers.server_approvals
        self._supervisor = servers.supervisor
        self._terminals = device.terminals

    async def hold(self, file: str, changes: Sequence[HeldChange]) -> None:
        if not changes:
            return
        async with self._stored.edit() as stored:
            known = {repr(change) for edit in stored.held.values() for change in edit.changes}
            if fresh := [change for change in changes if repr(change) not in known]:
                stored.last += 1
                stored.held = dict([*stored.held.items(), (stored.last, _Edit(file, fresh))][-HELD_EDITS:])

    async def waiting(self) -> list[ApprovalRequest]:
        return [
            self._request(number, edit.file, due) for number, edit in self._held().items() if (due := self._due(edit))
        ]

    async def drop_overtaken(self) -> None:
        """An edit that a later change has overtaken must not come back if that change is undone."""
        for number in [number for number, edit in self._held().items() if not self._due(edit)]:
            await self._drop(number)

    def _held(self) -> dict[int, _Edit]:
        return self._stored.value.held

    def _due(self, edit: _Edit) -> list[HeldChange]:
        return [change for change in edit.changes if change.is_due(self._replica.state)]

    def _request(self, number: int, file: str, due: list[HeldChange]) -> ApprovalRequest:
        person = Caller(environment=self._terminals.latest())
        previews = [
            self._server_approvals.preview(self._servers.get(c.server), person) for c in due if isinstance(c, Enable)
        ]
        return ApprovalRequest(
            f"edit:{number}",
            f"an edit of {file} would {', '.join(map(str, due))}",
            "\n".join([f"An edit of {file} would:", *(f"  {change}" for change in due), *previews]),
            functools.partial(self._grant, number, due),
            functools.partial(self._drop, number),
        )

    async def _grant(self, number: int, changes: list[HeldChange], approver: Caller) -> list[str]:
        def append(draft: Draft) -> list[HeldChange]:
            for id in (change.server for change in changes if isinstance(change, Enable)):
                if not self._servers.may_choose() or self._servers.is_proposal(self._servers.get(id)):
                    raise HiveError("the team's policy leaves servers to admins", f"one can run `hive mcp enable {id}`")
            due = [change for change in changes if change.is_due(draft)]
            for change in due:
                draft.append(change.event(draft))
            return due

        done, notes = await self._writer.append(append), []
        await self._drop(number)
        for change in done:
            server = self._servers.find(change.server)
            if isinstance(change, Enable) and server and server.latest.definition == change.definition:
                await self._server_approvals.approve(server)
                notes += await self._supervisor.start(server.latest, approver)
        return notes

    async def _drop(self, number: int) -> None:
        async with self._stored.edit() as stored:
            stored.held.pop(number, None)
