"""The commands that turn servers on and off, and adapt them to this device."""

from collections.abc import Callable

from hive_protocol.draft import Draft
from hive_protocol.projections import catalog
from hive_protocol.projections.catalog import McpDisabled, McpEnabled
from hived.api.caller import Caller
from hived.api.command import Outcome
from hived.api.errors import ConfirmationError, HiveError
from hived.api.servers import DisableServer, EnableServer, OverrideServer
from hived.core.log.writer import Writer
from hived.features.servers.approvals import ServerApprovals
from hived.features.servers.catalog import installed
from hived.features.servers.manifests.entry import require_launchable
from hived.features.servers.personal import Override
from hived.features.servers.servers import Server, Servers
from hived.features.servers.upstream.supervisor import Supervisor


class ServerSwitches:
    def __init__(
        self,
        writer: Writer,
        servers: Servers,
        supervisor: Supervisor,
        server_approvals: ServerApprovals,
        scope: Callable[[str | None], str | None],
    ) -> None:
        """`scope` gives the id of the session that a person named."""
        self._writer = writer
        self._servers = servers
        self._personal = servers.personal
        self._supervisor = supervisor
        self._server_approvals = server_approvals
        self._scope = scope

    @EnableServer.handler
    async def enable(self, caller: Caller, request: EnableServer) -> Outcome:
        id, session = request.id, request.session
        server, session = self._servers.get(id), self._scope(session)
        is_here_only = self._is_here_only(server, session, request.local)
        was_on = self._servers.is_on(server, session) and self._servers.is_approved(server)

        def enable(draft: Draft) -> None:
            install = installed(draft, id)
            if install.event.definition != server.definition:
                raise HiveError(f"{id} has just been changed", "try again")
            if not catalog.switch(draft, id, session):
                draft.append(McpEnabled(id, session, install.id))

        if not is_here_only:
            self._writer.rehearse(enable)
        personal = self._servers.own
        if not request.yes and server.definition not in (personal.typed.get(id), personal.approved.get(id)):
            raise ConfirmationError(
                f"enabling {id} runs it on this device", preview=self._server_approvals.preview(server, caller)
            )
        async with self._personal.edit() as personal:
            personal.approved[id] = server.definition
            personal.off.discard(id)
            if is_here_only:
                personal.on[id] = self._servers.team_writes(id)
        if not is_here_only:
            await self._writer.append(enable)
        is_ours = session in (None, caller.session)
        notes = await self._supervisor.start(server, caller) if is_ours else []
        return Outcome(changed=not was_on, notes=notes)

    @DisableServer.handler
    async def disable(self, caller: Caller, request: DisableServer) -> Outcome:
        id, session = request.id, request.session
        server, session = self._servers.get(id), self._scope(session)
        was_on = self._servers.is_on(server, session)

        def disable(draft: Draft) -> None:
            installed(draft, id)
            # Written even when it is off already, so that it beats an enable made meanwhile elsewhere.
            draft.append(McpDisabled(id, session))

        if self._is_here_only(server, session, request.local):
            async with self._personal.edit() as personal:
                personal.on.pop(id, None)
                if server.author:
                    personal.off.add(id)
        else:
            await self._writer.append(disable)
        await self._supervisor.settle()
        return Outcome(changed=was_on, notes=[])

    @OverrideServer.handler
    async def override(self, caller: Caller, request: OverrideServer) -> Outcome:
        id = request.id
        server, overrides = self._servers.get(id), self._servers.own.overrides
        if server.definition.transport != "stdio" and (request.words or request.env):
            hint = f"to fill in a ${{NAME}} of its own, run `hive secret set NAME --server {id}`"
            raise HiveError(f"{id} is a remote server, with no command or variables", hint)
        old = overrides.get(id, Override())
        new = (
            Override(list(request.words) or old.words, old.env | request.env)
            if request.words or request.env
            else Override()
        )
        require_launchable(id, new.applied_to(server.definition))
        async with self._personal.edit() as personal:
            personal.overrides = {key: value for key, value in (overrides | {id: new}).items() if value != Override()}
        return Outcome(changed=new != old, notes=await self._supervisor.start(server, caller))

    @staticmethod
    def _is_here_only(server: Server, session: str | None, local: bool) -> bool:
        if session and (local or server.author is None):
            raise HiveError("a session's settings are the team's, so they cannot be local", "leave out --session")
        return local or server.author is None
