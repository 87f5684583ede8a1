"""The commands that add servers and take them away."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import trio

from hive_protocol.draft import Draft
from hive_protocol.membership import Membership
from hive_protocol.projections import catalog
from hive_protocol.projections.catalog import Definition, McpInstalled, McpRemoved
from hive_protocol.registers import View, Write
from hived import reports
from hived.api.errors import ConfirmationError, HiveError, nearest
from hived.commands import Caller, command
from hived.core.log.writer import Writer
from hived.features.servers.definitions import difference
from hived.features.servers.health import ServerHealth, describe
from hived.features.servers.manifests import Candidate, read_manifest
from hived.features.servers.manifests.entry import read_entry, safe_id
from hived.features.servers.redaction import Redaction
from hived.features.servers.servers import Servers
from hived.features.servers.upstream.supervisor import Supervisor

Definitions = dict[str, Definition]
Results = dict[str, Literal["installed", "replaced", "unchanged"]]


class Catalog:
    def __init__(self, writer: Writer, servers: Servers, supervisor: Supervisor, health: ServerHealth) -> None:
        self._writer = writer
        self._servers = servers
        self._supervisor = supervisor
        self._health = health
        self._secrets = supervisor.device.secrets

    @command("mcp.install")
    async def install(
        self,
        caller: Caller,
        *,
        content: bytes,
        source: str,
        id: str | None = None,
        keep_local: tuple[str, ...] = (),
        local: bool = False,
        yes: bool = False,
    ) -> reports.Installation:
        candidates = await trio.to_thread.run_sync(read_manifest, content, source)
        if id is not None:
            candidates = [_choose(candidates, id)]
        return await self.add_all(caller, candidates, keep_local, local, yes)

    @command("mcp.add")
    async def add(
        self,
        caller: Caller,
        *,
        id: str,
        entry: dict[str, Any],
        keep_local: tuple[str, ...] = (),
        local: bool = False,
        yes: bool = False,
    ) -> reports.Installation:
        return await self.add_all(caller, [read_entry(_usable(id), entry)], keep_local, local, yes)

    async def add_all(
        self, caller: Caller, candidates: list[Candidate], keep_local: Sequence[str], local: bool, yes: bool
    ) -> reports.Installation:
        known = self._secrets.known()
        redactions = {c.id: Redaction(c.definition, keep_local, known) for c in candidates}
        if len(redactions) < len(candidates):
            raise HiveError("two of these servers would get the same id", "install them one at a time with --id")
        if unmatched := set(keep_local).difference(*(r.matched for r in redactions.values())):
            raise HiveError(
                f"--keep-local {min(unmatched)} names nothing in this definition",
                "name a variable, a header, a flag or a query parameter",
            )

        definitions = {id: redaction.definition for id, redaction in redactions.items()}

        def keep() -> None:
            for id, redaction in redactions.items():
                self._secrets.put(redaction.values(), id)
            if caller.agent is None:
                with self._servers.personal.edit() as personal:
                    personal.typed |= definitions

        results = self._add_here(definitions, yes, keep) if local else await self._add_for_team(definitions, yes, keep)
        return reports.Installation(
            servers=[
                reports.Installed(
                    server=self._health.describe(self._servers.get(id), caller),
                    outcome=results[id],
                    kept_local=[reports.KeptSecret(name=k.name, where=k.where) for k in redaction.kept if k.value],
                )
                for id, redaction in redactions.items()
            ],
            warnings=[warning for candidate in candidates for warning in candidate.warnings],
        )

    async def _add_for_team(self, definitions: Definitions, yes: bool, keep: Callable[[], None]) -> Results:
        def install(draft: Draft) -> Results:
            writes = {id: catalog.installation(draft, id) for id in definitions}
            old = {id: write.event.definition for id, write in writes.items() if write}
            results = _compare(old, definitions, yes)
            for id, result in results.items():
                rivals = (getattr(w.event, "definition", None) for w in draft.live(McpInstalled.table, (id,)))
                if result == "unchanged" and any(rival != definitions[id] for rival in rivals):
                    results[id] = "replaced"  # which settles a conflict
                if results[id] != "unchanged":
                    draft.append(McpInstalled(id, definitions[id]))
            return results

        if personal := definitions.keys() & self._servers.personal.value.servers.keys():
            raise HiveError(f"{min(personal)} is a personal server here", "add --local, or pick another id with --id")
        self._writer.rehearse(install)
        keep()
        return await self._writer.append(install)

    def _add_here(self, definitions: Definitions, yes: bool, keep: Callable[[], None]) -> Results:
        if taken := [id for id in definitions if (server := self._servers.find(id)) and server.author]:
            hint = f"pick another id with --id, or adapt the team's with `hive mcp override {taken[0]}`"
            raise HiveError(f"the team has a server called {taken[0]}", hint)
        results = _compare(self._servers.personal.value.servers, definitions, yes)
        keep()
        with self._servers.personal.edit() as personal:
            personal.servers |= definitions
            personal.on = {id: on for id, on in personal.on.items() if results.get(id, "unchanged") == "unchanged"}
        return results

    @command("mcp.remove")
    async def remove(self, caller: Caller, *, id: str, yes: bool = False) -> reports.Outcome:
        server = self._servers.get(id)

        def remove(draft: Draft) -> None:
            installed(draft, id)
            draft.append(McpRemoved(id))

        if server.author:
            self._writer.rehearse(remove)
        if not yes:
            whom = "for the whole team" if server.author else "from this device"
            preview = f"{id} ({server.definition.target()}) will be removed {whom}. Its trust settings are kept."
            raise ConfirmationError(f"removing {id} needs confirmation", preview=preview)
        if server.author:
            await self._writer.append(remove)
        with self._servers.personal.edit() as personal:
            personal.off.discard(id)
            for table in (personal.servers, personal.on, personal.overrides, personal.approved, personal.typed):
                table.pop(id, None)
        await self._supervisor.settle()
        self._supervisor.pins.forget(id)
        kept = [name for owner, name in self._secrets.names() if owner == id]
        notes = [f"its secret {name} stays here until `hive secret unset {name} --server {id}`" for name in kept]
        return reports.Outcome(changed=True, notes=notes)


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


def report(view: View, membership: Membership) -> list[reports.ServerReport]:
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
