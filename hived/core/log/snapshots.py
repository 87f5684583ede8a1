"""A disposable cache of the graph and the state, so that start-up replays only the log's tail."""

from collections import Counter
from hashlib import sha256
from pathlib import Path
from typing import Any, Generic

import msgspec

from hive_protocol.events import Key
from hive_protocol.graph import Graph
from hive_protocol.projections import SETTINGS
from hive_protocol.registers import Register, S
from hive_protocol.state import State
from hived.base.atomic import write_atomically
from hived.core.log.store import Store

# A version that reads events differently must replay them, so its snapshots must not match ours.
_READER = sha256(repr(msgspec.inspect.multi_type_info([Graph, Register[Any], *SETTINGS.kinds])).encode()).digest()
_CHECK_BYTES = 32


class _Snapshot(msgspec.Struct, Generic[S]):
    epoch: str
    position: int
    graph: Graph
    tables: dict[str, list[tuple[Key, Register[S]]]]
    unreadable: dict[str, int]
    must_understand: set[str]


def encode(epoch: str, position: int, graph: Graph, state: State) -> bytes:
    tables = {name: list(table.items()) for name, table in state.tables.items()}
    snapshot = _Snapshot(epoch, position, graph, tables, dict(state.unreadable), state.must_understand)
    return msgspec.msgpack.encode(snapshot)


def save(path: Path, encoded: bytes) -> None:
    write_atomically(path, [sha256(_READER + encoded).digest(), encoded])


def load(path: Path, store: Store) -> tuple[int, Graph, State] | None:
    """The position that a snapshot covers and what it holds, if it is intact and fits this store."""
    try:
        content = path.read_bytes()
    except OSError:
        return None
    encoded = content[_CHECK_BYTES:]
    if sha256(_READER + encoded).digest() != content[:_CHECK_BYTES]:
        return None
    shape: Any = _Snapshot
    snapshot: _Snapshot[Any] = msgspec.msgpack.decode(encoded, type=shape[SETTINGS.union])
    covered = next(store.rows(snapshot.position, descending=True), None)
    if snapshot.epoch != store.epoch or not covered or covered.commit.id not in snapshot.graph.heads:
        return None
    if any(store.place_of(lane.tip) != lane.top for lane in snapshot.graph.lanes):
        return None
    state = State()
    state.tables = {name: dict(table) for name, table in snapshot.tables.items()}
    state.unreadable, state.must_understand = Counter(snapshot.unreadable), snapshot.must_understand
    return snapshot.position, snapshot.graph, state
