"""`hive connect` and `disconnect`."""

import os
import secrets
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import trio

from hive_protocol.events import Key
from hive_protocol.globs import name_matches
from hive_protocol.projections.catalog import Definition
from hived.api.caller import Caller
from hived.api.clients import ConnectClient, ConnectionReport, DisconnectClient
from hived.api.errors import ConfirmationError, HiveError, nearest
from hived.base.atomic import write_atomically
from hived.base.rpc import Json, as_object
from hived.base.wording import bulleted
from hived.clients import tool_names
from hived.clients.agents.harness import Harness
from hived.clients.agents.known import HARNESSES
from hived.clients.files import GATEWAY, ClientFile, ClientFormat, direct_entries, server_reached
from hived.clients.formats import CONNECTABLE, all_files, entry_file
from hived.clients.manifests.entry import read_entry
from hived.clients.rules import FoundRule, names_for, renamed, rules_in
from hived.clients.settings_file import FileEdits, SettingsFile, open_settings
from hived.core.core import Core
from hived.core.runtime.changes import Topic
from hived.govern.connecting.entries import fault_of, launch_for, with_spared
from hived.govern.connecting.hooking import HOOKS, guard_group, with_guard
from hived.govern.connecting.limits import ClientLimits, previewed, require_readable
from hived.govern.connecting.tracking import committed, could_be_committed, exclude, is_tracked
from hived.govern.servers.feature import ServersFeature


class ClientRegistration:
    def __init__(self, core: Core, servers: ServersFeature, limits: ClientLimits) -> None:
        self._servers = servers.servers
        self._approved_tools = servers.approved_tools
        self._limits = limits
        self._folder = core.device.folder
        self._terminals = core.device.terminals
        self._changes = core.changes
        self._by_file = core.device.private.table("connections", FileEdits, Topic.CLIENTS)
        self._editing = trio.Lock()

    def definitions(self) -> dict[str, Definition]:
        return {server.id: server.definition for server in self._servers.all()}

    def rules(self, files: Sequence[ClientFile], project: Path | None) -> list[FoundRule]:
        """What some files say of hive's servers, also under the names of entries that have been moved aside."""
        ids = names_for(files, servers := self.definitions())
        for name, client in CONNECTABLE.items() if project else ():
            edits = self._by_file.get(str(entry_file(client, project or Path()).resolve()), FileEdits())
            ids |= {
                (name, old): id
                for old, entry in edits.aside.items()
                if (id := server_reached(read_entry(old, entry), servers))
            }
        return rules_in(files, ids)

    @ConnectClient.handler
    async def connect(self, caller: Caller, request: ConnectClient) -> ConnectionReport:
        async with self._editing:
            return await self._connect(caller, _client(request.client), request)

    async def _connect(self, caller: Caller, client: ClientFormat, request: ConnectClient) -> ConnectionReport:
        project, table = caller.require_project(), client.table or ""
        file = await open_settings(entry_file(client, project))
        entries, found = file.table(table), [one for one in await all_files(caller) if one.client is client]
        require_readable(found)
        direct = {one.path.resolve(): direct_entries([one], self.definitions()) for one in found}
        moved = [] if request.keep_direct else [name for name in direct.get(file.path, ()) if name in entries]
        limits = await self._limits.missing(project, rules := self.rules(found, project))
        if moved and not request.yes:
            preview = (
                f"These entries in {file.path} bypass hive's trust checks, and would be moved aside:\n{bulleted(moved)}"
            )
            hint = "add --yes to move them aside, or --keep-direct to leave them"
            raise ConfirmationError(
                f"{request.client} reaches {', '.join(moved)} directly", hint, preview + previewed(limits)
            )
        is_shared, harness = await is_tracked(project, file.path), HARNESSES.get(client.name)
        entry = await self._entry(client, project, file, rules, is_shared=is_shared)
        hook_changes = await self._hook_changes(harness, project, rules) if harness else None
        notes, backup = await self._limits.carry(limits), None
        if moved:
            backup = self._folder.path / f"backup-{secrets.token_hex(4)}-{file.path.name}"
            await trio.to_thread.run_sync(write_atomically, backup, file.content or b"")
        changes: dict[Key, Any] = dict.fromkeys((table, name) for name in moved)
        changes |= {(table, GATEWAY): entry} if entry != entries.get(GATEWAY) else {}
        notes += await self._edit(project, file, changes, aside={name: entries[name] for name in moved})
        if hook_changes:
            notes += await self._edit(project, *hook_changes, aside={})
            self._changes.fire(Topic.SESSIONS)  # whose clones get the hook too
        return ConnectionReport(
            path=str(file.path),
            moved=moved,
            backup=str(backup) if backup else None,
            hook=str(hook_changes[0].path) if hook_changes else None,
            notes=notes + await self._needs(caller, client, entry),
            warnings=[
                f"{name} in {path} bypasses the gateway; remove it there"
                for path, names in direct.items()
                for name in names
                if path != file.path or name not in moved
            ],
        )

    async def _entry(
        self, client: ClientFormat, project: Path, file: SettingsFile, rules: Sequence[FoundRule], *, is_shared: bool
    ) -> Json:
        """One that works is left alone."""
        home, old = self._folder.home, file.table(client.table or "").get(GATEWAY)
        launch = launch_for(client, project, home, is_shared=is_shared)
        entry = client.entry(launch) if fault_of(old, client, project, home, is_shared=is_shared) else as_object(old)
        globs = renamed((one for one in rules if not is_shared or one.file.path.resolve() == file.path), "allow")
        known = (
            tool_names.offered(id, tool) for id in self.definitions() for tool in self._approved_tools.of(id) or ()
        )
        spared = [name for name in globs if "*" not in name] + [name for name in known if name_matches(globs, name)]
        return with_spared(entry, client, launch, spared)

    async def _hook_changes(
        self, harness: Harness, project: Path, rules: Sequence[FoundRule]
    ) -> tuple[SettingsFile, dict[Key, Any]]:
        file = await open_settings(project / harness.hooks.hook_file)
        lists = {
            key: file.items(key) + [one for one in items if one not in file.items(key)]
            for key, items in harness.hooks.sparing(renamed(rules, "allow")).items()
        }
        lists[HOOKS] = with_guard(file, await guard_group(harness, self._folder, project))
        return file, {key: items for key, items in lists.items() if items != file.items(key)}

    async def _edit(self, project: Path, file: SettingsFile, changes: dict[Key, Any], *, aside: Json) -> list[str]:
        """What is needed to undo it is saved first. Returns notes."""
        if not changes:
            return []
        before, after = file.content or b"", await trio.to_thread.run_sync(file.edited, changes)
        old = self._by_file.get(str(file.path)) or FileEdits(before=file.content, after=before)
        added = [
            (*key, one)
            for key, items in changes.items()
            if isinstance(items, list)
            for one in items
            if one not in file.items(key)
        ]
        await self._by_file.put(
            {
                str(file.path): FileEdits(
                    old.aside | aside, old.before, after if old.after == before else old.after, old.added + added
                )
            }
        )
        is_shared = await is_tracked(project, file.path)
        await exclude(project, file.path, is_wanted=old.before is None and not is_shared)
        await trio.to_thread.run_sync(file.write, after)
        if is_shared:
            return [f"commit {file.path}: until then, other clones have it as it was"]
        if os.fsencode(self._folder.home.path) in after and await could_be_committed(project, file.path):
            return [f"{file.path} names paths of this machine; to share it, `git add` it and connect again"]
        return []

    async def _needs(self, caller: Caller, client: ClientFormat, entry: Json) -> list[str]:
        environment, harness = self._terminals.of_caller(caller), HARNESSES.get(client.name)
        program = read_entry(GATEWAY, entry).definition.command
        needs = (
            [f"put {program} on the PATH that {client.name} has"] if program and not environment.which(program) else []
        )
        if harness is None:
            return [*needs, *filter(None, [client.needs])]
        unmet = await trio.to_thread.run_sync(harness.hooks.unmet, caller.require_project(), environment.variables())
        return needs + [f"{one.what}; {one.fix}" for one in unmet]

    @DisconnectClient.handler
    async def disconnect(self, caller: Caller, request: DisconnectClient) -> ConnectionReport:
        async with self._editing:
            if report := await self._disconnect(caller.require_project(), _client(request.client), only_own=False):
                return report
        raise HiveError(
            f"{request.client} is not connected in this project", f"`hive connect {request.client}` connects it"
        )

    async def disconnect_all(self, project: Path) -> list[str]:
        """Undo what this device did. An entry that a teammate committed stays."""
        async with self._editing:
            return [
                name for name, client in CONNECTABLE.items() if await self._disconnect(project, client, only_own=True)
            ]

    async def _disconnect(self, project: Path, client: ClientFormat, *, only_own: bool) -> ConnectionReport | None:
        path, table, harness = entry_file(client, project).resolve(), client.table or "", HARNESSES.get(client.name)
        edits = self._by_file.get(str(path))
        report = ConnectionReport(path=str(path), moved=[], backup=None, hook=None, notes=[], warnings=[])
        if harness and (hooked := self._by_file.get(str(hook_file := (project / harness.hooks.hook_file).resolve()))):
            file, report["hook"] = await open_settings(hook_file), str(hook_file)
            keys = {(table, name) for table, name, _ in hooked.added}
            await self._undo(
                project,
                file,
                hooked,
                {key: [one for one in file.items(key) if (*key, one) not in hooked.added] or None for key in keys},
            )
        if edits or not only_own:
            file, edits = await open_settings(path), edits or FileEdits()
            entries = file.table(table)
            if GATEWAY in entries or edits.aside:
                back = {name: entry for name, entry in edits.aside.items() if name not in entries}
                is_committed = only_own and b"serve" in (await committed(project, entry_file(client, project)) or b"")
                await self._undo(
                    project,
                    file,
                    edits,
                    {}
                    if is_committed
                    else {(table, GATEWAY): None} | {(table, name): entry for name, entry in back.items()},
                )
                report["moved"] = list(back)
                report["warnings"] = [
                    f"{name} was added again meanwhile, and is left as it is" for name in edits.aside.keys() - back
                ]
                return report
        return report if report["hook"] else None

    async def _undo(self, project: Path, file: SettingsFile, edits: FileEdits, changes: Mapping[Key, Any]) -> None:
        is_untouched = file.content == edits.after and b'"serve"' not in (edits.before or b"")
        if changes and (file.content is not None or edits.aside):
            await trio.to_thread.run_sync(lambda: file.write(edits.before if is_untouched else file.edited(changes)))
        await exclude(project, file.path, is_wanted=False)
        await self._by_file.put({str(file.path): None})


def _client(name: str) -> ClientFormat:
    if name.lower() not in CONNECTABLE:
        raise HiveError(
            f"hive cannot connect {name}", nearest(name, CONNECTABLE, f"use one of {', '.join(CONNECTABLE)}")
        )
    return CONNECTABLE[name.lower()]
