"""The servers as this device sees them: the team's catalog under its owner's own settings and approvals."""

import shlex
from typing import NamedTuple

from hive_protocol.projections import catalog, trust
from hive_protocol.projections.catalog import Definition, McpEnabled, McpInstalled
from hive_protocol.projections.trust import EVERY_TOOL, STRICTNESS, Level
from hive_protocol.registers import View
from hived.api.caller import Caller
from hived.api.errors import HiveError, nearest
from hived.core.device.device import Device
from hived.core.log.writer import Writer
from hived.core.runtime.changes import Topic
from hived.features.servers.launches import ServerValues
from hived.features.servers.personal import PersonalSettings


class Server(NamedTuple):
    id: str
    definition: Definition
    author: bytes | None
    """None for a personal server, which hides a team's of the same id."""


class Servers:
    def __init__(self, writer: Writer, device: Device) -> None:
        self.personal = device.private.document("servers", PersonalSettings(), Topic.SERVERS)
        self._replica = writer.replica
        self._secrets = device.secrets
        self._terminals = device.terminals

    def find(self, id: str) -> Server | None:
        if own := self.own.servers.get(id):
            return Server(id, own, None)
        write = catalog.installation(self._replica.state, id)
        return Server(id, write.event.definition, write.author) if write else None

    def get(self, id: str) -> Server:
        if server := self.find(id):
            return server
        known = (server.id for server in self.all())
        raise HiveError(f"there is no server {id}", nearest(id, known, "see `hive mcp list`, or `hive mcp install` it"))

    def all(self) -> list[Server]:
        team = (id for (id,) in self._replica.state.registers(McpInstalled.table))
        return [server for id in sorted({*team, *self.own.servers}) if (server := self.find(id))]

    def is_on(self, server: Server, session: str | None = None) -> bool:
        personal, state = self.personal.value, self._replica.state
        if server.id in personal.off:
            return False
        if server.author is None:
            return server.id in personal.on
        if session and (own := catalog.switch(state, server.id, session)) is not None:
            return own
        if server.id in personal.on and personal.on[server.id] == self.team_writes(server.id):
            return True
        return catalog.is_enabled(state, server.id)

    def team_writes(self, id: str) -> list[bytes]:
        state = self._replica.state
        return [w.id for w in (*state.live(McpInstalled.table, (id,)), *state.live(McpEnabled.table, (id, None)))]

    def is_approved(self, server: Server) -> bool:
        return self.own.approved.get(server.id) == server.definition

    async def approve(self, server: Server) -> None:
        async with self.personal.edit() as personal:
            personal.approved[server.id] = server.definition

    def runnable(self, server: Server) -> Definition:
        """The definition with this device's override."""
        override = self.own.overrides.get(server.id)
        return override.applied_to(server.definition) if override else server.definition

    def values(self, server: Server, caller: Caller) -> ServerValues:
        return ServerValues(server.id, self.runnable(server), self._secrets, self._terminals.of_caller(caller))

    def level(self, server: Server, tool: str, session: str | None, view: View | None = None) -> Level:
        """The team's word binds a personal server too, or its id would be a way around a lock."""
        level = trust.level(view or self._replica.state, server.id, tool, session)
        if server.author is None and (own := self.own.trust.get(server.id)):
            return max(level, own.get(tool) or own.get(EVERY_TOOL, "allow"), key=STRICTNESS.index)
        return level

    def remedy(self, server: Server, tool: str, session: str | None) -> str:
        """The command that would lift a denial."""
        ruling = trust.ruling(self._replica.state, server.id, tool, session)
        if ruling is None or ruling.event.level != "deny":
            return f"the user can run `{shlex.join(['hive', 'trust', 'allow', server.id, tool])}`"
        event, author = ruling.event, self._replica.membership.name_of(ruling.author)
        words = ["unset", server.id, event.tool, "--lock"] if event.admin_only else ["allow", server.id, tool]
        line = shlex.join(["hive", "trust", *words, *(["--session", event.session] if event.session else [])])
        return f"{author} {event.describe()}, and {'an admin' if event.admin_only else 'the user'} can run `{line}`"

    def installer(self, server: Server) -> str:
        return self._replica.membership.name_of(server.author) if server.author else "this device"

    @property
    def own(self) -> PersonalSettings:
        """What this device says about servers, now."""
        return self.personal.value
