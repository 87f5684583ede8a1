"""`hive verify`: every hash and signature, and both caches of the state against a replay."""

import itertools
import time
from collections.abc import Callable, Iterator

import trio

from hive_protocol.errors import MalformedError
from hive_protocol.graph import Graph
from hive_protocol.replica import Replica
from hived.api.caller import Caller
from hived.api.history import GetVerifyProgress, Verification, VerifyLog
from hived.api.status import FindingReport, flagged, passed
from hived.base.paths import Folder
from hived.core.log import snapshots
from hived.core.log.checking import CommitChecker, paged
from hived.core.log.store import CommitRow, DamagedError, Store, read_in_thread
from hived.core.log.writer import Writer

RECENT_COMMITS = 2000
RECENT_S = 1.5


class Verify:
    def __init__(
        self, writer: Writer, checker: CommitChecker, folder: Folder, repair: Callable[[DamagedError], None]
    ) -> None:
        self._writer = writer
        self._replica = writer.replica
        self._checker = checker
        self._folder = folder
        self._repair = repair
        self._percent: dict[object, int] = {}

    @VerifyLog.handler
    async def verify(self, caller: Caller, request: VerifyLog) -> Verification:
        await self._writer.settled()
        graph, digest, run = self._replica.graph, self._replica.digest(), object()

        def counting(store: Store) -> Iterator[CommitRow]:
            for number, row in enumerate(itertools.islice(store.rows(), graph.commits)):
                self._percent[run] = 100 * number // graph.commits
                yield row

        def check(store: Store) -> list[str]:
            return (
                store.check_file()
                or self._commit_problems(store, graph, counting(store), graph.commits)
                or self._cache_problems(store, graph, digest)
            )

        self._percent[run] = 0
        try:
            problems = await self._run(check)
        finally:
            del self._percent[run]
        if problems and request.repair:
            self._repair(DamagedError(problems[0]))
        return Verification(ok=not problems, commits=graph.commits, events=graph.events, problems=problems)

    @GetVerifyProgress.handler
    async def progress(self, caller: Caller, request: GetVerifyProgress) -> int | None:
        return max(self._percent.values(), default=None)

    async def check(self, caller: Caller) -> list[FindingReport]:
        """Check only so much of the log that the doctor takes no longer as it grows."""
        await self._writer.settled()
        graph, position = self._replica.graph, self._writer.log.position

        def check(store: Store) -> list[str]:
            deadline_s = time.monotonic() + RECENT_S
            rows = itertools.takewhile(lambda _: time.monotonic() < deadline_s, store.rows(position, descending=True))
            return self._commit_problems(store, graph, itertools.islice(rows, RECENT_COMMITS), 0)

        found = [flagged("log", problem, "run `hive verify --repair`", "problem") for problem in await self._run(check)]
        return found or [passed("log", "its latest commits verify, and `hive verify` checks all")]

    async def _run(self, check: Callable[[Store], list[str]]) -> list[str]:
        try:
            return await read_in_thread(self._writer.log.store, check)
        except DamagedError as error:
            return [error.cause]

    def _cache_problems(self, store: Store, graph: Graph, digest: bytes) -> list[str]:
        workspace, problems = self._replica.workspace, []
        if Replica(workspace, store, graph).digest() != digest:
            problems.append("the state in use differs from a replay of the log")
        if cached := snapshots.load(self._folder.snapshot, store):
            _, then, state = cached
            if Replica(workspace, store, then, state).digest() != Replica(workspace, store, then).digest():
                problems.append("the snapshot differs from a replay of the log")
        return problems

    def _commit_problems(self, store: Store, graph: Graph, rows: Iterator[CommitRow], at_least: int) -> list[str]:
        problems, seen, earlier = [], 0, dict[int, bytes]()
        for chunk in paged(rows, lambda row: row.commit.packed.size):
            seen += len(chunk)
            filed = store.ids(*sorted([chunk[0].position, chunk[-1].position]))
            nearby, earlier = {*earlier.values(), *filed.values()}, filed
            checked = trio.from_thread.run(self._checker.check, [row.commit.packed for row in chunk])
            for (position, _), commit in zip(chunk, checked, strict=True):
                if isinstance(commit, MalformedError):
                    problems.append(f"at position {position}: {commit}")
                elif (commit.header.workspace or commit.id) != self._replica.workspace or filed[position] != commit.id:
                    problems.append(f"at position {position}: a commit is not the one that was stored")
                elif not all(parent in nearby or store.place_of(parent) for parent in commit.header.parents):
                    problems.append(f"at position {position}: a commit's parent is missing")
        if seen < at_least or any(store.place_of(lane.tip) != lane.top for lane in graph.lanes):
            problems.append("commits are missing from the database")
        return problems[:20]
