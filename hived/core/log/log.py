"""A replica on disk: the commit path as plain blocking calls, which the writer spreads over time."""

import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, Self, TypeVar

import msgspec

from hive_protocol.commit import Class, Commit
from hive_protocol.draft import Draft
from hive_protocol.graph import Graph
from hive_protocol.keys import Identity
from hive_protocol.replica import Batch, Replica
from hive_protocol.state import State
from hived.base.paths import Folder
from hived.core.log import snapshots
from hived.core.log.notices import Notice, notices_for
from hived.core.log.store import CommitRow, DamagedError, Store

T = TypeVar("T")


def now_ms() -> int:
    return time.time_ns() // 1_000_000


class Pending(NamedTuple):
    """A batch with its positions, ready for the store."""

    batch: Batch
    rows: list[CommitRow]
    notices: list[tuple[int, bytes]]
    end: int


class Log:
    def __init__(self, workspace: bytes, store: Store, snapshot: Path | None) -> None:
        self.store = store
        self.snapshot_path = snapshot
        cached = snapshots.load(snapshot, store) if snapshot else None
        self.snapshot_position, graph, state = cached or (0, Graph(), None)
        membership_changed = False
        for row in store.rows(self.snapshot_position + 1):
            _extend(graph, store, row)
            membership_changed |= row.commit.header.class_ is Class.MEMBERSHIP
        self.position = store.last_position()
        """The last position that is durable and folded. Nothing beyond it may be shown."""
        self.replica = Replica(workspace, store, graph, None if membership_changed else state)
        if self.replica.state is state:
            self._fold_tail(state)

    @classmethod
    def open(cls, folder: Folder, on_damage: Callable[[DamagedError], None] = lambda _: None) -> Self:
        store = Store(folder.database, on_damage=on_damage)
        try:
            return cls(bytes.fromhex(folder.workspace), store, folder.snapshot)
        except BaseException:
            store.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.store.close()

    def _fold_tail(self, state: State) -> None:
        for _, stored in self.store.rows(self.snapshot_position + 1, classes=[Class.STATE]):
            state.fold(stored, self.replica.membership.standing(stored.commit.header.author, stored.place))

    def append(self, identity: Identity, command: Callable[[Draft], T], class_: Class = Class.STATE) -> T:
        """Run a command, and return once what it appended is signed, durable and folded."""
        draft = self.replica.draft(identity.key, class_)
        result = draft.run(command)
        if draft.events:
            self.accept([self.replica.seal(draft, identity, now_ms())])
        return result

    def accept(self, commits: Iterable[Commit]) -> int:
        """Store what can be stored of some commits, and return how many that was."""
        batch = self.replica.stage(commits)
        if batch.stored:
            pending = self.number(batch, notices_for(self.replica, batch))
            self.store.append(pending.rows, pending.notices)
            for _ in self.reveal(pending):
                pass
        return len(batch.stored)

    def number(self, batch: Batch, notices: Iterable[Notice]) -> Pending:
        position, rows = self.position + 1, []
        for stored in batch.stored:
            rows.append(CommitRow(position, stored))
            position += stored.commit.header.count
        numbered = list(enumerate(map(msgspec.msgpack.encode, notices), position))
        return Pending(batch, rows, numbered, position + len(numbered) - 1)

    def reveal(self, pending: Pending) -> Iterator[None]:
        yield from self.replica.apply(pending.batch)
        self.position = pending.end

    def encode_snapshot(self) -> bytes:
        return snapshots.encode(self.store.epoch, self.position, self.replica.graph, self.replica.state)


def _extend(graph: Graph, store: Store, row: CommitRow) -> None:
    commit, place = row.commit, row.stored.place
    opens_lane = place.lane >= len(graph.lanes)
    prev = store.place_of(commit.header.prev) if opens_lane and commit.header.prev else None
    follows = place.lane == len(graph.lanes) if opens_lane else graph.lanes[place.lane].tip == commit.header.prev
    if not follows or (opens_lane and commit.header.prev and not prev):
        raise DamagedError(f"a commit before position {row.position} is missing")
    graph.add(commit, place, prev)
