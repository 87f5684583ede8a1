"""A client's file that hive edits, and what it must remember in order to undo that."""

import codecs
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import trio
from msgspec import Struct

from hived.api.errors import HiveError
from hived.base.atomic import remove_scratch, write_atomically
from hived.base.rpc import Json
from hived.base.texts import parse_json, parse_toml, read_small, read_text
from hived.clients.editing import with_entry
from hived.clients.files import FILE_BYTES

Key = tuple[str, str]
"""A top-level table, and a name in it."""


class FileEdits(Struct, frozen=True):
    aside: dict[str, Any] = {}
    """The entries that were moved out."""
    before: bytes | None = None
    after: bytes = b""
    """While the file is still this, disconnecting puts back exactly what was there before."""
    added: list[tuple[str, str, Any]] = []
    """Items that were put into lists, each after its key."""


class SettingsFile:
    """Reading and writing block."""

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self.content = read_small(self.path, FILE_BYTES)
        self._is_toml = path.suffix == ".toml"
        self._text = read_text(self.content or b"", self.path).replace("\r\n", "\n")
        self._document = (
            (parse_toml if self._is_toml else parse_json)(self._text, self.path) if self._text.strip() else {}
        )

    def table(self, name: str) -> Json:
        if not isinstance(self._document, dict) or not isinstance(self._document.get(name) or {}, dict):
            raise HiveError(f"{self.path} is not a table of settings with {name}", "repair it first")
        return self._document.get(name) or {}

    def items(self, key: Key) -> list[Any]:
        if not isinstance(found := self.table(key[0]).get(key[1]) or [], list):
            raise HiveError(f"{'.'.join(key)} in {self.path} is not a list", "repair it first")
        return found

    def edited(self, changes: Mapping[Key, Any]) -> bytes:
        """None takes an entry out."""
        text, old = self._text, self.content or b""
        for (table, name), entry in changes.items():
            text = with_entry(text, self._is_toml, table, name, entry)
        text = text.replace("\n", "\r\n") if b"\r\n" in old else text
        return text.encode("utf-8-sig" if old.startswith(codecs.BOM_UTF8) else "utf-8") if changes else old

    def write(self, content: bytes | None) -> None:
        if content is None:
            self.path.unlink(missing_ok=True)
            with suppress(OSError):
                self.path.parent.rmdir()
        elif content != self.content:
            self.path.parent.mkdir(exist_ok=True)
            remove_scratch(self.path.parent, self.path.name)
            write_atomically(self.path, content, 0o644 if self.content is None else self.path.stat().st_mode & 0o777)


async def open_settings(path: Path) -> SettingsFile:
    return await trio.to_thread.run_sync(SettingsFile, path)
