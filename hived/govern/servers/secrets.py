"""The commands for secrets. None returns a value."""

import secrets

from hive_protocol.projections.vault import SecretShared
from hived.api.caller import Caller
from hived.api.command import Outcome
from hived.api.errors import ConfirmationError, HiveError
from hived.api.servers import ListSecrets, RefreshSecret, Secret, SetSecret, SetSecretCommand, UnsetSecret
from hived.base.tokens import find_tokens
from hived.core.core import Core
from hived.core.device.secrets import VaultCommand, require_storable
from hived.govern.servers.servers import Servers
from hived.govern.servers.vault import TeamVault


class SecretCommands:
    def __init__(self, servers: Servers, core: Core, vault: TeamVault) -> None:
        self._servers = servers
        self._secrets = core.device.secrets
        self._vault = vault

    @SetSecret.handler
    async def set_secret(self, caller: Caller, request: SetSecret) -> Outcome:
        if request.server is not None:
            self._servers.get(request.server)
        before = self._secrets.get(request.name, request.server)
        await self._secrets.put({request.name: request.value}, request.server)
        return Outcome(changed=before != request.value, notes=self._vault.shadows(request.name, request.server))

    @SetSecretCommand.handler
    async def set_command(self, caller: Caller, request: SetSecretCommand) -> Outcome:
        name, server, text = request.name, request.server, request.command.strip()
        if server is not None and not self._servers.get(server).author and request.team:
            raise HiveError(f"{server} is a personal server", "leave out --team")
        require_storable(name, text)
        command = VaultCommand(text, secrets.token_hex(8))
        if request.team:
            if self._secrets.mask(text) != text:
                raise HiveError("this command holds a secret, which would stay in the log", "use a variable for it")
            if find_tokens(text) and not request.yes:
                preview = f"Part of this looks like a secret, and nothing can be erased from the log:\n  {text}"
                raise ConfirmationError("sharing this command needs confirmation", preview=preview)
            await self._vault.share([SecretShared(name, server, text)])
            command = VaultCommand(text, self._vault.shared(name, server)[0].id.hex(), is_teams=True)
        await self._secrets.put({name: command}, server)
        return Outcome(changed=True, notes=self._vault.shadows(name, server))

    @RefreshSecret.handler
    async def refresh(self, caller: Caller, request: RefreshSecret) -> Outcome:
        name = request.name
        own = {
            server: entry
            for (server, stored), entry in self._secrets.entries().items()
            if stored == name and isinstance(entry, VaultCommand)
        }
        if not own and any(write.event.name == name for write in self._vault.shared()):
            raise HiveError(f"the team's command for {name} is not approved here", "see `hive approvals`")
        if not own:
            raise HiveError(f"no command reads {name}", f"give one with `hive secret set {name} --command COMMAND`")
        is_for_all = await self._vault.rotate(name)
        for server, entry in own.items():
            is_rotated = is_for_all and any(w.event.command == entry.text for w in self._vault.shared(name, server))
            if not (is_rotated and entry.is_teams):
                revision = f"{entry.revision.partition('+')[0]}+{secrets.token_hex(8)}"
                await self._secrets.put({name: VaultCommand(entry.text, revision, entry.is_teams)}, server)
        await self._vault.follow_team()
        return Outcome(changed=True, notes=[f"{'every' if is_for_all else 'this'} device reads {name} again"])

    @UnsetSecret.handler
    async def unset(self, caller: Caller, request: UnsetSecret) -> None:
        name, server = request.name, request.server
        if request.team:
            if not self._vault.shared(name, server):
                raise HiveError(f"the team has no command for {name}", "see `hive secret list`")
            await self._vault.share([SecretShared(name, server, None)])
            await self._vault.follow_team()
        elif not await self._secrets.drop(name, server):
            owners = [owner for owner, stored in self._secrets.entries() if stored == name and owner]
            hint = f"add --server {' or '.join(owners)}" if owners else "see `hive secret list`"
            raise HiveError(f"there is no secret {name} for {server or 'all servers'}", hint)

    @ListSecrets.handler
    async def list_secrets(self, caller: Caller, request: ListSecrets) -> list[Secret]:
        return [
            Secret(name=name, server=server)
            if isinstance(entry, str)
            else Secret(name=name, server=server, command=self._secrets.mask(entry.text), team=entry.is_teams)
            for (server, name), entry in self._secrets.entries().items()
        ]
