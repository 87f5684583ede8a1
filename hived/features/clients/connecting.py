"""`hive connect` and `disconnect`."""

import codecs
import secrets
from contextlib import suppress
from pathlib import Path
from typing import Any

import trio
from msgspec import Struct

from hived.api.caller import Caller
from hived.api.clients import ConnectClient, ConnectionReport, DisconnectClient
from hived.api.errors import ConfirmationError, HiveError, nearest
from hived.api.status import FindingReport, flagged, passed
from hived.core.client_files import ClientFormat
from hived.core.device.atomic import remove_scratch, write_atomically
from hived.core.device.device import Device
from hived.core.device.paths import hive_words
from hived.core.device.texts import parse_json, parse_toml, read_small, read_text
from hived.core.wording import bulleted
from hived.features.clients.editing import with_entry
from hived.features.clients.known import CONNECTABLE, FILE_BYTES, GATEWAY, ClientFile, read_client_files
from hived.features.servers.servers import Servers


class _Connection(Struct):
    aside: dict[str, Any] = {}
    before: bytes | None = None
    after: bytes = b""
    """While the file is still this, disconnecting puts back exactly what was there before."""


class _File:
    def __init__(self, project: Path, client: ClientFormat) -> None:
        self.path = (project / client.in_project[0]).resolve()
        self.content = read_small(self.path, FILE_BYTES)
        self._table, self._is_toml = client.table or "", client.in_project[0].endswith(".toml")
        self._text = read_text(self.content or b"", self.path).replace("\r\n", "\n")
        document = (parse_toml if self._is_toml else parse_json)(self._text, self.path) if self._text.strip() else {}
        if not isinstance(document, dict) or not isinstance(document.get(self._table) or {}, dict):
            raise HiveError(f"{self.path} is not a table of settings with {client.table}", "repair it first")
        self.entries: dict[str, Any] = document.get(self._table) or {}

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
            remove_scratch(self.path.parent, self.path.name)
            write_atomically(self.path, content, 0o644 if self.content is None else self.path.stat().st_mode & 0o777)


class ClientRegistration:
    def __init__(self, servers: Servers, device: Device) -> None:
        self._servers = servers
        self._folder = device.folder
        self._home = device.folder.home
        self._by_file = device.private.table("connections", _Connection)
        self._editing = trio.Lock()

    @ConnectClient.handler
    async def connect(self, caller: Caller, request: ConnectClient) -> ConnectionReport:
        async with self._editing:
            return await self._connect(caller, request)

    async def _connect(self, caller: Caller, request: ConnectClient) -> ConnectionReport:
        project, known = caller.require_project(), _client(request.client)
        found = await read_client_files(project, Path.home())
        file = await trio.to_thread.run_sync(_File, project, known)
        direct = {one.path.resolve(): self.bypassing(one) for one in found if one.client == request.client.lower()}
        moved = [] if request.keep_direct else [name for name in direct.get(file.path, ()) if name in file.entries]
        if moved and not request.yes:
            preview = f"These entries in {file.path} bypass hive's trust checks, and would be moved aside:"
            hint = "add --yes to move them aside, or --keep-direct to leave them"
            raise ConfirmationError(
                f"{request.client} reaches {', '.join(moved)} directly", hint, f"{preview}\n{bulleted(moved)}"
            )
        changes = dict.fromkeys(moved) | {GATEWAY: self._entry(project, known)}
        after, backup = await trio.to_thread.run_sync(file.edited, changes), None
        if moved:
            backup = self._folder.path / f"backup-{secrets.token_hex(4)}-{file.path.name}"
            await trio.to_thread.run_sync(write_atomically, backup, file.content or b"")
        old = self._by_file.get(str(file.path)) or _Connection(before=file.content, after=file.content or b"")
        aside = old.aside | {name: file.entries[name] for name in moved}
        await self._by_file.put(
            {str(file.path): _Connection(aside, old.before, after if old.after == (file.content or b"") else old.after)}
        )
        await trio.to_thread.run_sync(file.write, after)
        warnings = [
            f"{name} in {path} bypasses hive's trust checks; remove it there"
            for path, names in direct.items()
            for name in names
            if path != file.path or name not in moved
        ]
        return ConnectionReport(
            path=str(file.path), moved=moved, backup=str(backup) if backup else None, warnings=warnings
        )

    @DisconnectClient.handler
    async def disconnect(self, caller: Caller, request: DisconnectClient) -> ConnectionReport:
        async with self._editing:
            return await self._disconnect(caller, request)

    async def _disconnect(self, caller: Caller, request: DisconnectClient) -> ConnectionReport:
        file = await trio.to_thread.run_sync(_File, caller.require_project(), _client(request.client))
        connection = self._by_file.get(str(file.path)) or _Connection()
        if GATEWAY not in file.entries and not connection.aside:
            raise HiveError(
                f"{request.client} is not connected in this project", f"`hive connect {request.client}` connects it"
            )
        back = {name: entry for name, entry in connection.aside.items() if name not in file.entries}
        is_untouched = file.content == connection.after and b'"serve"' not in (connection.before or b"")
        await trio.to_thread.run_sync(
            lambda: file.write(connection.before if is_untouched else file.edited({GATEWAY: None} | back))
        )
        await self._by_file.put({str(file.path): None})
        warnings = [
            f"{name} was added again meanwhile, and is left as it is" for name in connection.aside.keys() - back
        ]
        return ConnectionReport(path=str(file.path), moved=list(back), backup=None, warnings=warnings)

    def bypassing(self, found: ClientFile) -> list[str]:
        """The names of a file's entries for servers that hive has."""
        known = {word for server in self._servers.all() for word in (server.id, server.definition.target())}
        return [c.name for c in found.candidates if known & {c.id, c.definition.target()}]

    def _entry(self, project: Path, client: ClientFormat) -> dict[str, Any]:
        program, *words = hive_words()
        entry = {"command": program, "args": [*words, "-C", str(project), "mcp", "serve", "--runtime", client.runtime]}
        return entry | ({} if self._home.is_default() else {"env": {"HIVE_HOME": str(self._home.path)}})

    async def check(self, caller: Caller) -> list[FindingReport]:
        findings = []
        for found in await read_client_files(caller.project, Path.home()):
            if names := self.bypassing(found):
                client = CONNECTABLE.get(found.client)
                is_movable = client and found.path == Path(caller.project or "", client.in_project[0])
                fix = f"run `hive connect {found.client}`" if is_movable else "remove the entry there"
                findings.append(
                    flagged("clients", f"{found.path} reaches {', '.join(names)} without trust checks", fix, "problem")
                )
        if caller.project:
            findings += await trio.to_thread.run_sync(_stale_entries, caller.project)
        return findings or [passed("clients", "none bypasses the gateway")]


def _client(name: str) -> ClientFormat:
    if name.lower() not in CONNECTABLE:
        raise HiveError(
            f"hive cannot connect {name}", nearest(name, CONNECTABLE, f"use one of {', '.join(CONNECTABLE)}")
        )
    return CONNECTABLE[name.lower()]


def _stale_entries(project: Path) -> list[FindingReport]:
    """An entry names the checkout and hive by their paths, and either may have moved."""
    findings = []
    for name, client in CONNECTABLE.items():
        with suppress(HiveError, AttributeError, TypeError, ValueError, LookupError):
            entry = (file := _File(project, client)).entries[GATEWAY]
            program, named = entry["command"], entry["args"][entry["args"].index("-C") + 1]
            if Path(named) != project or (Path(program).is_absolute() and not Path(program).exists()):
                message = f"{file.path} starts {program} for {named}, and one of them has moved"
                findings.append(flagged("clients", message, f"run `hive connect {name}` again", "problem"))
    return findings
