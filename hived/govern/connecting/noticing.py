"""Following the machine: an agent that is installed later, and a limit that a company adds to one."""

from contextlib import suppress

import trio

from hived.api.caller import Caller
from hived.api.clients import ConnectClient
from hived.api.errors import HiveError
from hived.clients.agents.known import HARNESSES, is_installed
from hived.clients.files import read_client_files
from hived.core.device.device import Device
from hived.govern.connecting.connecting import ClientRegistration
from hived.govern.connecting.limits import ClientLimits

AGAIN_S = 60


class Noticing:
    def __init__(self, device: Device, registration: ClientRegistration, limits: ClientLimits) -> None:
        self._device = device
        self._registration = registration
        self._limits = limits

    async def look(self) -> float:
        choices, environment = self._device.machine.choices, self._device.terminals.latest()
        connected = {one.client for one in choices.connected.values()}
        for name in sorted(HARNESSES.keys() - connected - {*choices.declined}) if choices.connects_new else ():
            with suppress(HiveError):  # `hive doctor` tells of it.
                if await trio.to_thread.run_sync(is_installed, name, environment):
                    await self._registration.connect(Caller(environment=environment), ConnectClient(client=name))
        own = [one.client for name, one in HARNESSES.items() if name in connected]
        if not self._device.private.warnings():  # Otherwise the user's own limits may have been lost too.
            own = [client._replace(in_home=(), rule_files=()) for client in own]
        with suppress(HiveError):
            if own and (files := await trio.to_thread.run_sync(lambda: read_client_files(own, None, {}))):
                await self._limits.carry(await self._limits.missing(None, self._registration.rules(files, None)))
        return AGAIN_S
