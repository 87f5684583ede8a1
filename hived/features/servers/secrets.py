"""The commands for this device's secrets. None of them ever returns a value."""

from hived import reports
from hived.api.errors import HiveError
from hived.commands import Caller, Who, command
from hived.core.device.device import Device
from hived.features.servers.servers import Servers


class SecretCommands:
    def __init__(self, servers: Servers, device: Device) -> None:
        self._servers = servers
        self._secrets = device.secrets

    @command("secret.set")
    async def set_secret(self, caller: Caller, *, name: str, value: str, server: str | None = None) -> None:
        if server is not None:
            self._servers.get(server)
        self._secrets.put({name: value}, server)

    @command("secret.unset")
    async def unset(self, caller: Caller, *, name: str, server: str | None = None) -> None:
        if self._secrets.drop(name, server):
            return
        owners = [owner for owner, stored in self._secrets.names() if stored == name and owner]
        hint = f"add --server {' or '.join(owners)}" if owners else "see `hive secret list`"
        raise HiveError(f"there is no secret {name} for {server or 'all servers'}", hint)

    @command("secret.list", Who.ANYONE)
    async def list_secrets(self, caller: Caller) -> list[reports.Secret]:
        return [reports.Secret(name=name, server=server) for server, name in self._secrets.names()]
