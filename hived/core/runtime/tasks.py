"""Background work, which can fail without taking the daemon with it.

A reactor takes a turn whenever one of its topics fires. A service runs for as long as the daemon does. A job runs
once. Whatever one of them raises is logged and shown in `hive status`, and the first two start again with a backoff.
"""

import logging
import math
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from pathlib import Path

import trio

from hived.api.errors import HiveError, HiveWarning, from_os, sole_error
from hived.core.runtime.changes import Changes, Topic
from hived.core.runtime.failures import Failures
from hived.core.runtime.pacing import Backoff

logger = logging.getLogger(__name__)

BACKOFF_S = (0.25, 30.0)
STEADY_S = 10.0
"""A service that has run for this long since it failed counts as well again."""
SHOWN_S = 600.0
"""How long a job's failure stays in `hive status`."""
BURST_TURNS = 20
RESTS = 5
"""A busy reactor whose turns are slow rests this many times as long, to leave the loop to tool calls."""


@dataclass(frozen=True)
class Reactor:
    """Compares the state with this machine, and closes the difference."""

    name: str
    turn: Callable[[], Awaitable[float | None]]
    """May return a number of seconds, after which it wants another turn even if nothing fires."""
    topics: Collection[Topic] = ()
    settle_s: float = 0.02
    """Changes this close to the first share its turn."""
    busy_gap_s: float = 0
    """After a burst of turns, this is the least time from one to the next.

    Unless `settle_s` is 0, such a reactor also sits out a catch-up.
    """
    before_ready: bool = False
    """The daemon answers nobody until its first turn is over."""


@dataclass(frozen=True)
class Service:
    name: str
    run: Callable[[], Awaitable[object]]


class Tasks:
    def __init__(self, nursery: trio.Nursery, changes: Changes, failures: Failures, log_file: Path) -> None:
        self._nursery = nursery
        self._changes = changes
        self._failures = failures
        self._log_file = log_file
        self._resting: dict[int, tuple[Collection[Topic], int] | None] = {}
        """This holds the topics of each reactor between turns, and the version of them that it has dealt with."""

    def start_job(self, name: str, job: Callable[[], Awaitable[object]]) -> None:
        self._nursery.start_soon(self._run_job, name, job, name=name)

    def start_service(self, service: Service) -> None:
        self._nursery.start_soon(self._run_service, service, name=service.name)

    async def start_reactor(self, reactor: Reactor) -> None:
        had_turn, self._resting[id(reactor)] = trio.Event(), None
        self._nursery.start_soon(self._run_reactor, reactor, had_turn, name=reactor.name)
        if reactor.before_ready:
            await had_turn.wait()

    def are_reactors_idle(self) -> bool:
        """Whether each has dealt with every change so far, or has failed to and waits to try again."""
        return all(rest and self._changes.version(rest[0]) == rest[1] for rest in self._resting.values())

    async def _run_job(self, name: str, job: Callable[[], Awaitable[object]]) -> None:
        try:
            await job()
        except* Exception as error:
            self._report(name, error)
            await trio.sleep(SHOWN_S)
            self._failures.clear(name)

    async def _run_service(self, service: Service) -> None:
        backoff = Backoff(*BACKOFF_S)

        async def recover() -> None:
            await trio.sleep(STEADY_S)
            backoff.reset()
            self._failures.clear(service.name)

        while True:
            try:
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(recover)
                    await service.run()
                    nursery.cancel_scope.cancel()
                return
            except* Exception as error:
                self._report(service.name, error)
            await trio.sleep(backoff.next_s())

    async def _run_reactor(self, reactor: Reactor, had_turn: trio.Event) -> None:
        backoff, earliest_s = Backoff(*BACKOFF_S), -math.inf
        while True:
            self._resting[id(reactor)], version = None, self._changes.version(reactor.topics)
            topics, again_s, began_s = reactor.topics, None, trio.current_time()
            try:
                again_s = await reactor.turn()
            except* Exception as error:
                self._report(reactor.name, error)
                topics, version, again_s = (), 0, backoff.next_s()
            else:
                self._failures.clear(reactor.name)
                backoff.reset()
            had_turn.set()
            gap_s = reactor.busy_gap_s and max(reactor.busy_gap_s, min(RESTS * (trio.current_time() - began_s), 10))
            self._resting[id(reactor)] = topics, version
            with trio.move_on_after(math.inf if again_s is None else again_s):
                await self._changes.after(version, topics)
            now_s = trio.current_time()
            earliest_s = max(earliest_s, now_s - BURST_TURNS * reactor.busy_gap_s) + gap_s
            await trio.sleep_until(max(earliest_s, now_s + reactor.settle_s))
            if reactor.busy_gap_s and reactor.settle_s:
                await self._changes.calm()

    def _report(self, name: str, group: Exception) -> None:
        match error := sole_error(group):
            case HiveError():
                cause = error
            case OSError():
                cause = from_os(error)
            case _:
                cause = HiveError(f"{error!r:.300}", f"please report this bug, with {self._log_file}")
        if self._failures.report(name, HiveWarning("task", f"the task `{name}` failed: {cause.message}", cause.hint)):
            is_bug = not isinstance(error, HiveError | OSError)
            logger.error("the task %s failed: %s", name, cause.message, exc_info=group if is_bug else None)
