"""What this device stores and never shares. It is read from memory, and changed in transactions.

A change shows only once it is durable, and one that cannot be stored raises and changes nothing.
"""

import copy
import sqlite3
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager
from typing import Any, Generic, TypeVar

import msgspec
import trio

from hived.api.errors import HiveError, HiveWarning
from hived.base.paths import Folder
from hived.core.device import private_file
from hived.core.device.migration import migrate
from hived.core.device.private_file import LOSSES, RecordKey
from hived.core.runtime.changes import Changes, Topic

T = TypeVar("T")


class PrivateStore:
    def __init__(self, folder: Folder, changes: Changes) -> None:
        """Blocks. Only the holder of the daemon's lock may open it, or anyone while no daemon runs."""
        self._folder = folder
        self._changes = changes
        self._lock = trio.StrictFIFOLock()
        self._staged: dict[str, tuple[Table[Any], dict[str, Any]]] = {}
        migrate(folder)
        self._records, is_whole = private_file.read(folder.private)
        if not is_whole:
            private_file.set_aside(folder, folder.private.name, folder.private.read_bytes())
            self._records[LOSSES] = b"true"
            private_file.create(folder.private, self._records)
        self._flags: Table[bool] = Table(self, LOSSES[0], None, {LOSSES[1]: True} if LOSSES in self._records else {})

    def table(self, name: str, shape: type[T], topic: Topic | None = None) -> "Table[T]":
        """Open a table while the features are being built. A record that does not fit the shape is set aside."""
        rows, unfit = dict[str, T](), dict[RecordKey, bytes]()
        for collection, key in [record_key for record_key in self._records if record_key[0] == name]:
            value = self._records.pop((collection, key))
            try:
                rows[key] = msgspec.json.decode(value, type=shape)
            except msgspec.DecodeError:
                unfit[name, key] = value
        if unfit:
            private_file.set_aside(self._folder, f"{name}.json", b"\n".join(unfit.values()))
            private_file.write(self._folder.private, {**dict.fromkeys(unfit), LOSSES: b"true"})
            self._flags.publish({LOSSES[1]: True})
        return Table(self, name, topic, rows)

    def document(self, name: str, default: T, topic: Topic | None = None) -> "Document[T]":
        return Document(self, self.table(name, type(default), topic), default)

    @property
    def has_losses(self) -> bool:
        """Whether something was set aside, so that a missing record may be a lost one."""
        return LOSSES[1] in self._flags

    async def accept_losses(self) -> None:
        await self._flags.put({LOSSES[1]: None})

    def warnings(self) -> list[HiveWarning]:
        return [
            HiveWarning(
                "private-state",
                f"some of this device's private state was missing or unreadable, see {aside}",
                "forwards, approvals, secrets and personal settings that were lost must be given again, "
                f"any session's files are still in {self._folder.clones}, and deleting that file clears this warning",
            )
            for aside in sorted(self._folder.path.glob("unreadable-*-*"))
        ]

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[None]:
        """What this task puts inside is stored together at the end. Nobody else writes meanwhile."""
        if self._lock.statistics().owner is trio.lowlevel.current_task():
            yield
            return
        async with self._lock:
            try:
                yield
                with trio.CancelScope(shield=True):
                    await self._commit()
            finally:
                self._staged = {}

    def staged(self, table: "Table[T]") -> dict[str, T | None]:
        """The open transaction's changes to a table."""
        return self._staged.setdefault(table.name, (table, {}))[1]

    async def _commit(self) -> None:
        changed = [
            (table, {key: value for key, value in rows.items() if value != table.get(key)})
            for table, rows in self._staged.values()
        ]
        records = {
            (table.name, key): None if value is None else msgspec.json.encode(value)
            for table, rows in changed
            for key, value in rows.items()
        }
        if not records:
            return
        try:
            await trio.to_thread.run_sync(private_file.write, self._folder.private, records)
        except sqlite3.Error as error:
            hint = f"check the free space and permissions of {self._folder.path}"
            raise HiveError(f"this device's private state cannot be saved: {error}", hint) from error
        for table, rows in changed:
            table.publish(rows)
            if table.topic:
                for key in rows:
                    self._changes.fire(table.topic, key or None)


class Table(Mapping[str, T]):
    """Records of one shape, oldest first."""

    def __init__(self, store: PrivateStore, name: str, topic: Topic | None, rows: dict[str, T]) -> None:
        self.name = name
        self.topic = topic
        self._store = store
        self._rows = rows

    def __getitem__(self, key: str) -> T:
        return self._rows[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)

    async def put(self, changes: Mapping[str, T | None]) -> None:
        """None deletes."""
        async with self._store.transaction():
            self._store.staged(self).update(changes)

    async def update(self, key: str, change: Callable[[T], T]) -> None:
        """Change a record as it is by then, if it still exists."""
        async with self._store.transaction():
            if (value := self.pending(key)) is not None:
                await self.put({key: change(value)})

    def pending(self, key: str) -> T | None:
        """Inside a transaction: a record, as that would leave it."""
        return self._store.staged(self).get(key, self._rows.get(key))

    def publish(self, changes: Mapping[str, T | None]) -> None:
        """The store calls this once the changes are durable."""
        for key, value in changes.items():
            if value is None:
                self._rows.pop(key, None)
            else:
                self._rows[key] = value


class Document(Generic[T]):
    """A table of one record."""

    def __init__(self, store: PrivateStore, table: Table[T], default: T) -> None:
        self._store = store
        self._table = table
        self._default = default

    @property
    def value(self) -> T:
        return self._table.get("", self._default)

    @asynccontextmanager
    async def edit(self) -> AsyncIterator[T]:
        """Change a copy, which becomes the value once it is stored."""
        async with self._store.transaction():
            edited = copy.deepcopy(self._table.pending("") or self._default)
            yield edited
            await self._table.put({"": edited})
