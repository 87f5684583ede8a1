"""hive's edits of other programs' files, and what it remembers in order to undo them.

Each edit has an owner, who says all that it wants now. A file gets what its owners want together. The record of a file
is saved before the file is, so after a crash nothing of hive's is in a file without being in its record. While nobody
else has changed a file, undoing everything gives back its very bytes.
"""

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from hived.api.errors import HiveError, from_os
from hived.base.atomic import write_atomically
from hived.base.paths import Home, locked
from hived.clients.settings_file import Addition, SettingsFile, programs_lock

_ATTEMPTS = 20


class MadeEdit(Struct, frozen=True):
    addition: Addition
    displaced: Any = None


class FileRecord(Struct):
    path: str
    wanted: dict[str, list[Addition]] = {}
    made: list[MadeEdit] = []
    created: list[tuple[str, ...]] = []
    """These tables and lists were not there before."""
    created_folders: list[str] = []
    existed: bool = False
    digests: list[str] = []
    """While the file has one of these, only hive has changed it since the copy was taken."""


class SettingsEdits:
    """Every method blocks."""

    def __init__(self, home: Home) -> None:
        self._folder = home.path / "edits"

    def want(self, owner: str, additions: Sequence[Addition]) -> None:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        with locked(self._folder / "lock"):
            records = {one.path: one for one in self.records()}
            held = [path for path, one in records.items() if owner in one.wanted]
            for path in dict.fromkeys([*(one.file for one in additions), *held]):
                try:
                    self._update(records.get(path) or FileRecord(path), owner, [a for a in additions if a.file == path])
                except OSError as error:
                    why = from_os(error).message
                    raise HiveError(f"{path} cannot be changed: {why}", "make it writable, and try again") from error

    def withdraw(self, is_meant: Callable[[str], bool]) -> list[MadeEdit]:
        """Undo what some owners wanted, and return that."""
        records = list(self.records())
        meant = [(one, owner) for one in records for owner in one.wanted if is_meant(owner)]
        for owner in dict.fromkeys(owner for _, owner in meant):
            self.want(owner, [])
        return [made for one, owner in meant for made in one.made if made.addition in one.wanted[owner]]

    def made_for(self, owner: str) -> list[MadeEdit]:
        return [made for one in self.records() for made in one.made if made.addition in one.wanted.get(owner, ())]

    def has_created(self, path: Path) -> bool:
        return any(one.path == str(path) and not one.existed for one in self.records())

    def copy_of(self, path: str) -> Path:
        """The file as it was before hive changed it."""
        return self._folder / f"{digest(os.fsencode(path))}-{Path(path).name}.before"

    def records(self) -> Iterator[FileRecord]:
        for path in sorted(self._folder.glob("*.record")):
            with suppress(OSError, msgspec.DecodeError):
                yield msgspec.json.decode(path.read_bytes(), type=FileRecord)

    def save(self, record: FileRecord, before: bytes | None = None) -> None:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        if before is not None:
            write_atomically(self.copy_of(record.path), before)
        write_atomically(self.copy_of(record.path).with_suffix(".record"), msgspec.json.encode(record))

    def _update(self, stored: FileRecord, owner: str, additions: list[Addition]) -> None:
        by_owner = {name: own for name, own in (stored.wanted | {owner: additions}).items() if own}
        wanted, path = [one for own in by_owner.values() for one in own], Path(stored.path)
        undone = [made for made in stored.made if made.addition not in wanted]
        if by_owner == stored.wanted and not undone and all(map(SettingsFile(path).holds, wanted)):
            return
        with programs_lock(path):
            record = next(filter(None, (self._try(stored, by_owner, undone) for _ in range(_ATTEMPTS))), None)
        if record is None:
            raise HiveError(f"another program keeps writing {path}", "close it, and try again")
        record.wanted, record.made = by_owner, [made for made in record.made if made not in undone]
        if wanted:
            self.save(record)
            return
        self.copy_of(record.path).with_suffix(".record").unlink(missing_ok=True)
        self.copy_of(record.path).unlink(missing_ok=True)
        with suppress(OSError):
            for folder in record.created_folders:
                Path(folder).rmdir()

    def _try(
        self, stored: FileRecord, by_owner: dict[str, list[Addition]], undone: list[MadeEdit]
    ) -> FileRecord | None:
        """Returns None if another program saved the file meanwhile."""
        record, file = msgspec.structs.replace(stored), SettingsFile(Path(stored.path))
        if is_first := not record.wanted:
            record.existed, record.digests = file.content is not None, [digest(file.content)]
            record.created_folders = [str(folder) for folder in file.path.parents if not folder.exists()]
        is_untouched = digest(file.content) in record.digests
        for made in reversed(undone):
            _undo(file, made)
        for keys in sorted(record.created, key=len, reverse=True):
            if file.get(keys) in ({}, []):
                file.put(keys, None)
        for addition in (one for own in by_owner.values() for one in own if not file.holds(one)):
            holders = (addition.keys[:depth] for depth in range(1, len(addition.keys) + addition.is_item))
            record.created = list(dict.fromkeys([*record.created, *(k for k in holders if file.get(k) is None)]))
            if addition not in (made.addition for made in record.made):
                record.made = [*record.made, MadeEdit(addition, None if addition.is_item else file.get(addition.keys))]
            file.add(addition)
        content = file.edited()
        if not by_owner:
            content = self._original(record, file, is_untouched=is_untouched)
        record.digests = [digest(file.content), digest(content)] if is_untouched else []
        record.wanted = stored.wanted | by_owner
        self.save(record, file.content if is_first else None)
        return record if file.replace(content) else None

    def _original(self, record: FileRecord, file: SettingsFile, *, is_untouched: bool) -> bytes | None:
        if record.existed:
            copy = self.copy_of(record.path)
            return copy.read_bytes() if is_untouched and copy.exists() else file.edited()
        defaults = {made.addition.keys[0] for made in record.made if made.addition.is_default}
        return None if is_untouched or not file.get(()) or file.document().keys() <= defaults else file.edited()


def digest(content: bytes | None) -> str:
    return "" if content is None else hashlib.sha256(content).hexdigest()[:16]


def _undo(file: SettingsFile, made: MadeEdit) -> None:
    """A default stays, since what the person has added may need it. So does an entry that they have put back."""
    addition = made.addition
    if addition.is_item:
        file.remove_item(addition.keys, addition.value)
    elif not addition.is_default and (addition.value is not None or file.holds(addition)):
        file.put(addition.keys, made.displaced)
