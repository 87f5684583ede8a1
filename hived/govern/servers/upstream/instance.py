"""One running server: started, watched, and started again with backoff."""

import importlib
import logging
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

import trio

from hived.api.errors import HiveError, from_os, sole_error
from hived.base import rpc
from hived.base.rpc import Json
from hived.base.sandbox.srt import FILE_DENIAL
from hived.core.device.device import Device
from hived.core.device.masking import masked, masked_text
from hived.core.runtime.broadcast import Broadcast
from hived.core.runtime.changes import Topic
from hived.core.runtime.pacing import Backoff, paced
from hived.govern.servers.approved_tools import ApprovedTools
from hived.govern.servers.launches import ServerLaunch
from hived.govern.servers.sandbox.sandboxes import Sandboxes
from hived.govern.servers.upstream.capabilities import Capabilities
from hived.govern.servers.upstream.connection import Requester, ServerConnection
from hived.govern.servers.upstream.lazy_logins import LazyLogins
from hived.govern.servers.upstream.listings import CheckedTool, check_tool, needs_task
from hived.govern.servers.upstream.process import run_server
from hived.govern.servers.upstream.server_log import ServerLog
from hived.govern.servers.upstream.transport import LoginNeededError, OpenTransport

logger = logging.getLogger(__name__)

START_S = 120
BACKOFF_S = (0.25, 60.0)
RELIST_S = 0.25
STEADY_S = 30
WORTH_WAITING_S = 1.0

InstanceStatus = Literal["starting", "connected", "failed", "needs-login"]


class InstanceHost(NamedTuple):
    """What instances share."""

    device: Device
    approved_tools: ApprovedTools
    logins: LazyLogins
    sandboxes: Sandboxes
    masks_secrets: Callable[[str], bool]
    notices: Broadcast[["ServerInstance", str, Json]]
    """Servers' notifications that belong to no call."""


class InstanceScope(NamedTuple):
    """Callers share a server only within this."""

    server: str
    folder: Path
    session: str | None
    repository: str


class ServerInstance:
    def __init__(
        self, scope: InstanceScope, launch: ServerLaunch | HiveError, offered: Capabilities, host: InstanceHost
    ) -> None:
        """An error in place of a launch makes an instance that has failed for good."""
        self.scope = scope
        self.id, self.folder = scope.server, scope.folder
        self.offered = offered
        self.launch = launch
        self.status: InstanceStatus = "failed" if isinstance(launch, HiveError) else "starting"
        self.fault = launch if isinstance(launch, HiveError) else None
        self.tools: dict[str, Json] = {}
        """These are the tools as the server lists them."""
        self.checked: dict[str, CheckedTool] = {}
        self.instructions = ""
        self.reading: list[str] = []
        """The secrets whose commands its start waits for."""
        self.connection: ServerConnection | None = None
        self.created_s = trio.current_time()
        self.cancel_scope = trio.CancelScope()
        self.stopped = trio.Event()
        self._approved_tools = host.approved_tools
        self._logins = host.logins
        self._sandboxes = host.sandboxes
        self._masks_secrets = host.masks_secrets
        self._given: dict[str, str] = {}
        self._notices = host.notices
        self._changes = host.device.changes
        self._secrets = host.device.secrets
        self._processes = host.device.processes
        self._log = ServerLog(host.device.folder.path, self.id, self._masked_text)
        self._changed = trio.Event()
        self._tools_stale = trio.Event()
        self._wanted = trio.Event()
        self._failed_s = 0.0
        self._users = 0
        self._retry_s = float("inf")
        self._watched: set[str] = set()
        self._tasks: trio.Nursery | None = None

    async def run(self) -> None:
        with self.cancel_scope:
            backoff = Backoff(*BACKOFF_S)
            while isinstance(self.launch, ServerLaunch):
                started_s = trio.current_time()
                fault = await self._attempt(self.launch)
                if trio.current_time() - started_s > STEADY_S:
                    backoff.reset()
                self._log.write(f"hive: {fault.sentence()}")
                if isinstance(fault, LoginNeededError):
                    self._become("needs-login", fault)
                    break
                self._failed_s = trio.current_time()
                self._retry_s = self._failed_s + backoff.next_s()
                self._become("failed", fault)
                with trio.move_on_at(self._retry_s):
                    await self._wanted.wait()
                self._wanted = trio.Event()
            await trio.sleep_forever()
        self._become("failed", HiveError("it was stopped"))
        self.stopped.set()

    def suits(self, offered: Capabilities) -> bool:
        """A modern server is told with each request what the client can be asked, and any other only once."""
        return offered == self.offered or bool(self.connection and self.connection.is_modern)

    @property
    def is_busy(self) -> bool:
        return self._users > 0

    async def settled(self) -> None:
        """Wait for the outcome of a start that is under way."""
        with self._in_use():
            while self.status == "starting":
                await self._changed.wait()

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        self._users += 1
        try:
            yield
        finally:
            self._users -= 1

    async def ready(self) -> ServerConnection:
        is_remote = isinstance(self.launch, ServerLaunch) and self.launch.definition.transport != "stdio"
        if self.status == "failed" and is_remote and trio.current_time() - self._failed_s > WORTH_WAITING_S:
            self._retry_s = trio.current_time()  # dialling costs little, so a caller need not sit out the backoff
            self._wanted.set()
        if (
            self.status == "failed"
            and self._retry_s - trio.current_time() < WORTH_WAITING_S
            and not self.stopped.is_set()
        ):
            with trio.move_on_after(10 * WORTH_WAITING_S):
                await self._changed.wait()
        await self.settled()
        if self.connection is None:
            raise self.unavailable()
        return self.connection

    def delay(self) -> str | None:
        return f"it waits for the command that reads {', '.join(self.reading)}" if self.reading else None

    def unavailable(self) -> HiveError:
        fault = self.fault or HiveError(self.delay() or "it is starting")
        return HiveError(f"{self.id} is unavailable: {fault.message}", fault.hint or f"see `hive mcp logs {self.id}`")

    async def request(self, method: str, params: Json, requester: Requester | None = None) -> Json:
        connection = self.connection or await self.ready()
        timeout_s = self.launch.timeout_s if isinstance(self.launch, ServerLaunch) else 0
        with trio.move_on_after(timeout_s), self._in_use():
            try:
                try:
                    return await self._send(connection, method, params, requester)
                except rpc.ForgottenError:
                    return await self._send(await self.ready(), method, params, requester)
            except (rpc.ClosedError, rpc.ForgottenError) as error:
                raise HiveError(f"{self.id} did not answer: {error}", f"see `hive mcp logs {self.id}`") from None
        raise HiveError(f"{self.id} did not answer in {timeout_s} s", "raise its timeout_s if it needs longer")

    async def _send(self, connection: ServerConnection, method: str, params: Json, requester: Requester | None) -> Json:
        try:
            if method == "tools/call" and needs_task(self.tools.get(params["name"], {})):
                result = await connection.run_task(params, requester)
            else:
                result = await connection.request(method, {k: params[k] for k in params if k != "task"}, requester)
        except rpc.RpcError as error:
            self._log_denial(error.error)
            raise rpc.RpcError.received(self._masked(error.error)) from None
        if result.get("isError") is True:
            self._log_denial(result)
        return self._masked(result)

    def _masked(self, message: Json) -> Json:
        return masked(message, self._given | self._secrets.known()) if self._masks_secrets(self.id) else message

    def _masked_text(self, text: str) -> str:
        return masked_text(text, self._given | self._secrets.known())

    def _log_denial(self, failure: Json) -> None:
        """Only the server learns that its sandbox has refused it a file."""
        is_confined = isinstance(self.launch, ServerLaunch) and self.launch.template.sandbox
        if is_confined and (match := FILE_DENIAL.search(text := str(failure))):
            said = text[max(0, match.start() - 100) : match.end() + 200]
            self._log.write_output(
                f"hive: a call failed, likely by its sandbox; `hive mcp sandbox` can widen that: {said}"
            )

    def watch(self, uri: str) -> None:
        if uri not in self._watched and self.connection and self._tasks:
            self._tasks.start_soon(self.connection.watch_resource, uri)
        self._watched.add(uri)

    async def _attempt(self, launch: ServerLaunch) -> HiveError:
        """Returns once the server is gone, with the reason."""
        connection, fault, forgotten = None, HiveError("it was stopped"), None
        try:
            self.reading = [name for name, value in launch.values.items() if not isinstance(value, str)]
            launch = await launch.with_secrets(self._secrets)
            self.reading, self._given = [], launch.secrets()
            with trio.move_on_after(START_S) as starting:
                async with self._transport(launch) as transport, trio.open_nursery() as self._tasks:
                    connection = ServerConnection(transport, self.offered, launch.root(), self._notice, self._masked)
                    self._tasks.start_soon(connection.listen)
                    await connection.open()
                    await self._list_tools(connection)
                    starting.deadline = float("inf")
                    await self._serve(connection, self._tasks)
            fault = HiveError(f"it did not start in {START_S} s")
        except* Exception as group:
            fault = self._explain(error := sole_error(group))
            forgotten = error if isinstance(error, rpc.ForgottenError) else None
        finally:
            self.connection = self._tasks = None
            self.reading = []
            if connection:
                connection.requests.close(fault.message, forgotten)
        return fault

    async def _serve(self, connection: ServerConnection, tasks: trio.Nursery) -> None:
        self.connection = connection
        self._log.write(f"hive: connected, in {self.folder}")
        self._become("connected", None)
        tasks.start_soon(connection.watch_lists)
        for uri in self._watched:
            tasks.start_soon(connection.watch_resource, uri)
        while True:
            await self._tools_stale.wait()
            await self._list_tools(connection)
            self._changes.fire(Topic.TOOLS, self.id)
            await trio.sleep(RELIST_S)

    @asynccontextmanager
    async def _transport(self, launch: ServerLaunch) -> AsyncIterator[OpenTransport]:
        if launch.definition.transport == "stdio":
            transport = run_server(self.id, launch, self._processes, self._sandboxes, self._log)
        else:
            remote = await trio.to_thread.run_sync(importlib.import_module, "hived.govern.servers.upstream.remote")
            has_token = any(name.lower() == "authorization" for name in launch.definition.headers)
            auth = None if has_token else (await self._logins.get()).auth(launch)
            transport = remote.dial(self.id, launch, auth, self.tools, self._log)
        async with transport as opened:
            yield opened

    async def _list_tools(self, connection: ServerConnection) -> None:
        self._tools_stale = trio.Event()
        tools = await connection.listing("tools/list")
        checked = dict(
            await paced(
                (name, check_tool(tool, can_run_tasks=connection.can_run_tasks)) for name, tool in tools.items()
            )
        )
        await self._approved_tools.approve_first_sight(self.id, tools, connection.instructions)
        for name, tool in checked.items():
            if tool.note and tool != self.checked.get(name):
                self._log.write_output(f"hive: the tool {name} is {tool.note}")
        self.checked, self.instructions = checked, connection.instructions
        self.tools.clear()
        self.tools.update(tools)

    def _notice(self, method: str, params: Json) -> None:
        if method == "notifications/tools/list_changed":
            self._tools_stale.set()
        elif method == "notifications/message":
            self._log.write_output(f"{params.get('level')}: {params.get('data')}")
        else:
            self._notices.send(self, method, params)

    def _become(self, status: InstanceStatus, fault: HiveError | None) -> None:
        is_news = (status, fault and fault.message) != (self.status, self.fault and self.fault.message)
        self.status, self.fault = status, fault
        self._changed.set()
        self._changed = trio.Event()
        if is_news:
            self._changes.fire(Topic.TOOLS, self.id)

    def _explain(self, error: BaseException) -> HiveError:
        if isinstance(error, LoginNeededError):
            return error
        if isinstance(error, OSError):
            error = from_os(error)
        if not isinstance(error, HiveError | rpc.RpcError | rpc.ClosedError | rpc.ForgottenError | rpc.OversizedError):
            logger.error("server %s failed", self.id, exc_info=error)
        text = self._masked_text(str(error) or repr(error))
        return HiveError(text[:500].encode(errors="replace").decode(), getattr(error, "hint", ""))
