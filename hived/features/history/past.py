"""The workspace as an event's author saw it: the same on every device, unlike any order of arrival."""

from collections.abc import Iterable, Iterator

import trio

from hive_protocol.commit import Class, Commit, Packed
from hive_protocol.memory import MemoryReplica
from hived.core.log.log import Log
from hived.core.log.store import CommitRow
from hived.core.runtime.pacing import paced


async def replica_at(log: Log, row: CommitRow, index: int) -> MemoryReplica:
    last = row.commit
    ancestors = await paced(_ancestors(log, row))
    commits = [*reversed(ancestors), Commit(last.id, last.header, last.packed, last.records[: index + 1])]
    return await trio.to_thread.run_sync(MemoryReplica, log.replica.workspace, _cancellably(commits))


def _ancestors(log: Log, row: CommitRow) -> Iterator[Commit | None]:
    wanted = set(row.commit.header.parents)
    for _, stored in log.store.rows(row.position - 1, descending=True):
        commit = stored.commit
        if commit.id not in wanted:
            yield None
            continue
        wanted.remove(commit.id)
        wanted.update(commit.header.parents)
        is_activity = commit.header.class_ is Class.ACTIVITY
        yield Commit(commit.id, commit.header, Packed(b"", b"", None)) if is_activity else commit


def _cancellably(commits: Iterable[Commit]) -> Iterator[Commit]:
    for commit in commits:
        trio.from_thread.check_cancelled()
        yield commit
