"""What waits for approval here: a teammate's server, and tools that have changed."""

import functools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from hived.core.approvals.request import ApprovalRequest
from hived.core.device.device import Device
from hived.core.runtime.changes import Topic
from hived.core.wording import counted
from hived.features.servers import launches
from hived.features.servers.definitions import difference, lines
from hived.features.servers.pins import Pins, Tools
from hived.features.servers.servers import Server, Servers
from hived.features.servers.upstream.supervisor import Supervisor


class ServerApprovals:
    def __init__(
        self,
        servers: Servers,
        supervisor: Supervisor,
        pins: Pins,
        device: Device,
        own_sessions: Callable[[], Iterable[str]],
    ) -> None:
        self._servers = servers
        self._supervisor = supervisor
        self._own_sessions = own_sessions
        self._pins = pins
        self._secrets = device.secrets
        topics = (Topic.SERVERS, Topic.TOOLS, Topic.SECRETS, Topic.SESSIONS)
        self._cached = device.changes.cached(topics, lambda: list(self._waiting()))

    async def waiting(self) -> list[ApprovalRequest]:
        return self._cached()

    def _waiting(self) -> Iterator[ApprovalRequest]:
        scopes = [None, *self._own_sessions()]
        for server in self._servers.all():
            if self._servers.is_approved(server):
                yield from self._changed_tools(server)
            elif any(self._servers.is_on(server, scope) for scope in scopes):
                verb = "run" if server.definition.transport == "stdio" else "connect to"
                yield ApprovalRequest(
                    f"server:{server.id}",
                    f"{verb} {server.id} ({server.definition.target()})",
                    self.preview(server),
                    functools.partial(self._grant, server),
                    missing_secrets=launches.missing(server.id, self._servers.runnable(server), self._secrets),
                )

    def preview(self, server: Server) -> str:
        """Exactly what would run, and what it would be given."""
        own = self._servers.own
        earlier, runnable = (own.approved.get(server.id), self._servers.runnable(server))
        shown = [f"{server.id}, installed by {self._servers.installer(server)}:"]
        if earlier and earlier != server.definition:
            shown += ["It has changed since you approved it.", difference(earlier, server.definition)]
        else:
            shown += [f"  {line}" for line in lines(server.definition)]
        if runnable != server.definition:
            shown += ["With your override:", difference(server.definition, runnable)]
        for name, source in launches.sources(server.id, runnable, self._secrets).items():
            shown.append(f"It would receive {name}, {f'from {source}' if source else 'which is not set here'}.")
        return "\n".join(shown)

    async def _grant(self, server: Server, folder: Path | None) -> list[str]:
        await self._servers.approve(server)
        return await self._supervisor.start(server, folder)

    def _changed_tools(self, server: Server) -> Iterator[ApprovalRequest]:
        pins = self._pins
        offered = (tool for instance in self._supervisor.instances(server.id) for tool in instance.tools.values())
        if held := {tool["name"]: tool for tool in offered if pins.holds(server.id, tool)}:
            yield ApprovalRequest(
                f"tools:{server.id}",
                f"{server.id} has {counted(len(held), 'new or changed tool')}",
                pins.difference(server.id, held),
                functools.partial(self._pin, server.id, held),
            )

    async def _pin(self, id: str, tools: Tools, folder: Path | None) -> list[str]:
        await self._pins.pin(id, tools)
        return []
