"""The client for trio: the blocking one, with each call on a worker thread."""

import functools
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from hived.client.blocking import Event, EventPages, Hive, connect, many
from hived.client.sources import PathLike

P = ParamSpec("P")
T = TypeVar("T")


async def _in_thread(call: Callable[[], T]) -> T:
    import trio  # not at the top: every `hive` command imports this module

    return await trio.to_thread.run_sync(call, abandon_on_cancel=True, limiter=trio.CapacityLimiter(1))


def _threaded(
    method: Callable[Concatenate[Hive, P], T],
) -> Callable[Concatenate["AsyncHive", P], Coroutine[Any, Any, T]]:
    async def call(self: "AsyncHive", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await _in_thread(lambda: method(self._hive, *args, **kwargs))

    functools.update_wrapper(call, method)
    return call


class AsyncHive:
    """`Hive`, awaited. Cancelling a call stops the wait, but what was sent may still take effect."""

    def __init__(self, hive: Hive) -> None:
        self._hive = hive

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        self._hive.close()

    async def events(
        self,
        *,
        kinds: Sequence[str] = (),
        since: str | None = None,
        last: int | None = None,
        author: str | None = None,
        activity: bool = False,
        follow: bool = False,
    ) -> AsyncIterator[Event]:
        query = {"kinds": many(kinds), "since": since, "last": last, "author": author, "activity": activity}
        subscription = EventPages(self._hive._channel, follow, **query)
        while not subscription.is_over:
            for event in await _in_thread(subscription.fetch):
                yield event

    down = _threaded(Hive.down)
    status = _threaded(Hive.status)
    status_at = _threaded(Hive.status_at)
    invite = _threaded(Hive.invite)
    members = _threaded(Hive.members)
    promote = _threaded(Hive.promote)
    remove_member = _threaded(Hive.remove_member)
    peers = _threaded(Hive.peers)
    listen = _threaded(Hive.listen)
    add_peer = _threaded(Hive.add_peer)
    sync = _threaded(Hive.sync)
    install = _threaded(Hive.install)
    add_server = _threaded(Hive.add_server)
    servers = _threaded(Hive.servers)
    server = _threaded(Hive.server)
    enable = _threaded(Hive.enable)
    disable = _threaded(Hive.disable)
    tools = _threaded(Hive.tools)
    call = _threaded(Hive.call)
    approvals = _threaded(Hive.approvals)
    approve = _threaded(Hive.approve)
    reject = _threaded(Hive.reject)
    remove_server = _threaded(Hive.remove_server)
    set_trust = _threaded(Hive.set_trust)
    trust = _threaded(Hive.trust)
    trust_list = _threaded(Hive.trust_list)
    set_secret = _threaded(Hive.set_secret)
    unset_secret = _threaded(Hive.unset_secret)
    secrets = _threaded(Hive.secrets)
    new_session = _threaded(Hive.new_session)
    sessions = _threaded(Hive.sessions)
    agents = _threaded(Hive.agents)
    runs = _threaded(Hive.runs)
    why = _threaded(Hive.why)
    conflicts = _threaded(Hive.conflicts)
    undo = _threaded(Hive.undo)
    verify = _threaded(Hive.verify)
    backup = _threaded(Hive.backup)


def connect_async(path: PathLike = ".", *, home: PathLike | None = None) -> AsyncHive:
    """As `connect`, for `async with`."""
    return AsyncHive(connect(path, home=home))
