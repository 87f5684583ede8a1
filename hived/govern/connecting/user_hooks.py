"""Keeping the hook, and the policy's read denials, in the user settings of each connected agent."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import trio

from hived.api.caller import Caller
from hived.api.clients import MendHooks, SetUpMachine
from hived.api.command import Outcome
from hived.api.environment import Variables
from hived.api.errors import HiveError
from hived.clients.agents.hooking import Hooks
from hived.clients.agents.hooks import hook_commands, write_hook_files
from hived.clients.agents.known import HARNESSES
from hived.clients.edits import SettingsEdits
from hived.clients.files import ClientFormat
from hived.clients.settings_file import Addition
from hived.core.core import Core
from hived.core.device.machine import ConnectedClient, MachineChoices
from hived.core.log.log import now_ms
from hived.core.runtime.changes import Topic
from hived.govern.connecting import owners
from hived.govern.connecting.read_denials import denied_reads
from hived.govern.enforcing.policies import Policies
from hived.team import project

OWN_FILES_S = 10
SETTINGS_S = 60


class UserHooks:
    def __init__(self, core: Core, policies: Policies, edits: SettingsEdits) -> None:
        self._device = core.device
        self._folder = core.device.folder
        self._machine = core.device.machine
        self._policies = policies
        self._edits = edits
        self._lock = trio.Lock()
        self._is_stopped = False

    def additions(self, hooks: Hooks, variables: Variables) -> list[Addition]:
        command = hook_commands(self._folder.home, hooks.client.name, hooks.silence).guard
        return hooks.additions(hooks.user_file(hooks.hook_file, variables), command)

    async def add(self, client: ClientFormat, variables: Variables) -> Path | None:
        """Returns the file that has the hook, if the client has hooks."""
        key, harness = owners.of_user(client, variables), HARNESSES.get(client.name)
        moving = {name: variables[name] for name in (client.moved_by[0], "XDG_DATA_HOME") if variables.get(name)}

        def choose(choices: MachineChoices) -> None:
            choices.connected[key] = ConnectedClient(client.name, moving, now_ms())
            choices.declined = [name for name in choices.declined if name != client.name]

        async with self._lock:
            if harness:
                await self._keep(harness.hooks, moving)
            await self._choose(choose)
        return harness.hooks.user_file(harness.hooks.hook_file, moving) if harness else None

    async def forget(self, client: ClientFormat) -> bool:
        """Returns whether it was connected. It is not connected again until a person says so."""

        def choose(choices: MachineChoices) -> None:
            choices.connected = {key: one for key, one in choices.connected.items() if one.client != client.name}
            choices.declined = sorted({*choices.declined, client.name})

        async with self._lock:
            was_connected = any(one.client == client.name for one in self._machine.connected())
            await self._choose(choose)
        return was_connected

    async def stop(self, *, forgets_all: bool) -> None:
        def choose(choices: MachineChoices) -> None:
            choices.connected, choices.connects_new, choices.declined, choices.excepted = {}, False, [], []

        async with self._lock:
            self._is_stopped = True
            if forgets_all:
                await self._choose(choose)

    @SetUpMachine.handler
    async def set_up(self, caller: Caller, request: SetUpMachine) -> Outcome:
        def choose(choices: MachineChoices) -> None:
            choices.connects_new |= request.connects_new
            choices.declined = sorted({*choices.declined, *request.declined})
            choices.excepted = sorted({*choices.excepted, *request.excepted} - {*request.included})

        if unknown := {*request.included} - {*self._machine.choices.excepted}:
            raise HiveError(f"{min(unknown)} is not exempt", "`hive doctor` lists the folders that are")
        await self._choose(choose)
        await self.keep_own_files()
        await self.keep_settings()
        return Outcome(changed=True, notes=[])

    @MendHooks.handler
    async def mend(self, caller: Caller, request: MendHooks) -> None:
        if caller.project and not caller.clone and (caller.project / ".hive").is_dir():
            await trio.to_thread.run_sync(project.mark, caller.project, self._folder.workspace)
        await self.keep_own_files()
        await self.keep_settings()

    async def keep_own_files(self) -> float:
        is_guarding = self._policies.is_guarding()
        await trio.to_thread.run_sync(lambda: write_hook_files(self._folder, is_guarding=is_guarding))
        return OWN_FILES_S

    async def keep_settings(self) -> float:
        """An agent may save its settings from a copy that it read earlier. `hive doctor` tells of what fails here."""
        async with self._lock:
            for one in () if self._is_stopped else self._machine.connected():
                with suppress(HiveError):
                    if one.client in HARNESSES:
                        await self._keep(HARNESSES[one.client].hooks, one.variables)
        return SETTINGS_S

    async def _keep(self, hooks: Hooks, variables: Variables) -> None:
        owner, workspace = owners.of_user(hooks.client, variables), self._folder.workspace
        denials = hooks.denying_reads(denied_reads(self._policies, self._device), variables)
        await trio.to_thread.run_sync(self._edits.want, f"{owner} hook", self.additions(hooks, variables))
        await trio.to_thread.run_sync(self._edits.want, f"{owner} reads of {workspace}", denials)

    async def _choose(self, choose: Callable[[MachineChoices], None]) -> None:
        def store() -> None:
            with self._machine.editing() as choices:
                choose(choices)

        await trio.to_thread.run_sync(store)
        self._device.changes.fire(Topic.CLIENTS)
