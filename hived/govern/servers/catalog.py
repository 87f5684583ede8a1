"""The commands that add servers and take them away."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Literal

import trio

from hive_protocol.draft import Draft
from hive_protocol.membership import Membership
from hive_protocol.projections import catalog
from hive_protocol.projections.catalog import Definition, McpInstalled, McpRemoved
from hive_protocol.registers import View, Write
from hived.api.caller import Caller
from hived.api.command import Outcome
from hived.api.errors import ConfirmationError, HiveError, nearest
from hived.api.servers import AddServer, Installation, Installed, InstallServers, KeptSecret, RemoveServer, ServerReport
from hived.base.texts import parsed_in_thread
from hived.clients.manifests import Candidate, read_manifest
from hived.clients.manifests.entry import read_entry, safe_id
from hived.core.core import Core
from hived.govern.enforcing.policies import Policies
from hived.govern.servers.definitions import difference
from hived.govern.servers.health import ServerHealth, describe
from hived.govern.servers.redaction import Redaction
from hived.govern.servers.servers import Servers
from hived.govern.servers.upstream.instance import InstanceHost
from hived.govern.servers.upstream.supervisor import Supervisor

Definitions = dict[str, Definition]
Results = dict[str, Literal["installed", "replaced", "unchanged"]]


class Catalog:
    def __init__(
        self,
        core: Core,
        policies: Policies,
        servers: Servers,
        supervisor: Supervisor,
        host: InstanceHost,
        health: ServerHealth,
    ) -> None:
        self._writer = core.writer
        self._policies = policies
        self._servers = servers
        self._personal = servers.personal
        self._supervisor = supervisor
        self._health = health
        self._secrets = core.device.secrets
        self._private = core.device.private
        self._approved_tools = host.approved_tools
        self._sandboxes = host.sandboxes

    @InstallServers.handler
    async def install(self, caller: Caller, request: InstallServers) -> Installation:
        candidates = await parsed_in_thread(request.source, lambda: read_manifest(request.content, request.source))
        if request.id is not None:
            candidates = [_choose(candidates, request.id)]
        return await self.add_all(caller, candidates, request.keep_local, request.local, request.yes)

    @AddServer.handler
    async def add(self, caller: Caller, request: AddServer) -> Installation:
        return await self.add_all(
            caller, [read_entry(_usable(request.id), request.entry)], request.keep_local, request.local, request.yes
        )

    async def add_all(
        self, caller: Caller, candidates: list[Candidate], keep_local: Sequence[str], local: bool, yes: bool
    ) -> Installation:
        known = self._secrets.known()
        redactions = await trio.to_thread.run_sync(
            lambda: {c.id: Redaction(c.definition, keep_local, known) for c in candidates}
        )
        if len(redactions) < len(candidates):
            raise HiveError("two of these servers would get the same id", "install them one at a time with --id")
        if unmatched := set(keep_local).difference(*(r.matched for r in redactions.values())):
            raise HiveError(
                f"--keep-local {min(unmatched)} names nothing in this definition",
                "name a variable, a header, a flag or a query parameter",
            )

        definitions = {id: redaction.definition for id, redaction in redactions.items()}

        async def keep() -> None:
            for id, redaction in redactions.items():
                await self._secrets.put(redaction.values(), id)
            if caller.agent is None:
                async with self._personal.edit() as personal:
                    personal.typed |= definitions

        results = await (self._add_here if local else self._add_for_team)(definitions, yes, keep)
        return Installation(
            servers=[
                Installed(
                    server=self._health.describe(self._servers.get(id).latest, caller),
                    outcome=results[id],
                    kept_local=[KeptSecret(name=k.name, where=k.where) for k in redaction.kept if k.value],
                )
                for id, redaction in redactions.items()
            ],
            warnings=[warning for candidate in candidates for warning in candidate.warnings],
        )

    async def _add_for_team(self, definitions: Definitions, yes: bool, keep: Callable[[], Awaitable[None]]) -> Results:
        def install(draft: Draft) -> Results:
            writes = {id: catalog.installation(draft, id) for id in definitions}
            old = {id: write.event.definition for id, write in writes.items() if write}
            results = _compare(old, definitions, yes)
            for id, result in results.items():
                rivals = (getattr(w.event, "definition", None) for w in draft.live(McpInstalled.table, (id,)))
                if result == "unchanged" and any(rival != definitions[id] for rival in rivals):
                    results[id] = "replaced"  # which settles a conflict
                if results[id] == "replaced":
                    self._servers.require_changeable(self._servers.get(id), "propose yours under another id, with --id")
                if results[id] != "unchanged":
                    draft.append(McpInstalled(id, definitions[id]))
            return results

        if personal := set(definitions).intersection(self._servers.own.servers):
            raise HiveError(f"{min(personal)} is a personal server here", "add --local, or pick another id with --id")
        self._writer.rehearse(install)
        async with self._private.transaction():
            await keep()
        return await self._writer.append(install)

    async def _add_here(self, definitions: Definitions, yes: bool, keep: Callable[[], Awaitable[None]]) -> Results:
        async with self._private.transaction():
            if barring := self._policies.barring_personal():
                raise HiveError(
                    f"the policy {barring} allows no personal servers",
                    "leave out --local, to install it for the team",
                )
            if taken := [id for id in definitions if (server := self._servers.find(id)) and server.author]:
                hint = f"pick another id with --id, or adapt the team's with `hive mcp override {taken[0]}`"
                raise HiveError(f"the team has a server called {taken[0]}", hint)
            results = _compare(self._servers.own.servers, definitions, yes)
            await keep()
            async with self._personal.edit() as personal:
                personal.servers |= definitions
                personal.on = {id: on for id, on in personal.on.items() if results.get(id, "unchanged") == "unchanged"}
        return results

    @RemoveServer.handler
    async def remove(self, caller: Caller, request: RemoveServer) -> Outcome:
        id = request.id
        server = self._servers.get(id).latest

        def remove(draft: Draft) -> None:
            if installed(draft, id).event.definition != server.definition:
                raise HiveError(f"{id} has just been changed", "try again")
            draft.append(McpRemoved(id))

        if server.author:
            self._writer.rehearse(remove)
        if not request.yes:
            whom = "for the whole team" if server.author else "from this device"
            preview = f"{id} ({server.definition.target()}) will be removed {whom}. Its trust settings are kept."
            raise ConfirmationError(f"removing {id} needs confirmation", preview=preview)
        if server.author:
            await self._writer.append(remove)
        async with self._personal.edit() as personal:
            personal.off.discard(id)
            for table in (personal.servers, personal.on, personal.overrides, personal.approved, personal.typed):
                table.pop(id, None)
        await self._supervisor.settle()
        await self._approved_tools.forget(id)
        await self._sandboxes.forget(id)
        kept = [name for owner, name in self._secrets.entries() if owner == id]
        notes = [f"its secret {name} stays here until `hive secret unset {name} --server {id}`" for name in kept]
        return Outcome(changed=True, notes=notes)


def _compare(old: Definitions, new: Definitions, yes: bool) -> Results:
    results: Results = {
        id: "installed" if id not in old else "unchanged" if old[id] == new[id] else "replaced" for id in new
    }
    replaced = [id for id, result in results.items() if result == "replaced"]
    if replaced and not yes:
        raise ConfirmationError(
            f"{', '.join(replaced)} is installed with a different definition",
            "add --yes to replace it, or --id to install it under another name",
            "\n".join(f"{id} would change, and be disabled:\n{difference(old[id], new[id])}" for id in replaced),
        )
    return results


def installed(view: View, id: str) -> Write[McpInstalled]:
    if install := catalog.installation(view, id):
        return install
    known = (write.event.server for write in catalog.installations(view))
    raise HiveError(f"there is no server {id}", nearest(id, known, "see `hive mcp list`, or `hive mcp install` it"))


def report(view: View, membership: Membership) -> list[ServerReport]:
    return [
        describe(
            w.event.server, w.event.definition, catalog.is_enabled(view, w.event.server), membership.name_of(w.author)
        )
        for w in catalog.installations(view)
    ]


def _usable(id: str) -> str:
    if safe_id(id) != id:
        raise HiveError(
            f"{id} cannot be a server's id", f"use up to 64 letters, digits, _ . and -, as in {safe_id(id)}"
        )
    return id


def _choose(candidates: list[Candidate], id: str) -> Candidate:
    """`--id` renames a manifest's only server, or picks one of several."""
    if len(candidates) == 1:
        return Candidate(_usable(id), candidates[0].definition, candidates[0].warnings)
    for candidate in candidates:
        if candidate.id == id:
            return candidate
    names = ", ".join(candidate.id for candidate in candidates)
    raise HiveError(f"this manifest has several servers, and none is {id}", f"--id picks one of: {names}")
