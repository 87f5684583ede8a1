"""`hive verify`: every hash and signature, and both caches of the state against a replay."""

from collections.abc import Callable
from contextlib import closing

import trio

from hive_protocol.commit import unpack
from hive_protocol.errors import MalformedError
from hive_protocol.graph import Graph
from hive_protocol.replica import Replica
from hived import reports
from hived.commands import Caller, command
from hived.core.device.paths import Folder
from hived.core.log import snapshots
from hived.core.log.store import DamagedError, Store
from hived.core.log.writer import Writer


class Verify:
    def __init__(self, writer: Writer, folder: Folder, repair: Callable[[DamagedError], None]) -> None:
        self._writer = writer
        self._folder = folder
        self._repair = repair

    @command("verify")
    async def verify(self, caller: Caller, *, repair: bool = False) -> reports.Verification:
        await self._writer.settled()
        replica = self._writer.replica
        graph = replica.graph
        problems = await trio.to_thread.run_sync(self._problems, replica.workspace, graph, replica.digest())
        if problems and repair:
            self._repair(DamagedError(problems[0]))
        return reports.Verification(ok=not problems, commits=graph.commits, events=graph.events, problems=problems)

    def _problems(self, workspace: bytes, graph: Graph, digest: bytes) -> list[str]:
        try:
            with closing(Store(self._folder.database, writable=False)) as store:
                if problems := store.check_file() or _commit_problems(workspace, store, graph):
                    return problems
                if Replica(workspace, store, graph).digest() != digest:
                    problems.append("the state in use differs from a replay of the log")
                if cached := snapshots.load(self._folder.snapshot, store):
                    _, then, state = cached
                    if Replica(workspace, store, then, state).digest() != Replica(workspace, store, then).digest():
                        problems.append("the snapshot differs from a replay of the log")
                return problems
        except DamagedError as error:
            return [error.cause]


def _commit_problems(workspace: bytes, store: Store, graph: Graph) -> list[str]:
    problems, seen = [], 0
    for position, stored in store.rows():
        if seen == graph.commits:
            break
        seen += 1
        try:
            commit = unpack(stored.commit.packed)
        except MalformedError as error:
            problems.append(f"at position {position}: {error}")
            continue
        parents = [store.place_of(parent) for parent in commit.header.parents]
        if (commit.header.workspace or commit.id) != workspace or store.place_of(commit.id) != stored.place:
            problems.append(f"at position {position}: a commit is not the one that was stored")
        elif not all(parents):
            problems.append(f"at position {position}: a commit's parent is missing")
    if seen < graph.commits or any(store.place_of(lane.tip) != lane.top for lane in graph.lanes):
        problems.append("commits are missing from the database")
    return problems[:20]
