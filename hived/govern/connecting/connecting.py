"""`hive connect` and `disconnect`: the hook and the gateway, in a client's user settings."""

from collections.abc import Callable, Sequence
from pathlib import Path

import trio

from hive_protocol.globs import name_matches
from hive_protocol.projections.catalog import Definition
from hived.api.caller import Caller
from hived.api.clients import ConnectClient, ConnectionReport, DisconnectClient
from hived.api.environment import Variables
from hived.api.errors import ConfirmationError, HiveError, nearest
from hived.base.wording import bulleted
from hived.clients import tool_names
from hived.clients.agents.known import HARNESSES
from hived.clients.edits import MadeEdit, SettingsEdits
from hived.clients.files import GATEWAY, ClientFile, ClientFormat, direct_entries, read_client_files, server_reached
from hived.clients.formats import CONNECTABLE
from hived.clients.manifests.entry import read_entry
from hived.clients.rules import FoundRule, names_for, renamed, rules_in
from hived.clients.settings_file import Addition
from hived.core.core import Core
from hived.govern.connecting import owners
from hived.govern.connecting.entries import renamed_groups, user_entry
from hived.govern.connecting.limits import ClientLimits, previewed, require_readable
from hived.govern.connecting.tracking import exclude, is_tracked
from hived.govern.connecting.user_hooks import UserHooks
from hived.govern.servers.feature import ServersFeature


class ClientRegistration:
    def __init__(
        self, core: Core, servers: ServersFeature, limits: ClientLimits, edits: SettingsEdits, hooks: UserHooks
    ) -> None:
        self._servers = servers.servers
        self._approved_tools = servers.approved_tools
        self._limits = limits
        self._edits = edits
        self._hooks = hooks
        self._folder = core.device.folder
        self._terminals = core.device.terminals
        self._editing = trio.Lock()

    def definitions(self) -> dict[str, Definition]:
        return {server.id: server.definition for server in self._servers.all()}

    def names(self, files: Sequence[ClientFile], project: Path | None) -> dict[tuple[str, str], str]:
        """hive's id for each client's name for a server, also for entries that have been moved aside."""
        ids = names_for(files, servers := self.definitions())
        for client in {file.client.name: file.client for file in files}.values() if project else ():
            for made in _aside(self._edits.made_for(owners.of_project(client, project or Path()))):
                if id := server_reached(read_entry(name := made.addition.keys[-1], made.displaced), servers):
                    ids[client.name, name] = id
        return ids

    def rules(self, files: Sequence[ClientFile], project: Path | None) -> list[FoundRule]:
        return rules_in(files, self.names(files, project))

    @ConnectClient.handler
    async def connect(self, caller: Caller, request: ConnectClient) -> ConnectionReport:
        async with self._editing:
            return await self._connect(caller, _client(request.client), request)

    async def _connect(self, caller: Caller, client: ClientFormat, request: ConnectClient) -> ConnectionReport:
        project, variables = caller.project, self._terminals.of_caller(caller).variables()
        files = await trio.to_thread.run_sync(read_client_files, [client], project, variables)
        direct = {one.path: direct_entries([one], self.definitions()) for one in files}
        own = client.entry_file(variables, project) if project and not request.keep_direct else None
        moved = [
            name
            for one in files
            if one.path == own
            for name in direct[one.path]
            if name in one.document.get(client.table or "", ())
        ]
        limits = await self._limits.missing(project, self.rules(files, project))
        if moved and not request.yes:
            preview = f"These entries in {own} bypass hive's trust checks, and would be moved aside:\n{bulleted(moved)}"
            hint = "add --yes to move them aside, or --keep-direct to leave them"
            raise ConfirmationError(
                f"{client.name} reaches {', '.join(moved)} directly", hint, preview + previewed(limits)
            )
        hook = await self._hooks.add(client, variables)  # This goes first, since it must not wait for the rest.
        require_readable(files)
        notes = await self._limits.carry(limits)
        notes += await self._for_user(client, variables, files, project)
        await self._withdraw(lambda owner: owner.startswith(owners.of_release_2(client, "")))
        if project:
            aside = [Addition(str(own), (client.table or "", name), None) for name in moved]
            notes += await self._for_project(client, variables, files, project, aside)
        harm = ", so changed tools are not held" if hook else "; remove it there"
        return ConnectionReport(
            path=str(client.entry_file(variables)),
            moved=moved,
            backup=str(self._edits.copy_of(str(own))) if moved else None,
            hook=str(hook) if hook else None,
            notes=notes + await self._needs(client, project, variables),
            warnings=[
                f"{name} in {path} bypasses the gateway{harm}"
                for path, names in direct.items()
                for name in names
                if path != own or name not in moved
            ],
        )

    async def _for_user(
        self, client: ClientFormat, variables: Variables, files: Sequence[ClientFile], project: Path | None
    ) -> list[str]:
        """What a project's files allow must not come to hold in every folder."""
        own = [file for file in files if not _is_projects(file, project)]
        additions, spared, notes = self._renamed(client, variables, own, self.names(files, project), None)
        entry = user_entry(client, self._folder.home, spared)
        additions.append(Addition(str(client.entry_file(variables)), (client.table or "", GATEWAY), entry))
        await trio.to_thread.run_sync(self._edits.want, f"{owners.of_user(client, variables)} gateway", additions)
        return notes

    async def _for_project(
        self,
        client: ClientFormat,
        variables: Variables,
        files: Sequence[ClientFile],
        project: Path,
        aside: list[Addition],
    ) -> list[str]:
        owner, own = owners.of_project(client, project), [file for file in files if _is_projects(file, project)]
        additions, _, notes = self._renamed(client, variables, own, self.names(files, project), project)
        earlier = [made.addition for made in _aside(self._edits.made_for(owner))]
        await trio.to_thread.run_sync(self._edits.want, owner, [*earlier, *aside, *additions])
        for path in {Path(one.file) for one in additions}:
            await exclude(project, path, is_wanted=self._edits.has_created(path))
        if aside and await is_tracked(project, Path(aside[0].file)):
            notes.append(f"commit {aside[0].file}: until then, other clones have it as it was")
        return notes

    def _renamed(
        self,
        client: ClientFormat,
        variables: Variables,
        files: Sequence[ClientFile],
        names: dict[tuple[str, str], str],
        project: Path | None,
    ) -> tuple[list[Addition], list[str], list[str]]:
        """Some files' allow rules and hooks under the gateway's names, the tools that they spare, and notes."""
        globs = renamed(rules_in(files, names), "allow")
        known = (
            tool_names.offered(id, tool) for id in self.definitions() for tool in self._approved_tools.of(id) or ()
        )
        spared = [name for name in globs if "*" not in name] + [name for name in known if name_matches(globs, name)]
        if not (harness := HARNESSES.get(client.name)):
            return [], spared, []
        groups = list(renamed_groups(harness.hooks, files, names))
        copies = harness.hooks.renamed_hooks([(event, group) for _, event, _, group in groups], project, variables)
        what = "now also runs for" if copies else "does not see the gateway's tools; add this to its matcher:"
        notes = [f"the hook on {old} in {path} {what} {group['matcher']}" for path, _, old, group in groups]
        return [*harness.hooks.sparing(globs, project, variables), *copies], spared, notes

    async def _needs(self, client: ClientFormat, project: Path | None, variables: Variables) -> list[str]:
        hooks = HARNESSES[client.name].hooks if client.name in HARNESSES else None
        unmet = await trio.to_thread.run_sync(lambda: list(hooks.unmet(project, variables) if hooks else ()))
        return [*(f"{one.cause}; {one.fix}" for one in unmet), *filter(None, [client.needs])]

    @DisconnectClient.handler
    async def disconnect(self, caller: Caller, request: DisconnectClient) -> ConnectionReport:
        client, variables = _client(request.client), self._terminals.of_caller(caller).variables()
        async with self._editing:
            was_connected = await self._hooks.forget(client)
            undone = await self._withdraw(lambda owner: owner.startswith(f"{client.name}: "))
        if not (undone or was_connected):
            raise HiveError(f"{client.name} is not connected", f"`hive connect {client.name}` connects it")
        harness = HARNESSES.get(client.name)
        return ConnectionReport(
            path=str(client.entry_file(variables)),
            moved=[made.addition.keys[-1] for made in _aside(undone)],
            backup=None,
            hook=str(client.home_file(harness.hooks.hook_file, variables)) if harness else None,
            notes=[],
            warnings=[],
        )

    async def leave_project(self, project: Path) -> list[str]:
        """Undo what this device did in one project. Returns the files that changed."""
        own = {
            name(client, project)
            for client in CONNECTABLE.values()
            for name in (owners.of_project, owners.of_release_2)
        }
        async with self._editing:
            return sorted({made.addition.file for made in await self._withdraw(own.__contains__)})

    async def leave_machine(self) -> list[str]:
        """Undo what is there for this workspace, and if it is the last one, everything. Returns the same."""
        is_last = len(self._folder.home.workspaces()) == 1
        async with self._editing:
            await self._hooks.stop(forgets_all=is_last)
            undone = await self._withdraw(lambda owner: is_last or owner.endswith(self._folder.workspace))
            return sorted({made.addition.file for made in undone})

    async def _withdraw(self, is_meant: Callable[[str], bool]) -> list[MadeEdit]:
        undone = await trio.to_thread.run_sync(self._edits.withdraw, is_meant)
        for path in {Path(made.addition.file) for made in undone}:
            if not self._edits.has_created(path):
                await exclude(next(one for one in path.parents if one.is_dir()), path, is_wanted=False)
        return undone


def _is_projects(file: ClientFile, project: Path | None) -> bool:
    return project is not None and project != Path.home() and file.path.is_relative_to(project)


def _aside(edits: Sequence[MadeEdit]) -> list[MadeEdit]:
    return [made for made in edits if made.addition.value is None]


def _client(name: str) -> ClientFormat:
    if name.lower() not in CONNECTABLE:
        raise HiveError(
            f"hive cannot connect {name}", nearest(name, CONNECTABLE, f"use one of {', '.join(CONNECTABLE)}")
        )
    return CONNECTABLE[name.lower()]
