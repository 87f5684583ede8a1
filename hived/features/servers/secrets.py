"""The commands for this device's secrets. None of them ever returns a value."""

from hived.api.caller import Caller
from hived.api.command import Outcome
from hived.api.errors import HiveError
from hived.api.servers import ListSecrets, Secret, SetSecret, UnsetSecret
from hived.core.device.device import Device
from hived.features.servers.servers import Servers


class SecretCommands:
    def __init__(self, servers: Servers, device: Device) -> None:
        self._servers = servers
        self._secrets = device.secrets

    @SetSecret.handler
    async def set_secret(self, caller: Caller, request: SetSecret) -> Outcome:
        name, own = request.name, self._servers.own
        if request.server is not None:
            self._servers.get(request.server)
        before = self._secrets.get(name, request.server)
        await self._secrets.put({name: request.value}, request.server)
        shadowing = [
            owner
            for owner, stored in self._secrets.names()
            if owner and not request.server and stored == name and self._secrets.get(name, owner) != request.value
        ]
        notes = [
            f"{id} keeps its own {name}: replace it with `hive secret set {name} --server {id}`, "
            f"or let it use this one with `hive secret unset {name} --server {id}`"
            for id in shadowing
        ]
        overridden = (id for id, override in own.overrides.items() if "${" not in override.env.get(name, "${"))
        notes += [
            f"the override of {id} sets {name} itself: see `hive mcp show {id}`"
            for id in overridden
            if request.server in (None, id)
        ]
        return Outcome(changed=before != request.value, notes=notes)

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
