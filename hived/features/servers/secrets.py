"""The commands for this device's secrets. None of them ever returns a value."""

from hived.api.caller import Caller
from hived.api.errors import HiveError
from hived.api.servers import ListSecrets, Secret, SetSecret, UnsetSecret
from hived.core.device.device import Device
from hived.features.servers.servers import Servers


class SecretCommands:
    def __init__(self, servers: Servers, device: Device) -> None:
        self._servers = servers
        self._secrets = device.secrets

    @SetSecret.handler
    async def set_secret(self, caller: Caller, request: SetSecret) -> None:
        if request.server is not None:
            self._servers.get(request.server)
        await self._secrets.put({request.name: request.value}, request.server)

    @UnsetSecret.handler
    async def unset(self, caller: Caller, request: UnsetSecret) -> None:
        if await self._secrets.drop(request.name, request.server):
            return
        owners = [owner for owner, stored in self._secrets.names() if stored == request.name and owner]
        hint = f"add --server {' or '.join(owners)}" if owners else "see `hive secret list`"
        raise HiveError(f"there is no secret {request.name} for {request.server or 'all servers'}", hint)

    @ListSecrets.handler
    async def list_secrets(self, caller: Caller, request: ListSecrets) -> list[Secret]:
        return [Secret(name=name, server=server) for server, name in self._secrets.names()]
