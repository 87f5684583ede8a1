"""The commands that read and change the team's catalog of servers."""

from collections.abc import Sequence
from typing import Any, Literal

import trio

from hive_protocol.draft import Draft
from hive_protocol.membership import Membership
from hive_protocol.projections import catalog
from hive_protocol.projections.catalog import McpDisabled, McpEnabled, McpInstalled, McpRemoved
from hive_protocol.registers import View, Write
from hived import reports
from hived.commands import Caller, command
from hived.device.device import Device
from hived.errors import ConfirmationError, HiveError, nearest
from hived.log.writer import Writer
from hived.mcp.definitions import difference
from hived.mcp.manifests import Candidate, read_manifest
from hived.mcp.manifests.entry import read_entry, safe_id
from hived.mcp.redaction import Redaction

Result = Literal["installed", "replaced", "unchanged"]


class Catalog:
    def __init__(self, writer: Writer, device: Device) -> None:
        self._writer = writer
        self._replica = writer.replica
        self._secrets = device.secrets

    @command("mcp.install")
    async def install(
        self,
        caller: Caller,
        *,
        content: bytes,
        source: str,
        id: str | None = None,
        keep_local: tuple[str, ...] = (),
        yes: bool = False,
    ) -> reports.Installation:
        candidates = await trio.to_thread.run_sync(read_manifest, content, source)
        if id is not None:
            candidates = [_choose(candidates, id)]
        return await self._install(candidates, keep_local, yes)

    @command("mcp.add")
    async def add(
        self,
        caller: Caller,
        *,
        id: str,
        entry: dict[str, Any],
        keep_local: tuple[str, ...] = (),
        yes: bool = False,
    ) -> reports.Installation:
        return await self._install([read_entry(_usable(id), entry)], keep_local, yes)

    async def _install(
        self, candidates: list[Candidate], keep_local: Sequence[str], yes: bool
    ) -> reports.Installation:
        known = self._secrets.known()
        redactions = {c.id: Redaction(c.definition, keep_local, known) for c in candidates}
        if len(redactions) < len(candidates):
            raise HiveError(
                "two of these servers would get the same id", "install them one at a time with --id"
            )
        if unmatched := set(keep_local).difference(*(r.matched for r in redactions.values())):
            raise HiveError(
                f"--keep-local {min(unmatched)} names nothing in this definition",
                "name a variable, a header, a flag or a query parameter",
            )

        def install(draft: Draft) -> dict[str, Result]:
            results: dict[str, Result] = {}
            changes = []
            for id, redaction in redactions.items():
                old, new = catalog.installation(draft, id), redaction.definition
                results[id] = (
                    "installed" if not old else "unchanged" if old.event.definition == new else "replaced"
                )
                if old and results[id] == "replaced":
                    changes.append(
                        f"{id} would change, and be disabled:\n{difference(old.event.definition, new)}"
                    )
                if results[id] != "unchanged":
                    draft.append(McpInstalled(id, new))
            if changes and not yes:
                taken = ", ".join(id for id, result in results.items() if result == "replaced")
                hint = "add --yes to replace it for the whole team, or --id to install it under another name"
                raise ConfirmationError(
                    f"{taken} is installed with a different definition", hint, "\n".join(changes)
                )
            return results

        self._writer.rehearse(install)
        for id, redaction in redactions.items():
            self._secrets.put({kept.name: kept.value for kept in redaction.kept if kept.value}, id)
        results = await self._writer.append(install)
        return reports.Installation(
            servers=[
                reports.Installed(
                    server=await self.show(Caller(), id=id),
                    outcome=results[id],
                    kept_local=[
                        reports.KeptSecret(name=k.name, where=k.where) for k in redaction.kept if k.value
                    ],
                )
                for id, redaction in redactions.items()
            ],
            warnings=[warning for candidate in candidates for warning in candidate.warnings],
        )

    @command("mcp.list")
    async def list_servers(self, caller: Caller) -> list[reports.Server]:
        return report(self._replica.state, self._replica.membership)

    @command("mcp.show")
    async def show(self, caller: Caller, *, id: str) -> reports.Server:
        return _describe(self._replica.state, self._replica.membership, installed(self._replica.state, id))

    @command("mcp.enable")
    async def enable(
        self, caller: Caller, *, id: str, session: str | None = None, yes: bool = False
    ) -> reports.Outcome:
        def enable(draft: Draft) -> bool:
            install = installed(draft, id)
            if changed := not catalog.switch(draft, id, session):
                draft.append(McpEnabled(id, session, install.id))
            return changed

        return reports.Outcome(changed=await self._writer.append(enable), notes=[])

    @command("mcp.disable")
    async def disable(self, caller: Caller, *, id: str, session: str | None = None) -> reports.Outcome:
        def disable(draft: Draft) -> bool:
            installed(draft, id)
            changed = catalog.is_enabled(draft, id, session)
            # Written even when it is off already, so that it beats an enable made meanwhile elsewhere.
            draft.append(McpDisabled(id, session))
            return changed

        return reports.Outcome(changed=await self._writer.append(disable), notes=[])

    @command("mcp.remove")
    async def remove(self, caller: Caller, *, id: str, yes: bool = False) -> reports.Outcome:
        def remove(draft: Draft) -> None:
            target = installed(draft, id).event.definition.target()
            if not yes:
                preview = f"{id} ({target}) will be removed for the whole team. Its trust settings are kept."
                raise ConfirmationError(f"removing {id} needs confirmation", preview=preview)
            draft.append(McpRemoved(id))

        await self._writer.append(remove)
        kept = [name for server, name in self._secrets.names() if server == id]
        notes = [
            f"its secret {name} stays here until `hive secret unset {name} --server {id}`" for name in kept
        ]
        return reports.Outcome(changed=True, notes=notes)


def installed(view: View, id: str) -> Write[McpInstalled]:
    if install := catalog.installation(view, id):
        return install
    known = (write.event.server for write in catalog.installations(view))
    raise HiveError(
        f"there is no server {id}", nearest(id, known, "see `hive mcp list`, or `hive mcp install` it")
    )


def report(view: View, membership: Membership) -> list[reports.Server]:
    return [_describe(view, membership, install) for install in catalog.installations(view)]


def _describe(view: View, membership: Membership, install: Write[McpInstalled]) -> reports.Server:
    id, definition = install.event.server, install.event.definition
    enabled = catalog.is_enabled(view, id)
    return reports.Server(
        id=id,
        transport=definition.transport,
        command=definition.command,
        args=list(definition.args),
        url=definition.url,
        env=definition.env,
        headers=definition.headers,
        cwd=definition.cwd,
        auth_token_env=definition.auth_token_env,
        autoload=definition.autoload,
        allowed_in_runtimes=list(definition.allowed_in_runtimes),
        target=definition.target(),
        enabled=enabled,
        status="idle" if enabled else "disabled",
        installed_by=membership.name_of(install.author),
    )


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
