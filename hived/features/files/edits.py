"""The parts of a save that wait for approval, because an agent can write these files too."""

import functools
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from hive_protocol.draft import Draft
from hive_protocol.projections import catalog, trust
from hive_protocol.projections.catalog import Definition, McpEnabled, McpRemoved
from hive_protocol.projections.trust import Level, TrustChanged
from hive_protocol.registers import View
from hived.core.approvals.request import ApprovalRequest
from hived.core.device.device import Device
from hived.core.log.writer import Writer
from hived.features.servers.approvals import ServerApprovals
from hived.features.servers.servers import Servers
from hived.features.servers.upstream.supervisor import Supervisor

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
        write = trust.setting(view, TrustChanged.table, self.server, self.tool, self.session)
        return (write.event.level if write else None) == self.was

    def event(self, view: View) -> TrustChanged:
        return TrustChanged(self.server, self.tool, self.session, self.level)

    def __str__(self) -> str:
        where = f"{self.server} {self.tool}{catalog.in_session(self.session)}"
        return f"change {where} from {self.was or 'unset'} to {self.level or 'unset'}"


Change = Enable | Remove | Widen


def _is_installed(view: View, server: str, definition: Definition) -> bool:
    install = catalog.installation(view, server)
    return bool(install and install.event.definition == definition)


class _Edit(Struct):
    file: str
    changes: list[Change]


class _Stored(Struct):
    last: int = 0
    held: dict[int, _Edit] = {}


class HeldEdits:
    def __init__(
        self,
        writer: Writer,
        device: Device,
        servers: Servers,
        server_approvals: ServerApprovals,
        supervisor: Supervisor,
    ) -> None:
        self._writer = writer
        self._stored = device.document("edits", _Stored)
        self._servers = servers
        self._server_approvals = server_approvals
        self._supervisor = supervisor

    def hold(self, file: str, changes: Sequence[Change]) -> None:
        known = [change for edit in self._stored.value.held.values() for change in edit.changes]
        if fresh := [change for change in changes if change not in known]:
            with self._stored.edit() as stored:
                stored.last += 1
                stored.held = dict([*stored.held.items(), (stored.last, _Edit(file, fresh))][-HELD_EDITS:])

    def waiting(self) -> Iterator[ApprovalRequest]:
        for number, edit in list(self._stored.value.held.items()):
            if due := [change for change in edit.changes if change.is_due(self._writer.replica.state)]:
                previews = [
                    self._server_approvals.preview(self._servers.get(c.server)) for c in due if isinstance(c, Enable)
                ]
                yield ApprovalRequest(
                    f"edit:{number}",
                    f"an edit of {edit.file} would {', '.join(map(str, due))}",
                    "\n".join([f"An edit of {edit.file} would:", *(f"  {change}" for change in due), *previews]),
                    functools.partial(self._grant, number, due),
                    functools.partial(self._drop, number),
                )
            else:
                self._drop(number)  # overtaken by a later change

    async def _grant(self, number: int, changes: list[Change], folder: Path | None) -> list[str]:
        def append(draft: Draft) -> list[Change]:
            due = [change for change in changes if change.is_due(draft)]
            for change in due:
                draft.append(change.event(draft))
            return due

        done, notes = await self._writer.append(append), []
        self._drop(number)
        for change in done:
            server = self._servers.find(change.server)
            if isinstance(change, Enable) and server and server.definition == change.definition:
                self._servers.approve(server)
                notes += await self._supervisor.start(server, folder)
        return notes

    def _drop(self, number: int) -> None:
        with self._stored.edit() as stored:
            stored.held.pop(number, None)
