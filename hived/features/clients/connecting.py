"""`hive connect` and `disconnect`."""

import codecs
import secrets
from pathlib import Path
from typing import Any

from msgspec import Struct

from hived import reports
from hived.api.errors import ConfirmationError, HiveError, nearest
from hived.commands import Caller, command
from hived.core.device.device import Device
from hived.core.device.documents import write_atomically
from hived.core.device.paths import hive_words
from hived.core.device.texts import parse_json, parse_toml, read_small, read_text
from hived.core.wording import bulleted
from hived.features.clients.editing import with_entry
from hived.features.clients.known import CONNECTABLE, FILE_BYTES, GATEWAY, ClientFile, Connectable, read_client_files
from hived.features.servers.servers import Servers


class _Connection(Struct):
    aside: dict[str, Any] = {}
    before: bytes | None = None
    after: bytes = b""
    """While the file is still this, disconnecting puts back exactly what was there before."""


class _Stored(Struct):
    by_file: dict[str, _Connection] = {}


class _File:
    def __init__(self, project: Path, client: Connectable) -> None:
        self.path = (project / client.file).resolve()
        self.content = read_small(self.path, FILE_BYTES)
        self._table, self._is_toml = client.table, client.file.endswith(".toml")
        self._text = read_text(self.content or b"", self.path).replace("\r\n", "\n")
        document = (parse_toml if self._is_toml else parse_json)(self._text, self.path) if self._text.strip() else {}
        if not isinstance(document, dict) or not isinstance(document.get(client.table) or {}, dict):
            raise HiveError(f"{self.path} is not a table of settings with {client.table}", "repair it first")
        self.entries: dict[str, Any] = document.get(client.table) or {}

    def edited(self, changes: dict[str, Any]) -> bytes:
        text, old = self._text, self.content or b""
        for name, entry in changes.items():
            text = with_entry(text, self._is_toml, self._table, name, entry)
        text = text.replace("\n", "\r\n") if b"\r\n" in old else text
        return text.encode("utf-8-sig" if old.startswith(codecs.BOM_UTF8) else "utf-8")

    def write(self, content: bytes | None) -> None:
        if content is None:
            self.path.unlink()
        else:
            self.path.parent.mkdir(exist_ok=True)
            write_atomically(self.path, content, 0o644 if self.content is None else self.path.stat().st_mode & 0o777)


class ClientRegistration:
    def __init__(self, servers: Servers, device: Device) -> None:
        self._servers = servers
        self._folder = device.folder
        self._stored = device.document("connections", _Stored)

    @command("connect")
    async def connect(
        self, caller: Caller, *, client: str, keep_direct: bool = False, yes: bool = False
    ) -> reports.ConnectionReport:
        project, known = caller.require_project(), _client(client)
        found = await read_client_files(project, Path.home())
        file = _File(project, known)
        direct = {one.path.resolve(): self.bypassing(one) for one in found if one.client == client.lower()}
        moved = [] if keep_direct else [name for name in direct.get(file.path, ()) if name in file.entries]
        if moved and not yes:
            preview = f"These entries in {file.path} bypass hive's trust checks, and would be moved aside:"
            hint = "add --yes to move them aside, or --keep-direct to leave them"
            raise ConfirmationError(
                f"{client} reaches {', '.join(moved)} directly", hint, f"{preview}\n{bulleted(moved)}"
            )
        after, backup = file.edited(dict.fromkeys(moved) | {GATEWAY: self._entry(project, known)}), None
        if moved:
            backup = self._folder.path / f"backup-{secrets.token_hex(4)}-{file.path.name}"
            write_atomically(backup, file.content or b"")
        with self._stored.edit() as stored:
            connection = stored.by_file.get(str(file.path)) or _Connection(
                before=file.content, after=file.content or b""
            )
            connection.aside |= {name: file.entries[name] for name in moved}
            if connection.after == (file.content or b""):
                connection.after = after
            stored.by_file[str(file.path)] = connection
        file.write(after)
        warnings = [
            f"{name} in {path} bypasses hive's trust checks; remove it there"
            for path, names in direct.items()
            for name in names
            if path != file.path or name not in moved
        ]
        return reports.ConnectionReport(
            path=str(file.path), moved=moved, backup=str(backup) if backup else None, warnings=warnings
        )

    @command("disconnect")
    async def disconnect(self, caller: Caller, *, client: str) -> reports.ConnectionReport:
        file = _File(caller.require_project(), _client(client))
        connection = self._stored.value.by_file.get(str(file.path)) or _Connection()
        if GATEWAY not in file.entries and not connection.aside:
            raise HiveError(f"{client} is not connected in this project", f"`hive connect {client}` connects it")
        back = {name: entry for name, entry in connection.aside.items() if name not in file.entries}
        is_untouched = file.content == connection.after and b'"serve"' not in (connection.before or b"")
        file.write(connection.before if is_untouched else file.edited({GATEWAY: None} | back))
        with self._stored.edit() as stored:
            stored.by_file.pop(str(file.path), None)
        warnings = [
            f"{name} was added again meanwhile, and is left as it is" for name in connection.aside.keys() - back
        ]
        return reports.ConnectionReport(path=str(file.path), moved=list(back), backup=None, warnings=warnings)

    def bypassing(self, found: ClientFile) -> list[str]:
        """The names of a file's entries for servers that hive has."""
        known = {word for server in self._servers.all() for word in (server.id, server.definition.target())}
        return [c.name for c in found.candidates if known & {c.id, c.definition.target()}]

    def _entry(self, project: Path, client: Connectable) -> dict[str, Any]:
        program, *words = hive_words()
        entry = {"command": program, "args": [*words, "-C", str(project), "mcp", "serve", "--runtime", client.runtime]}
        return entry | ({} if self._folder.home.is_default() else {"env": {"HIVE_HOME": str(self._folder.home.path)}})


def _client(name: str) -> Connectable:
    if name.lower() not in CONNECTABLE:
        raise HiveError(
            f"hive cannot connect {name}", nearest(name, CONNECTABLE, f"use one of {', '.join(CONNECTABLE)}")
        )
    return CONNECTABLE[name.lower()]
