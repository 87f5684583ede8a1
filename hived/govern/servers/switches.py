"""The commands that turn servers on and off, and adapt them to this device."""

import functools
from collections.abc import Callable

from hive_protocol.draft import Draft
from hive_protocol.projections import catalog
from hive_protocol.projections.catalog import McpDisabled, McpEnabled, McpInstalled, McpSwitched
from hive_protocol.projections.policy import admins_only
from hived.api.caller import Caller
from hived.api.command import Outcome
from hived.api.errors import ConfirmationError, HiveError
from hived.api.servers import DisableServer, EnableServer, OverrideServer
from hived.clients.manifests.entry import require_launchable
from hived.core.approvals.request import ApprovalRequest
from hived.core.core import Core
from hived.govern.enforcing.policies import Policies
from hived.govern.servers.approvals import ServerApprovals, decision_on
from hived.govern.servers.catalog import installed
from hived.govern.servers.packages.runners import is_pinned
from hived.govern.servers.personal import Override
from hived.govern.servers.servers import Server, Servers
from hived.govern.servers.upstream.supervisor import Supervisor


class ServerSwitches:
    def __init__(
        self,
        core: Core,
        policies: Policies,
        servers: Servers,
        supervisor: Supervisor,
        server_approvals: ServerApprovals,
        scope: Callable[[str | None], str | None],
    ) -> None:
        """`scope` gives the id of the session that a person named."""
        self._writer = core.writer
        self._replica = core.writer.replica
        self._policies = policies
        self._terminals = core.device.terminals
        self._servers = servers
        self._personal = servers.personal
        self._supervisor = supervisor
        self._server_approvals = server_approvals
        self._scope = scope

    @EnableServer.handler
    async def enable(self, caller: Caller, request: EnableServer) -> Outcome:
        id, servers = request.id, self._servers
        kept, session = servers.get(id), self._scope(request.session)
        server = kept.latest
        is_here_only = self._is_here_only(server, session, request.local)
        repository = self._repository(caller, request, is_here_only)
        here = self._policies.repository_of(caller)
        was_on = servers.is_on(server, session, here) and servers.is_approved(server)
        if server.author is None and (prohibition := servers.prohibition(server, here)):
            raise prohibition

        def enable(draft: Draft) -> bool:
            if installed(draft, id).event.definition != server.definition:
                raise HiveError(f"{id} has just been changed", "try again")
            authors = admins_only(draft, self._replica.membership)
            is_set = (
                catalog.project_switch(draft, id, repository, authors)
                if repository
                else catalog.switch(draft, id, session, authors)
            )
            if not servers.may_choose():
                # A member may still approve what an admin has turned on, and take back a session's own disable.
                if not catalog.is_enabled(draft, id, None, here, authors):
                    raise HiveError(
                        f"the team's policy leaves it to admins to turn on {id}",
                        f"ask one to run `hive mcp enable {id}`",
                    )
                is_set = not session or is_set is not False
            if is_set or is_here_only:
                return False
            # An admin takes a member's proposal by writing it again.
            written = catalog.defining(draft, id, authors)
            install = written[0].id if written else draft.append(McpInstalled(id, server.definition))
            draft.append(McpSwitched(id, repository, True, install) if repository else McpEnabled(id, session, install))
            return True

        if not is_here_only:
            self._writer.rehearse(enable)
        elif server.author:
            self._replica.draft(self._writer.key).run(enable)
        if not (request.yes or servers.is_approved(server) or servers.own.typed.get(id) == server.definition):
            raise ConfirmationError(
                f"enabling {id} runs it on this device", preview=self._server_approvals.preview(kept, caller)
            )
        if not servers.is_approved(server) and (audited := decision_on(server)):
            self._writer.note(audited(True))
        await self._server_approvals.approve(kept)
        async with self._personal.edit() as personal:
            personal.off.discard(id)
            if is_here_only:
                personal.on[id] = servers.team_writes(id)
        is_written = not is_here_only and await self._writer.append(enable)
        notes = await self._supervisor.start(server, caller) if session in (None, caller.session) else []
        if prohibition := servers.prohibition(server, here):
            notes.append(prohibition.sentence())
        elif not servers.is_on(server, session, here):
            notes.append(f"it stays off in {here}, until `hive mcp enable {id} --project`")
        if not prohibition and is_pinned(server.definition) is False:
            notes.append(f"it runs whichever version is published, until `hive mcp pin {id}`")
        if repository and servers.is_on(server):
            notes.append(f"it is on in other projects too, until `hive mcp disable {id}`")
        return Outcome(changed=not was_on or is_written, notes=notes)

    @DisableServer.handler
    async def disable(self, caller: Caller, request: DisableServer) -> Outcome:
        id = request.id
        server, session = self._servers.get(id), self._scope(request.session)
        is_here_only = self._is_here_only(server, session, request.local)
        repository, notes = self._repository(caller, request, is_here_only), []
        was_on = self._servers.is_on(
            server, session, self._policies.repository_of(caller) if session or repository or is_here_only else ""
        )

        def disable(draft: Draft) -> None:
            installed(draft, id)
            # Written even when it is off already, so that it beats an enable made meanwhile elsewhere.
            draft.append(McpSwitched(id, repository, False, must=True) if repository else McpDisabled(id, session))

        if is_here_only:
            async with self._personal.edit() as personal:
                personal.on.pop(id, None)
                if server.author:
                    personal.off.add(id)
        else:
            await self._writer.append(disable)
        state = self._replica.state
        if not (repository or session or is_here_only):
            projects = sorted(project for own, project in state.registers(McpSwitched.table) if own == id)
            notes = [
                f"it stays on in {name}, until `hive mcp disable {id} --project` there"
                for name in projects
                if self._servers.is_on(server, None, name)
            ]
        await self._supervisor.settle()
        return Outcome(changed=was_on, notes=notes)

    async def proposals(self) -> list[ApprovalRequest]:
        """What members have installed for an admin to approve, where the policy leaves servers to admins."""

        async def accept(id: str, approver: Caller) -> list[str]:
            return (await self.enable(approver, EnableServer(id=id, yes=True)))["notes"]

        if self._policies.authors() is None or not self._servers.may_choose():
            return []
        person = Caller(environment=self._terminals.latest())
        return [
            ApprovalRequest(
                f"proposal:{server.id}",
                f"{self._servers.installer(server)} proposes the server {server.id} ({server.definition.target()})",
                f"{self._server_approvals.preview(server, person)}\n"
                "Approving enables it for the team, and runs it here.",
                functools.partial(accept, server.id),
            )
            for server in self._servers.all()
            if self._servers.is_proposal(server)
        ]

    def _repository(self, caller: Caller, request: EnableServer | DisableServer, is_here_only: bool) -> str | None:
        if not request.project:
            return None
        if request.session or is_here_only:
            raise HiveError("--project is the team's setting for a whole repository", "leave out --session and --local")
        if not (name := self._policies.repository_of(caller)):
            raise HiveError(
                "this project has no git remote, by which teammates would know it", "add one, or leave out --project"
            )
        return name

    @OverrideServer.handler
    async def override(self, caller: Caller, request: OverrideServer) -> Outcome:
        id = request.id
        server, overrides = self._servers.get(id), self._servers.own.overrides
        if server.definition.transport != "stdio" and (request.words or request.env):
            hint = f"to fill in a ${{NAME}} of its own, run `hive secret set NAME --server {id}`"
            raise HiveError(f"{id} is a remote server, with no command or variables", hint)
        old = overrides.get(id, Override())
        new = (
            Override(list(request.words) or old.words, old.env | request.env, old.unmasked or request.unmasked)
            if request.words or request.env or request.unmasked
            else Override()
        )
        barred = self._policies.barring_personal()
        if server.author and new != Override() and ((barred and new.words) or not self._servers.may_choose()):
            raise HiveError(f"the team's policy allows no override of {id}", "ask an admin to change its definition")
        require_launchable(id, new.applied_to(server.definition))
        async with self._personal.edit() as personal:
            personal.overrides = {key: value for key, value in (overrides | {id: new}).items() if value != Override()}
        return Outcome(changed=new != old, notes=await self._supervisor.start(server, caller))

    @staticmethod
    def _is_here_only(server: Server, session: str | None, local: bool) -> bool:
        if session and (local or server.author is None):
            raise HiveError("a session's settings are the team's, so they cannot be local", "leave out --session")
        return local or server.author is None
