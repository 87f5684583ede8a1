"""The commands that turn servers on and off, and adapt them to this device."""

from collections.abc import Callable

from hive_protocol.draft import Draft
from hive_protocol.projections import catalog
from hive_protocol.projections.catalog import McpDisabled, McpEnabled
from hived import reports
from hived.api.errors import ConfirmationError, HiveError
from hived.commands import Caller, Who, command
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
        self._supervisor = supervisor
        self._server_approvals = server_approvals
        self._scope = scope

    @command("mcp.enable")
    async def enable(
        self, caller: Caller, *, id: str, session: str | None = None, local: bool = False, yes: bool = False
    ) -> reports.Outcome:
        server, session = self._servers.get(id), self._scope(session)
        is_here_only = self._is_here_only(server, session, local)
        was_on = self._servers.is_on(server, session) and self._servers.is_approved(server)

        def enable(draft: Draft) -> None:
            install = installed(draft, id)
            if install.event.definition != server.definition:
                raise HiveError(f"{id} has just been changed", "try again")
            if not catalog.switch(draft, id, session):
                draft.append(McpEnabled(id, session, install.id))

        if not is_here_only:
            self._writer.rehearse(enable)
        personal = self._servers.personal.value
        if not yes and server.definition not in (personal.typed.get(id), personal.approved.get(id)):
            raise ConfirmationError(
                f"enabling {id} runs it on this device", preview=self._server_approvals.preview(server)
            )
        with self._servers.personal.edit() as personal:
            personal.approved[id] = server.definition
            personal.off.discard(id)
            if is_here_only:
                personal.on[id] = self._servers.team_writes(id)
        if not is_here_only:
            await self._writer.append(enable)
        is_ours = session in (None, caller.session)
        notes = await self._supervisor.start(server, caller.folder, session) if is_ours else []
        return reports.Outcome(changed=not was_on, notes=notes)

    @command("mcp.disable", Who.WRITERS)
    async def disable(
        self, caller: Caller, *, id: str, session: str | None = None, local: bool = False
    ) -> reports.Outcome:
        server, session = self._servers.get(id), self._scope(session)
        was_on = self._servers.is_on(server, session)

        def disable(draft: Draft) -> None:
            installed(draft, id)
            # Written even when it is off already, so that it beats an enable made meanwhile elsewhere.
            draft.append(McpDisabled(id, session))

        if self._is_here_only(server, session, local):
            with self._servers.personal.edit() as personal:
                personal.on.pop(id, None)
                if server.author:
                    personal.off.add(id)
        else:
            await self._writer.append(disable)
        await self._supervisor.settle()
        return reports.Outcome(changed=was_on, notes=[])

    @command("mcp.override")
    async def override(
        self, caller: Caller, *, id: str, words: tuple[str, ...] = (), env: dict[str, str] = {}
    ) -> reports.Outcome:
        """With neither words nor variables, the override ends."""
        server, overrides = self._servers.get(id), self._servers.personal.value.overrides
        if server.definition.transport != "stdio" and (words or env):
            hint = f"to fill in a ${{NAME}} of its own, run `hive secret set NAME --server {id}`"
            raise HiveError(f"{id} is a remote server, with no command or variables", hint)
        old = overrides.get(id, Override())
        new = Override(list(words) or old.words, old.env | env) if words or env else Override()
        require_launchable(id, new.applied_to(server.definition))
        with self._servers.personal.edit() as personal:
            personal.overrides = {key: value for key, value in (overrides | {id: new}).items() if value != Override()}
        return reports.Outcome(changed=new != old, notes=await self._supervisor.start(server, caller.folder))

    @staticmethod
    def _is_here_only(server: Server, session: str | None, local: bool) -> bool:
        if session and (local or server.author is None):
            raise HiveError("a session's settings are the team's, so they cannot be local", "leave out --session")
        return local or server.author is None
