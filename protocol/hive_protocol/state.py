"""Replicated state: tables of registers, folded from state commits in any order."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from hive_protocol.events import INDEXES, Key, Unreadable
from hive_protocol.graph import Stored
from hive_protocol.membership import Role
from hive_protocol.projections import SETTINGS, TABLES
from hive_protocol.registers import Register, Write, ranked


class State:
    def __init__(self) -> None:
        self.tables: dict[str, dict[Key, Register[Any]]] = {table: {} for table in TABLES}
        self.unreadable: Counter[str] = Counter()
        self.must_understand: set[str] = set()
        self.kept: dict[tuple[str, Key], list[Write[Any]]] = {}
        """This device goes on reading these void writes as live. They are no part of the digest."""
        self._spellings: dict[tuple[str, Key], list[Key]] = {}
        self._spelled: Counter[str] = Counter()

    def fold(self, stored: Stored, standing: Role | None) -> None:
        """Take in one state commit. This loop is the cost of a replay, so it stays flat."""
        commit, depth, tables = stored.commit, stored.place.depth, self.tables
        commit_id, author, time_ms = commit.id, commit.header.author, commit.header.time_ms
        events: list[Any] = SETTINGS.read(commit.records)
        is_admin = standing == "admin"
        for index, event in zip(INDEXES, events, strict=False):
            if type(event) is Unreadable:
                if standing:
                    self._skip(event)
                continue
            table, key = tables[event.table], event.key(author)
            try:
                register = table[key]
            except KeyError:
                register = table[key] = Register()
            write = Write(commit_id + index, depth, author, time_ms, event)
            if is_admin or (standing and not event.admin_only):
                register.count(write, commit_id)
            else:
                register.discount(write)

    def _skip(self, event: Unreadable) -> None:
        self.unreadable[event.kind] += 1
        if event.must:
            self.must_understand.add(event.kind)

    def live(self, table: str, key: Key) -> list[Write[Any]]:
        register = self.tables[table].get(key)
        writes = register.ranked() if register else []
        return ranked([*writes, *self.kept.get((table, key), ())]) if self.kept else writes

    def registers(self, table: str) -> Iterable[Key]:
        return self.tables[table].keys()

    def alike(self, table: str, key: Key) -> Iterable[Key]:
        # A table only grows, so the keys that the index lacks are its last ones. A replay pays nothing for it.
        if missing := len(self.tables[table]) - self._spelled[table]:
            self._spelled[table] += missing
            for new in itertools.islice(reversed(self.tables[table]), missing):
                self._spellings.setdefault((table, _lower(new)), []).append(new)
        return self._spellings.get((table, _lower(key)), ())

    def live_ids(self) -> list[bytes]:
        """An id fixes its event, so these stand for the whole state."""
        return sorted(id for table in self.tables.values() for r in table.values() for id in r.live)

    def conflicts(self) -> Iterator[list[Write[Any]]]:
        """The live writes, winner first, of each register whose writers disagree."""
        for table in self.tables.values():
            for register in table.values():
                if len(register.live) > 1:
                    winner, *others = writes = register.ranked()
                    if any(other.event.meaning() != winner.event.meaning() for other in others):
                        yield writes


def _lower(key: Key) -> Key:
    return tuple([part and part.lower() for part in key])
