"""Notices that events which subscribers may have seen became void, or count again."""

import itertools
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from hive_protocol.commit import Class
from hive_protocol.events import Event, event_id
from hive_protocol.graph import Stored
from hive_protocol.projections import VOCABULARIES
from hive_protocol.replica import Batch, Replica, counts

_EVENTS_A_NOTICE = 1000


class Notice(Struct):
    kind: Literal["log.voided", "log.restored"]
    events: list[bytes]
    cause: bytes
    """The membership commit that brought it about, by `author` at `time_ms`."""
    author: bytes
    time_ms: int


class StandingChange(Struct):
    id: bytes
    author: bytes
    event: Event
    counts: bool


def standing_changes(replica: Replica, batch: Batch) -> Iterator[StandingChange]:
    """The stored events that a batch would make void, or make count."""
    if batch.membership is replica.membership:
        return
    restated = replica.archive.spans(batch.restated)
    acts = replica.archive.of_class(Class.MEMBERSHIP)
    others = (stored for stored in restated if stored.commit.header.class_ is not Class.MEMBERSHIP)
    for stored in itertools.chain(acts, others):
        yield from _changes_in(stored, replica, batch)


def _changes_in(stored: Stored, replica: Replica, batch: Batch) -> Iterator[StandingChange]:
    commit = stored.commit
    for index, event in enumerate(VOCABULARIES[commit.header.class_].read(commit.records)):
        now = counts(batch.membership, stored, index, event)
        if now != counts(replica.membership, stored, index, event):
            yield StandingChange(event_id(commit.id, index), commit.header.author, event, now)


def notices_for(replica: Replica, batch: Batch) -> Iterator[Notice]:
    for now, run in itertools.groupby(standing_changes(replica, batch), key=lambda change: change.counts):
        cause = next(s.commit for s in reversed(batch.stored) if s.commit.header.class_ is Class.MEMBERSHIP)
        while ids := [change.id for change in itertools.islice(run, _EVENTS_A_NOTICE)]:
            kind: Literal["log.voided", "log.restored"] = "log.restored" if now else "log.voided"
            yield Notice(kind, ids, cause.id, cause.header.author, cause.header.time_ms)
