"""The doctor's look at clients: whatever lets a call around the team's rules, or the person's own."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import get_args

import trio

from hive_protocol.projections.calls import ClientCover
from hived.api.caller import Caller
from hived.api.errors import HiveError
from hived.api.status import FindingReport, flagged, passed
from hived.clients.agents.harness import Harness, Unmet
from hived.clients.agents.known import HARNESSES
from hived.clients.files import GATEWAY, ClientFile, ClientFormat, direct_entries
from hived.clients.formats import CONNECTABLE, all_files, entry_file
from hived.clients.manifests.shapes import parse_document, read_config
from hived.clients.settings_file import open_settings
from hived.core.core import Core
from hived.govern.connecting.connecting import ClientRegistration
from hived.govern.connecting.entries import fault_of
from hived.govern.connecting.hooking import has_guard
from hived.govern.connecting.limits import ClientLimits
from hived.govern.connecting.tracking import committed, is_tracked
from hived.govern.enforcing.policies import Policies


class ClientChecks:
    def __init__(self, core: Core, policies: Policies, registration: ClientRegistration, limits: ClientLimits) -> None:
        self._registration = registration
        self._limits = limits
        self._policies = policies
        self._terminals = core.device.terminals
        self._home = core.device.folder.home

    async def check(self, caller: Caller) -> list[FindingReport]:
        files, project, findings = await all_files(caller), caller.project, []
        for file in files:
            findings += await self._direct(file, project)
        for limit in await self._limits.missing(project, self._registration.rules(files, project)):
            name = next(file.client.name for file in files if file.path == limit.source)
            fix = f"run `hive connect {name}`" if name in CONNECTABLE else "set it with `hive trust`"
            findings.append(flagged("clients", f"a limit does not hold through the gateway: {limit}", fix, "problem"))
        for client in CONNECTABLE.values() if project else ():
            with suppress(HiveError):
                findings += await self._connection(caller, client, any(file.client is client for file in files))
        return findings or [passed("clients", "none bypasses the gateway")]

    async def cover(self, callers: Sequence[Caller]) -> dict[str, ClientCover]:
        """How far the team's rules reach each client that is in use, in the project where that is least."""
        found: dict[str, set[ClientCover]] = defaultdict(set)
        for caller in callers:
            files = await all_files(caller)
            for client in {file.client.name: file.client for file in files}.values():
                own, harness = [file for file in files if file.client is client], HARNESSES.get(client.name)
                if harness and await self._is_guarded(harness, caller):
                    found[client.name].add("guarded")
                elif direct_entries(own, self._registration.definitions()):
                    found[client.name].add("bypasses")
                elif (is_connected := any(file.gateways for file in own)) or harness:
                    if self._policies.is_guarding():
                        found[client.name].add("unguarded")
                    elif is_connected:
                        found[client.name].add("connected")
        return {name: max(found[name], key=get_args(ClientCover).index) for name in sorted(found)}

    async def _is_guarded(self, harness: Harness, caller: Caller) -> bool:
        """A hook that its client skips guards nothing."""
        has_hook = await has_guard(harness, caller.require_project())
        return has_hook and not any(one.stops_guard for one in await self._unmet(harness, caller))

    async def _unmet(self, harness: Harness, caller: Caller) -> list[Unmet]:
        variables = self._terminals.of_caller(caller).variables()
        return await trio.to_thread.run_sync(harness.hooks.unmet, caller.require_project(), variables)

    async def _direct(self, file: ClientFile, project: Path | None) -> list[FindingReport]:
        client, servers, harness = file.client, self._registration.definitions(), HARNESSES.get(file.client.name)
        is_movable = project is not None and client.table is not None and file.path == entry_file(client, project)
        fix = f"run `hive connect {client.name}`" if is_movable else "remove the entry there"
        if names := ", ".join(direct_entries([file], servers)):
            if project and harness and await has_guard(harness, project):
                return [flagged("clients", f"{file.path} reaches {names} directly, so changed tools are not held", fix)]
            return [
                flagged(
                    "clients",
                    f"{file.path} reaches {names} without trust checks",
                    fix,
                    "problem" if client.table else "warning",
                )
            ]
        if project and is_movable and (content := await committed(project, file.path)):
            with suppress(HiveError):
                candidates, _ = read_config(parse_document(content, str(file.path)), str(file.path), project)
                if names := ", ".join(direct_entries([file._replace(candidates=candidates)], servers)):
                    return [
                        flagged(
                            "clients",
                            f"as committed, {file.path} reaches {names} directly, in every other clone",
                            "commit it",
                        )
                    ]
        return []

    async def _connection(self, caller: Caller, client: ClientFormat, is_used: bool) -> list[FindingReport]:
        project, harness, is_guarding = (
            caller.require_project(),
            HARNESSES.get(client.name),
            self._policies.is_guarding(),
        )
        file, again, findings = (
            await open_settings(entry_file(client, project)),
            f"run `hive connect {client.name}`",
            [],
        )
        entry, is_shared = file.table(client.table or "").get(GATEWAY), await is_tracked(project, file.path)
        if entry and (fault := fault_of(entry, client, project, self._home, is_shared=is_shared)):
            findings.append(
                flagged("clients", f"the entry in {file.path} is wrong: {fault}", f"{again} again", "problem")
            )
        if harness and await has_guard(harness, project):
            for one in await self._unmet(harness, caller):
                findings.append(
                    flagged("clients", one.what, one.fix, "problem" if one.stops_guard and is_guarding else "warning")
                )
        elif is_guarding and (entry or (harness and is_used)):
            fix = again if harness else f"use {' or '.join(HARNESSES)} where those rules matter"
            findings.append(
                flagged(
                    "clients",
                    f"the policy does not hold for {client.name}'s own tools",
                    fix,
                    "problem" if harness and entry else "warning",
                )
            )
        return findings
