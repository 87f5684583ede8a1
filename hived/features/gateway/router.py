"""Which servers and tools a client gets, and which server a name belongs to."""

from collections.abc import Iterable, Mapping

import trio

from hived.api.errors import HiveError
from hived.core.rpc import Json, as_object
from hived.features.gateway import names
from hived.features.gateway.context import ClientContext
from hived.features.servers.servers import Server, Servers
from hived.features.servers.upstream.instance import ServerInstance
from hived.features.servers.upstream.supervisor import Supervisor

PATIENCE_S = 8.0
"""How long after a server's start a listing waits for it. Its arrival is announced as a list change."""
PINNED_PATIENCE_S = 1.0


class ToolRouter:
    def __init__(self, servers: Servers, supervisor: Supervisor) -> None:
        self.servers = servers
        self.supervisor = supervisor

    def obstacle(self, context: ClientContext, server: Server) -> HiveError | None:
        id, session = server.id, context.caller.session
        if not self.servers.is_on(server, session):
            scope = f" --session {session}" if session and self.servers.is_on(server) else ""
            return HiveError(f"{id} is disabled", f"to turn it on, the user can run `hive mcp enable {id}{scope}`")
        if not self.servers.is_approved(server):
            return HiveError(f"{id} is not approved on this device", f"the user can run `hive approve server:{id}`")
        if not context.may_use(runtimes := server.definition.allowed_in_runtimes):
            hint = "if this is one of them, the user can run `hive connect CLIENT` to say so"
            return HiveError(f"{id} is allowed only in these runtimes: {', '.join(runtimes)}", hint)
        return None

    def instance(self, context: ClientContext, server: Server) -> ServerInstance:
        if obstacle := self.obstacle(context, server):
            raise obstacle
        return self.supervisor.use(server, context.caller.folder, context.caller.session)

    def instances(self, context: ClientContext) -> list[ServerInstance]:
        usable = (s for s in self.servers.all() if context.only in (None, s.id) and not self.obstacle(context, s))
        return [self.instance(context, server) for server in usable]

    async def started(self, context: ClientContext, *, pins_will_do: bool = False) -> list[ServerInstance]:
        """Deadlines count from each server's start, so a stuck one costs its wait only once."""
        instances = self.instances(context)
        for instance in instances:
            is_known = pins_will_do and self.supervisor.pins.of(instance.id) is not None
            with trio.move_on_at(instance.created_s + (PINNED_PATIENCE_S if is_known else PATIENCE_S)):
                await instance.settled()
        return instances

    def known_tools(self, instance: ServerInstance) -> Mapping[str, Json]:
        pinned = self.supervisor.pins.of(instance.id) if instance.status == "starting" else None
        return instance.tools or pinned or {}

    def tools(self, context: ClientContext) -> list[Json]:
        return [
            # One tool without a proper schema would make a strict client drop the whole list.
            tool
            | {
                "name": context.name_for(instance.id, name),
                "inputSchema": {"type": "object"} | as_object(tool.get("inputSchema")),
            }
            for instance in self.instances(context)
            for server in [self.servers.get(instance.id)]
            for name, tool in self.known_tools(instance).items()
            if self.servers.level(server, name, context.caller.session) != "deny"
            and not self.supervisor.pins.holds(server.id, tool)
            and (is_read_only(tool) or not context.is_read_only)
        ]

    def owners(self, context: ClientContext, name: str) -> Iterable[tuple[Server, str | None]]:
        """The servers that a name may belong to, each with its own name for it if that is plain to see."""
        if parts := (context.only, name) if context.only else names.split(name):
            server = self.servers.find(parts[0])
            return [(server, parts[1])] if server else []
        return [(server, None) for server in self.servers.all() if name.startswith(names.stem(server.id))]

    async def find_tool(self, context: ClientContext, name: str) -> tuple[Server, str] | None:
        for server, own in self.owners(context, name):
            if own is not None:
                return server, own
            known = set(self.supervisor.pins.of(server.id) or ())
            if not self.obstacle(context, server):
                await (instance := self.instance(context, server)).settled()
                known |= instance.tools.keys()
            for own in known:
                if names.offered(server.id, own) == name:
                    return server, own
        return None


def is_read_only(tool: Json) -> bool:
    return as_object(tool.get("annotations")).get("readOnlyHint") is True
