"""One file of another program's, read in order to be changed."""

import codecs
import os
import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from msgspec import Struct

from hived.api.errors import HiveError
from hived.base.atomic import remove_scratch, sync_folder, write_atomically
from hived.base.exchanging import put_in_place
from hived.base.texts import parse_json, parse_toml, read_small, read_text
from hived.clients.editing import json_with, json_without, toml_with

EDITED_BYTES = 64 << 20
_LOCK_S = 2
_STALE_LOCK_S = 10


class Addition(Struct, frozen=True, omit_defaults=True):
    """Something that hive wants in another program's file."""

    file: str
    keys: tuple[str, ...]
    """These lead to the value. With none, the value is the text of the whole file."""
    value: Any
    """None asks that there be no such value."""
    is_item: bool = False
    """Whether the value is one item of a list."""
    is_default: bool = False
    """Whether any value will do, as for the version of the file's format."""


class SettingsFile:
    """Reading and writing block."""

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self.content = read_small(self.path, EDITED_BYTES)
        self._is_toml = path.suffix == ".toml"
        self._read = self._text = read_text(self.content or b"", self.path).replace("\r\n", "\n")
        self._parsed: tuple[str, Any] = ("", {})

    def get(self, keys: Sequence[str], kind: type = object) -> Any:
        """None if there is no such value. Raises HiveError if it is of another kind, or if what holds it is."""
        if not keys:
            return self._text or None
        value: Any = self.document()
        for depth, key in enumerate(keys):
            value = (value or {}).get(key)
            if value is not None and not isinstance(value, kind if depth + 1 == len(keys) else dict):
                raise HiveError(f"{'.'.join(keys[: depth + 1])} in {self.path} has the wrong type", "repair it first")
        return value

    def document(self) -> dict[str, Any]:
        if self._parsed[0] != self._text:
            parse = parse_toml if self._is_toml else parse_json
            self._parsed = self._text, parse(self._text, self.path) if self._text.strip() else {}
        if not isinstance(self._parsed[1], dict):
            raise HiveError(f"{self.path} is not a table of settings", "repair it first")
        return self._parsed[1]

    def holds(self, addition: Addition) -> bool:
        """A program may add keys of its own to an entry."""
        found, wanted = self.get(addition.keys, list if addition.is_item else object), addition.value
        if addition.is_item:
            return wanted in (found or [])
        if isinstance(wanted, dict) and isinstance(found, dict):
            return all(found.get(key) == value for key, value in wanted.items())
        return found is not None if addition.is_default else bool(found == wanted)

    def add(self, addition: Addition) -> None:
        if addition.is_item:
            self._text = json_with(self._text, addition.keys, addition.value, is_item=True)
        else:
            self.put(addition.keys, addition.value)

    def put(self, keys: Sequence[str], value: Any) -> None:
        """None takes the value out."""
        if not keys:
            self._text = value or ""
        elif self._is_toml:
            self._text = toml_with(self._text, keys, value)
        elif value is not None:
            self._text = json_with(self._text, keys, value)
        elif self.get(keys) is not None:
            self._text = json_without(self._text, keys)

    def remove_item(self, keys: Sequence[str], item: Any) -> None:
        while item in (items := self.get(keys, list) or []):
            self._text = json_without(self._text, keys, items.index(item))

    def edited(self) -> bytes | None:
        if self._text == self._read:
            return self.content
        old = self.content or b""
        text = self._text.replace("\n", "\r\n") if b"\r\n" in old else self._text
        return text.encode("utf-8-sig" if old.startswith(codecs.BOM_UTF8) else "utf-8")

    def replace(self, content: bytes | None, new_mode: int = 0o600) -> bool:
        """None deletes the file. False, with nothing written, if another program has saved it since it was read."""
        if content == self.content:
            return True
        if read_small(self.path, EDITED_BYTES) != self.content:
            return False
        if content is None:
            self.path.unlink()
            return True
        self.path.parent.mkdir(parents=True, exist_ok=True)
        if (found := self.path.stat() if self.content is not None else None) and found.st_nlink > 1:
            with self.path.open("r+b") as file:  # A new file would part from its other names.
                file.write(content)
                file.truncate()
                file.flush()
                os.fsync(file.fileno())
            return True
        remove_scratch(self.path.parent, self.path.name)
        new = self.path.with_name(f".{self.path.name}.{secrets.token_hex(4)}.tmp")
        try:
            write_atomically(new, content, found.st_mode & 0o777 if found else new_mode)
            return put_in_place(new, self.path, self.content, EDITED_BYTES)
        finally:
            new.unlink(missing_ok=True)
            sync_folder(self.path.parent)


@contextmanager
def programs_lock(file: Path) -> Iterator[None]:
    """Hold a file as Claude Code and other Node programs do, by a folder beside it."""
    lock, deadline_s = file.with_name(f"{file.name}.lock"), time.monotonic() + _LOCK_S
    while file.parent.is_dir():
        with suppress(FileExistsError):
            lock.mkdir()
            break
        with suppress(OSError):
            if time.time() - lock.stat().st_mtime > _STALE_LOCK_S:
                lock.rmdir()
        if time.monotonic() > deadline_s:
            raise HiveError(f"another program is writing {file}", "try again")
        time.sleep(0.02)
    try:
        yield
    finally:
        with suppress(OSError):
            lock.rmdir()
