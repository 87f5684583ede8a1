"""`hive mcp login` and `logout`."""

import functools

import trio

from hived.api.caller import Caller
from hived.api.command import Outcome
from hived.api.errors import HiveError, sole_error
from hived.api.servers import BeginLogin, FinishLogin, LogOut
from hived.core.device.device import Device
from hived.core.runtime.tasks import Tasks
from hived.govern.servers.launches import ServerLaunch
from hived.govern.servers.servers import Servers
from hived.govern.servers.upstream.lazy_logins import LazyLogins
from hived.govern.servers.upstream.supervisor import Supervisor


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

    def __init__(
        self, servers: Servers, supervisor: Supervisor, logins: LazyLogins, device: Device, tasks: Tasks
    ) -> None:
        self._servers = servers
        self._supervisor = supervisor
        self._logins = logins
        self._device = device
        self._tasks = tasks
        self._attempts: dict[str, _Attempt] = {}

    @BeginLogin.handler
    async def begin(self, caller: Caller, request: BeginLogin) -> str:
        id = request.id
        launch = self._remote(caller, id)
        if not self._servers.is_approved(self._servers.get(id)):
            raise HiveError(f"{id} is not approved on this device", f"run `hive mcp enable {id}` first")
        launch = await launch.with_secrets(self._device.secrets)
        if earlier := self._attempts.get(id):
            earlier.scope.cancel()
            await earlier.over.wait()
        attempt = self._attempts[id] = _Attempt()
        self._tasks.start_job(f"log in to {id}", functools.partial(self._log_in, id, launch, attempt))
        await attempt.shown.wait()
        if not attempt.url and attempt.error:
            raise attempt.error
        return attempt.url

    @FinishLogin.handler
    async def finish(self, caller: Caller, request: FinishLogin) -> Outcome:
        id = request.id
        if (attempt := self._attempts.get(id)) is None:
            raise HiveError(f"no login to {id} is under way", f"run `hive mcp login {id}`")
        await attempt.over.wait()
        if attempt.error:
            raise attempt.error
        return Outcome(changed=True, notes=await self._supervisor.start(self._servers.get(id), caller))

    @LogOut.handler
    async def log_out(self, caller: Caller, request: LogOut) -> Outcome:
        launch = await self._remote(caller, request.id).with_secrets(self._device.secrets)
        had_tokens = await (await self._logins.get()).log_out(launch)
        self._supervisor.restart(self._supervisor.instances(request.id))
        return Outcome(changed=had_tokens, notes=[])

    async def _log_in(self, id: str, launch: ServerLaunch, attempt: _Attempt) -> None:
        with attempt.scope:
            try:
                await (await self._logins.get()).log_in(launch, attempt.show)
                attempt.error = None
                self._supervisor.restart(self._supervisor.instances(id))
            except Exception as error:
                attempt.error = sole_error(error)
        attempt.shown.set()
        attempt.over.set()

    def _remote(self, caller: Caller, id: str) -> ServerLaunch:
        server, device = self._servers.get(id), self._device
        if server.definition.transport == "stdio":
            raise HiveError(f"{id} is a local program, and has no login", "give it a token with `hive secret set`")
        return self._servers.values(server, caller).launch(caller.folder or device.folder.path)
