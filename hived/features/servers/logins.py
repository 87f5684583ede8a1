"""`hive mcp login` and `logout`."""

import trio

from hive_protocol.projections.catalog import Definition
from hived import reports
from hived.api.errors import HiveError, sole_error
from hived.commands import Caller, command
from hived.features.servers import launches
from hived.features.servers.servers import Servers
from hived.features.servers.upstream.supervisor import Supervisor


class _Attempt:
    def __init__(self) -> None:
        self.url = ""
        self.error: BaseException | None = HiveError("another login took this one's place", "finish that one")
        self.scope = trio.CancelScope()
        self.shown = trio.Event()
        self.over = trio.Event()

    async def show(self, url: str) -> None:
        self.url = url
        self.shown.set()


class LoginCommands:
    """A login is two commands, so that the client can open the URL between them."""

    def __init__(self, servers: Servers, supervisor: Supervisor, nursery: trio.Nursery) -> None:
        self._servers = servers
        self._supervisor = supervisor
        self._nursery = nursery
        self._attempts: dict[str, _Attempt] = {}

    @command("mcp.login")
    async def begin(self, caller: Caller, *, id: str) -> str:
        definition = self._remote(caller, id)
        if not self._servers.is_approved(self._servers.get(id)):
            raise HiveError(f"{id} is not approved on this device", f"run `hive mcp enable {id}` first")
        if earlier := self._attempts.get(id):
            earlier.scope.cancel()
            await earlier.over.wait()
        attempt = self._attempts[id] = _Attempt()
        self._nursery.start_soon(self._log_in, id, definition, attempt)
        await attempt.shown.wait()
        if not attempt.url and attempt.error:
            raise attempt.error
        return attempt.url

    @command("mcp.login.wait")
    async def finish(self, caller: Caller, *, id: str) -> reports.Outcome:
        if (attempt := self._attempts.get(id)) is None:
            raise HiveError(f"no login to {id} is under way", f"run `hive mcp login {id}`")
        await attempt.over.wait()
        if attempt.error:
            raise attempt.error
        return reports.Outcome(changed=True, notes=await self._supervisor.start(self._servers.get(id), caller.folder))

    @command("mcp.logout")
    async def log_out(self, caller: Caller, *, id: str) -> reports.Outcome:
        had_tokens = await (await self._supervisor.logins()).log_out(self._remote(caller, id))
        self._supervisor.restart(self._supervisor.instances(id))
        return reports.Outcome(changed=had_tokens, notes=[])

    async def _log_in(self, id: str, definition: Definition, attempt: _Attempt) -> None:
        with attempt.scope:
            try:
                await (await self._supervisor.logins()).log_in(definition, attempt.show)
                attempt.error = None
                self._supervisor.restart(self._supervisor.instances(id))
            except Exception as error:
                attempt.error = sole_error(error)
        attempt.shown.set()
        attempt.over.set()

    def _remote(self, caller: Caller, id: str) -> Definition:
        server, device = self._servers.get(id), self._supervisor.device
        if server.definition.transport == "stdio":
            raise HiveError(f"{id} is a local program, and has no login", "give it a token with `hive secret set`")
        return launches.resolve(id, server.definition, device.secrets, caller.folder or device.folder.path).definition
