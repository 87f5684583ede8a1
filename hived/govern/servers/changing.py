"""Showing and making a change of a server that the team goes on using."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from hive_protocol.draft import Draft
from hive_protocol.projections import catalog
from hive_protocol.projections.catalog import Definition, McpInstalled
from hived.api.caller import Caller
from hived.api.errors import ConfirmationError, HiveError
from hived.api.servers import ServerChange
from hived.clients.manifests.superseding import supersede
from hived.core.core import Core
from hived.core.device.masking import masked_text
from hived.govern.enforcing.policies import Policies
from hived.govern.servers.approvals import decision_on
from hived.govern.servers.approved_tools import ApprovedTools
from hived.govern.servers.catalog import installed
from hived.govern.servers.definitions import difference
from hived.govern.servers.health import ServerHealth
from hived.govern.servers.listed_tools import ListedTools
from hived.govern.servers.servers import Server, Servers
from hived.govern.servers.upstream.supervisor import Supervisor


class ChangePlan(NamedTuple):
    server: Server
    definition: Definition
    offer: ListedTools | None
    notes: list[str]


class ServerChanges:
    def __init__(
        self,
        core: Core,
        policies: Policies,
        servers: Servers,
        supervisor: Supervisor,
        approved_tools: ApprovedTools,
        health: ServerHealth,
    ) -> None:
        self._writer = core.writer
        self._policies = policies
        self._device = core.device
        self._servers = servers
        self._supervisor = supervisor
        self._approved_tools = approved_tools
        self._health = health

    def changeable(self, id: str) -> Server:
        server = self._servers.get(id)
        if server.author:
            self._writer.require_writable()
        self._servers.require_changeable(server)
        if server.upgrade:
            raise HiveError(f"a teammate's change of {id} waits here", f"run `hive approve server:{id}` first")
        return server

    def adopts(self, server: Server) -> bool:
        """An admin's change of a member's proposal makes it the admin's definition."""
        return self._servers.is_proposal(server) and self._servers.may_choose()

    async def carry_out(self, caller: Caller, plan: ChangePlan, *, yes: bool) -> ServerChange:
        (id, old, author, _), definition, notes = plan.server, plan.definition, list(plan.notes)
        tools = (
            (self._approved_tools.offer_difference(id, plan.offer) or "Its tools are the same.") if plan.offer else ""
        )
        if definition == old:
            return ServerChange(changed=False, server=self._health.describe(plan.server, caller), tools="", notes=[])
        if not yes:
            whom = "for the team" if author else "on this device"
            shown = [f"{id} would change {whom}:", difference(old, definition), *filter(None, [tools])]
            if self.adopts(plan.server):
                shown.append(
                    f"This adopts the proposal of {self._servers.installer(plan.server)}: {definition.target()}"
                )
            shown += [f"note: {note}" for note in notes]
            raise ConfirmationError(f"changing {id} needs confirmation", preview="\n".join(shown))
        server, own = Server(id, definition, author), self._servers.own
        was_approved, was_on_here = (
            self._servers.is_approved(plan.server),
            own.on.get(id) == self._servers.team_writes(id),
        )
        if author:
            await self._writer.append(self._change(plan, caller))
        async with self._device.private.transaction():
            if plan.offer:
                await self._approved_tools.approve_offer(id, plan.offer, old.version())
            async with self._servers.personal.edit() as personal:
                personal.servers |= {} if author else {id: definition}
                personal.approved |= {id: definition} if was_approved else {}
                personal.typed |= {id: definition} if personal.typed.get(id) == old else {}
                personal.on |= {id: self._servers.team_writes(id)} if was_on_here else {}
        if was_approved and (audited := decision_on(server)):
            self._writer.note(audited(True))
        notes += await self._supervisor.start(server, caller)
        return ServerChange(changed=True, server=self._health.describe(server, caller), tools=tools, notes=notes)

    def _change(self, plan: ChangePlan, caller: Caller) -> Callable[[Draft], None]:
        id, old = plan.server.id, plan.server.definition
        packed = self._packed(id, plan.offer, caller) if plan.offer else b""

        def change(draft: Draft) -> None:
            if catalog.definition(draft, write := installed(draft, id)) != old:
                raise HiveError(f"{id} has just been changed", "try again")
            self._servers.require_changeable(plan.server)
            tools = write.event.tools if old.version() == plan.definition.version() else packed
            after = McpInstalled(id, plan.definition, tools=tools)
            supersede(draft, write.event, after, self._policies.authors(), self._supervisor.has_ended)

        return change

    def _packed(self, id: str, offer: ListedTools, caller: Caller) -> bytes:
        """Pack a server's tools without what speaks of this machine or holds a secret.

        If they are too many, pack the changes.
        """
        places = [str(path) for path in (Path.home(), caller.folder) if path and path.name]
        launch = self._servers.values(self._servers.get(id), caller).launch(caller.folder or Path.home())
        private = dict.fromkeys((*places, *self._device.secrets.known(), *launch.secrets()), "")
        offer = offer.only(lambda part: masked_text(text := json.dumps(part), private) == text)
        return (
            offer.packed()
            or offer.only(
                lambda part: isinstance(part, dict) and self._approved_tools.needs_approval(id, part)
            ).packed()
        )
