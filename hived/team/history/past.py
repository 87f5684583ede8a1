"""The workspace as an event's author saw it: the same on every device, unlike any order of arrival."""

from collections.abc import Iterator

from hive_protocol.commit import Class, Commit
from hive_protocol.graph import Graph, Lane, Place, Stored
from hive_protocol.replica import Replica
from hived.core.log.log import Log
from hived.core.log.store import CommitRow, Store, read_in_thread


async def replica_at(log: Log, row: CommitRow, index: int) -> Replica:
    """The replica as it was at an event. Its state and membership can be read, but its archive is closed."""
    workspace, now = log.replica.workspace, log.replica.graph
    return await read_in_thread(
        log.store, lambda store: Replica(workspace, _Until(store, row, index), _ancestry(store, now, row))
    )


def _ancestry(store: Store, now: Graph, last: CommitRow) -> Graph:
    """Each lane, cut back to the ancestors of a commit."""
    graph = Graph([Lane(lane.author, lane.base, b"", Place(lane.top.lane, 0, 0)) for lane in now.lanes])
    wanted = {last.commit.id}
    for _, stored in store.rows(last.position, descending=True):
        commit, place = stored.commit, stored.place
        if commit.id in wanted:
            wanted.remove(commit.id)
            wanted.update(commit.header.parents)
            graph.commits += 1
            graph.events += commit.header.count
            if not graph.holds(place):
                graph.lanes[place.lane] = Lane(commit.header.author, now.lanes[place.lane].base, commit.id, place)
    return graph


class _Until:
    """An archive that ends with one event of a commit."""

    def __init__(self, store: Store, last: CommitRow, index: int) -> None:
        self.place_of, self.id_at, self.spans, self.packed = store.place_of, store.id_at, store.spans, store.packed
        self._store = store
        self._last = last
        self._index = index

    def of_class(self, class_: Class) -> Iterator[Stored]:
        for position, stored in self._store.rows(classes=[class_]):
            if position > self._last.position:
                return
            if position == self._last.position:
                commit = stored.commit
                cut = Commit(commit.id, commit.header, commit.packed, commit.records[: self._index + 1])
                stored = Stored(cut, stored.place)
            yield stored
