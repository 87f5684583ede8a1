"""What waits for approval here: a teammate's server or upgrade, and tools that have changed."""

import functools
from collections.abc import Callable, Iterable, Iterator

from hive_protocol.projections.calls import ApprovalDecided
from hived.api.caller import Caller
from hived.base.wording import abridged, counted
from hived.core.approvals.request import ApprovalRequest
from hived.core.core import Core
from hived.core.runtime.changes import Topic
from hived.govern.enforcing.recorder import recordable
from hived.govern.servers.approved_tools import ApprovedTools
from hived.govern.servers.definitions import difference, lines
from hived.govern.servers.launches import FROM_COMMAND, FROM_SECRETS
from hived.govern.servers.listed_tools import ListedTools, unpacked
from hived.govern.servers.servers import Server, Servers
from hived.govern.servers.tool_changes import Tools
from hived.govern.servers.upstream.supervisor import Supervisor


class ServerApprovals:
    def __init__(
        self,
        servers: Servers,
        supervisor: Supervisor,
        approved_tools: ApprovedTools,
        core: Core,
        own_sessions: Callable[[], Iterable[str]],
    ) -> None:
        self._servers = servers
        self._supervisor = supervisor
        self._own_sessions = own_sessions
        self._approved_tools = approved_tools
        self._private = core.device.private
        self._terminals = core.device.terminals
        self._projects = core.device.projects
        self._repositories = core.repositories
        topics = (Topic.SERVERS, Topic.TOOLS, Topic.SECRETS, Topic.SESSIONS, Topic.TERMINALS, Topic.POLICY)
        self._cached = core.changes.cached((*topics, Topic.SETTINGS), lambda: list(self._waiting()))

    async def waiting(self) -> list[ApprovalRequest]:
        return self._cached()

    def _waiting(self) -> Iterator[ApprovalRequest]:
        person, repositories = (
            Caller(environment=self._terminals.latest()),
            set(map(self._repositories.name_of, self._projects())) or {""},
        )
        scopes = [(session, repository) for session in (None, *self._own_sessions()) for repository in repositories]
        for server in self._servers.all():
            if self._servers.is_approved(server):
                yield from self._changed_tools(server)
            latest = server.latest
            if not self._servers.is_approved(latest) and any(
                self._servers.is_on(latest, *scope) and not self._servers.prohibition(latest, scope[1])
                for scope in scopes
            ):
                verb = "change" if server.upgrade else "run" if latest.definition.transport == "stdio" else "connect to"
                yield ApprovalRequest(
                    f"server:{server.id}",
                    f"{verb} {server.id} ({abridged(latest.definition.target())})",
                    self.preview(server, person),
                    functools.partial(self._grant, server),
                    missing_secrets=self._servers.values(latest, person).missing_names(),
                    audited=decision_on(latest),
                )

    def preview(self, server: Server, caller: Caller) -> str:
        """Exactly what would run, and what it would be given."""
        offer, is_kept, server = self._offer(server), bool(server.upgrade), server.latest
        approved = self._servers.own.approved
        earlier, runnable = approved.get(server.id), self._servers.runnable(server)
        shown = [f"{server.id}, installed by {self._servers.installer(server)}:"]
        if earlier and earlier != server.definition:
            shown += ["It has changed since you approved it.", difference(earlier, server.definition)]
        else:
            shown += [f"  {line}" for line in lines(server.definition)]
        if runnable != server.definition:
            shown += ["With your override:", difference(server.definition, runnable)]
        for name, source in self._servers.values(server, caller).sources().items():
            # Whichever terminal it comes from, since this text is what is approved.
            origin = source if source in (FROM_SECRETS, FROM_COMMAND) else "your environment"
            shown.append(f"It would receive {name}, {f'from {origin}' if source else 'which is not set here'}.")
        shown += ["What you approved keeps running until you approve this."] if is_kept else []
        if offer:
            shown.append(self._approved_tools.offer_difference(server.id, offer) or "Its tools are the same.")
        return "\n".join(shown)

    async def approve(self, server: Server) -> None:
        """Approve a server's latest definition, with the tools that its preview shows."""
        async with self._private.transaction():
            if offer := self._offer(server):
                await self._approved_tools.approve_offer(server.id, offer, server.definition.version())
            await self._servers.approve(server.latest)

    def _offer(self, server: Server) -> ListedTools | None:
        """A device that has seen no tools of a server takes those that it first sees."""
        if not (upgrade := server.upgrade) or self._approved_tools.of(server.id) is None:
            return None
        return unpacked(upgrade.tools) or self._approved_tools.earlier(server.id, upgrade.definition.version())

    async def _grant(self, server: Server, approver: Caller) -> list[str]:
        await self.approve(server)
        return await self._supervisor.start(server.latest, approver)

    def _changed_tools(self, server: Server) -> Iterator[ApprovalRequest]:
        id, approved_tools, instances = server.id, self._approved_tools, self._supervisor.instances(server.id)
        held = {
            tool["name"]: tool
            for instance in instances
            for tool in instance.tools.values()
            if approved_tools.needs_approval(id, tool)
        }
        text = next(
            (one.instructions for one in instances if approved_tools.instructions_need_approval(id, one.instructions)),
            "",
        )
        news = ([counted(len(held), "new or changed tool")] if held else []) + (
            ["changed instructions"] if text else []
        )
        if news:
            shown = [
                approved_tools.difference(id, held),
                approved_tools.instructions_difference(id, text) if text else "",
            ]
            yield ApprovalRequest(
                f"tools:{id}",
                f"{id} has {' and '.join(news)}",
                "\n".join(filter(None, shown)),
                functools.partial(self._approve_tools, id, held, text),
                audited=decision_on(server, held),
            )

    async def _approve_tools(self, id: str, tools: Tools, instructions: str, approver: Caller) -> list[str]:
        await self._approved_tools.approve(id, tools)
        if instructions:
            await self._approved_tools.approve_instructions(id, instructions)
        return []


def decision_on(server: Server, tools: Tools | None = None) -> Callable[[bool], ApprovalDecided] | None:
    """The event for a decision on a server's definition, or else on some tools. A personal server has none."""
    definition = server.definition.fingerprint() if tools is None else ""
    names = tuple(recordable(name) or "?" for name in sorted(tools or ()))[:64]
    return functools.partial(ApprovalDecided, server.id, definition=definition, tools=names) if server.author else None
