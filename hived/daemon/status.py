"""`hive status`: the state now, with all that deserves attention, or the state at an event."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import trio
from msgspec import Meta

from hive_protocol.events import event_id, spell
from hived import __version__, reports
from hived.commands import Caller, Who, command
from hived.core.approvals.commands import Approvals
from hived.core.device.device import Device
from hived.core.device.paths import hive_words
from hived.core.log.feed import Feed
from hived.core.log.writer import Writer
from hived.core.wording import counted
from hived.features.files.projects import ProjectFiles
from hived.features.history.backups import Backups
from hived.features.history.conflicts import conflicts
from hived.features.history.past import replica_at
from hived.features.policy import trust
from hived.features.servers import catalog
from hived.features.servers.health import ServerHealth
from hived.features.team import members
from hived.features.team.peers import Peers


class StatusCommands:
    def __init__(
        self,
        writer: Writer,
        device: Device,
        peers: Peers,
        backups: Backups,
        health: ServerHealth,
        approvals: Approvals,
        files: ProjectFiles,
    ) -> None:
        self._writer = writer
        self._device = device
        self._peers = peers
        self._backups = backups
        self._health = health
        self._approvals = approvals
        self._files = files
        self._installed = _installation()

    async def as_file(self, caller: Caller) -> str:
        """`status.json`, which leaves out whatever changes with every event."""
        shown = {
            "workspace": self._writer.replica.workspace.hex(),
            "device": self._device.identity.key.hex(),
            "mcp": self._health.summary(caller),
            "servers": {server["id"]: server["status"] for server in await self._health.list_servers(caller)},
            "peers": [{"name": peer["name"], "connected": peer["connected"]} for peer in self._peers.report()],
            "approvals": [
                {"item": a["item"], "summary": a["summary"]} for a in await self._approvals.approvals(caller)
            ],
            "errors": self._files.errors(caller),
            "warnings": self._all_warnings(caller),
        }
        return json.dumps(shown, indent=2) + "\n"

    @command("changes", Who.ANYONE)
    async def changes(
        self, caller: Caller, *, after: int | None = None, wait: Annotated[float, Meta(ge=0, le=60)] = 10
    ) -> int:
        """A number that differs from `after` once anything has changed, in the log or only here."""
        with trio.move_on_after(wait):
            await self._device.pulse.after(-1 if after is None else after)
        return self._device.pulse.version

    @command("status", Who.ANYONE)
    async def status(self, caller: Caller) -> reports.Status:
        await self._writer.settled()
        replica, settings, key = self._writer.replica, self._device.settings.value, self._device.identity.key
        own = replica.membership.members.get(key)
        return reports.Status(
            workspace=replica.workspace.hex(),
            workspace_name=replica.membership.name or settings.name,
            device=key.hex(),
            device_name=own.name if own else None,
            role=own.role if own and not own.removal and not settings.dismissal else None,
            pid=os.getpid(),
            version=__version__,
            outdated=self._is_outdated(),
            socket=f"ipc://{self._device.folder.socket()}",
            listen=settings.listen,
            events=replica.graph.events,
            heads=sorted(head.hex() for head in replica.graph.heads),
            digest=replica.digest().hex(),
            peers=self._peers.report(),
            mcp=self._health.summary(caller),
            approvals=len(await self._approvals.approvals(caller)),
            errors=self._files.errors(caller),
            conflicts=conflicts(replica),
            unknown_kinds=dict(replica.unreadable()[0]),
            warnings=self._all_warnings(caller),
        )

    def _is_outdated(self) -> bool:
        return _installation() != self._installed

    def _all_warnings(self, caller: Caller) -> list[str]:
        return self._warnings() + self._peers.warnings() + self._backups.warnings() + self._files.warnings(caller)

    def _warnings(self) -> list[str]:
        replica, warnings = self._writer.replica, list(self._writer.widened)
        membership, refusal = replica.membership, self._writer.refusal()
        own = membership.members.get(self._device.identity.key)
        is_viewer = own and own.role == "viewer" and not own.removal and not self._device.settings.value.dismissal
        if refusal and (self._writer.failure or not is_viewer):
            warnings.append(f"{refusal.message}; {refusal.hint}")
        for key in sorted(replica.graph.forked_authors()):
            if not (key in membership.members and membership.members[key].removal):
                warnings.append(
                    f"the history of {membership.name_of(key)} has forked: a restored or copied HIVE_HOME "
                    "wrote before it synced. Both sides are kept. If two machines hold that key, remove it "
                    "and invite each"
                )
        if self._is_outdated():
            warnings.append("hive was upgraded after this daemon started; run `hive up` to replace it")
        skipped, required = replica.unreadable()
        if required:
            warnings.append(f"upgrade hive: tool calls are refused until it can read {', '.join(sorted(required))}")
        elif skipped:
            warnings.append(f"this version skips {counted(skipped.total(), 'event')} that a newer hive may read")
        return warnings

    @command("status.at", Who.ANYONE)
    async def status_at(self, caller: Caller, *, event: str) -> reports.PastState:
        feed = Feed(self._writer.log)
        row, index = feed.find(event)
        entry, past = feed.entry(row, index), await replica_at(self._writer.log, row, index)
        id = spell(event_id(row.stored.commit.id, index))
        return reports.PastState(
            at=reports.Change(id=id, author=entry["author"], time=entry["time"], summary=entry["summary"]),
            events=past.graph.events - (row.end - row.position - index),
            digest=past.digest().hex(),
            members=members.report(past.membership, self._device.identity.key),
            servers=catalog.report(past.state, past.membership),
            trust=trust.report(past.state, past.membership),
            conflicts=conflicts(past),
        )


def _installation() -> int | None:
    """Installers write the command anew, even when the version number stays the same."""
    with suppress(OSError):
        return Path(hive_words()[0]).stat().st_mtime_ns
    return None
