"""Which servers and tools a client gets, and which server a name belongs to."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from weakref import WeakKeyDictionary

import trio

from hived.api.errors import HiveError
from hived.base.rpc import Json
from hived.clients import tool_names
from hived.core.runtime.changes import Changes, Topic
from hived.govern.enforcing.policies import Policies
from hived.govern.gateway.context import ClientContext
from hived.govern.gateway.gate import ToolGate
from hived.govern.servers.feature import ServersFeature
from hived.govern.servers.servers import Server
from hived.govern.servers.upstream.instance import ServerInstance
from hived.govern.servers.upstream.listings import CheckedTool, check_tool

PATIENCE_S = 8.0
"""How long after a server's start a listing waits for it. Its arrival is announced as a list change."""
KNOWN_PATIENCE_S = 1.0
LISTED = (Topic.SERVERS, Topic.TRUST, Topic.POLICY, Topic.TOOLS)
"""What a client's lists depend on."""


class ToolRouter:
    def __init__(self, servers: ServersFeature, gate: ToolGate, policies: Policies, changes: Changes) -> None:
        self._gate = gate
        self._policies = policies
        self._servers = servers.servers
        self._supervisor = servers.supervisor
        self._approved_tools = servers.approved_tools
        self._changes = changes
        self._listings: WeakKeyDictionary[ServerInstance, dict[object, tuple[int, list[Json]]]] = WeakKeyDictionary()

    def connected(self, context: ClientContext) -> AbstractContextManager[None]:
        return self._supervisor.connected(context.caller)

    async def instructions(self, context: ClientContext) -> Json:
        """The instructions for a greeting. A server that is still starting is taken to say what it said before."""
        texts = {}
        for instance in await self.started(context, known_will_do=True):
            text = (
                instance.instructions if instance.connection else self._approved_tools.instructions(instance.id) or ""
            )
            if text.strip() and not self._approved_tools.instructions_need_approval(instance.id, text):
                texts[instance.id] = text
        labelled = (
            text if context.only else f"## {id} (the tools {tool_names.pattern(id)})\n{text}"
            for id, text in texts.items()
        )
        return {"instructions": "\n\n".join(labelled)} if texts else {}

    def obstacle(self, context: ClientContext, server: Server) -> HiveError | None:
        id, session = server.id, context.caller.session
        repository = self._policies.repository_of(context.caller)
        if prohibition := self._servers.prohibition(server, repository):
            return prohibition
        if not self._servers.is_on(server, session, repository):
            return HiveError(f"{id} is disabled", self._how_to_enable(server, session, repository))
        if not self._servers.is_approved(server):
            return HiveError(f"{id} is not approved on this device", f"the user can run `hive approve server:{id}`")
        if self._supervisor.has_ended(session):
            return HiveError(f"the session {session} has ended", "the user can start this client again elsewhere")
        if not context.may_use(runtimes := server.definition.allowed_in_runtimes):
            hint = "if this is one of them, the user can run `hive connect CLIENT` to say so"
            return HiveError(f"{id} is allowed only in these runtimes: {', '.join(runtimes)}", hint)
        return None

    def _how_to_enable(self, server: Server, session: str | None, repository: str) -> str:
        servers, line = self._servers, f"hive mcp enable {server.id}"
        if session and servers.is_on(server, None, repository):
            return f"to turn it on, the user can run `{line} --session {session}`"
        if server.author is None or server.id in servers.own.off:
            return f"to turn it on, the user can run `{line} --local`"
        line += " --project" if servers.is_on(server) else ""
        who = "the user" if servers.may_choose() else "an admin"
        return f"{who} can run `{line}`, which turns it on for the whole team"

    def instance(self, context: ClientContext, server: Server) -> ServerInstance:
        if obstacle := self.obstacle(context, server):
            raise obstacle
        return self._supervisor.use(server, context.caller, context.capabilities)

    def instances(self, context: ClientContext) -> list[ServerInstance]:
        usable = (s for s in self._servers.all() if context.includes(s.id) and not self.obstacle(context, s))
        return [self.instance(context, server) for server in usable]

    async def started(self, context: ClientContext, *, known_will_do: bool = False) -> list[ServerInstance]:
        """Deadlines count from each server's start, so a stuck one costs its wait only once."""
        instances = self.instances(context)
        for instance in instances:
            is_known = known_will_do and self._approved_tools.instructions(instance.id) is not None
            with trio.move_on_at(instance.created_s + (KNOWN_PATIENCE_S if is_known else PATIENCE_S)):
                await instance.settled()
        return instances

    def known_tools(self, instance: ServerInstance) -> dict[str, tuple[Json, CheckedTool]]:
        """Each as its server lists it, and as it is offered."""
        if instance.tools or instance.status != "starting":
            return {name: (tool, instance.checked[name]) for name, tool in instance.tools.items()}
        return {
            name: (tool, check_tool(tool, can_run_tasks=True))
            for name, tool in (self._approved_tools.of(instance.id) or {}).items()
        }

    def tools(self, context: ClientContext) -> list[list[Json]]:
        """One list for each server. It stays the same object until it changes, and clients that are alike share it."""
        return [listing for instance in self.instances(context) if (listing := self._listing(context, instance))]

    def _listing(self, context: ClientContext, instance: ServerInstance) -> list[Json]:
        by_kind, kind = (
            self._listings.setdefault(instance, {}),
            (context.caller.session, context.is_read_only, context.only),
        )
        version, (known_version, known) = self._changes.version_of(instance.id, LISTED), by_kind.get(kind, (-1, []))
        if version != known_version:
            fresh = self._offered(context, instance)
            by_kind[kind] = version, known if fresh == known else fresh
        return by_kind[kind][1]

    def _offered(self, context: ClientContext, instance: ServerInstance) -> list[Json]:
        id, situation = instance.id, self._policies.situation(context.caller)
        return [
            checked.offered | {"name": context.name_for(id, name)}
            for name, (tool, checked) in self.known_tools(instance).items()
            if checked.offered
            and self._gate.ruling(situation, id, name, tool).level != "deny"
            and not self._gate.bar(context, id, tool)
        ]

    def owners(self, context: ClientContext, name: str) -> Iterable[tuple[Server, str | None]]:
        """The servers that a name may belong to, each with its own name for it if that is plain to see."""
        if parts := (context.only, name) if context.only else tool_names.split(name):
            server = self._servers.find(parts[0])
            return [(server, parts[1])] if server and context.includes(server.id) else []
        return [
            (server, None)
            for server in self._servers.all()
            if context.includes(server.id) and name.startswith(tool_names.stem(server.id))
        ]

    async def find_tool(self, context: ClientContext, name: str) -> tuple[Server, str] | None:
        for server, own in self.owners(context, name):
            if own is not None:
                return server, own
            known = set(self._approved_tools.of(server.id) or ())
            if not self.obstacle(context, server):
                await (instance := self.instance(context, server)).settled()
                known |= instance.tools.keys()
            for own in known:
                if tool_names.offered(server.id, own) == name:
                    return server, own
        return None
