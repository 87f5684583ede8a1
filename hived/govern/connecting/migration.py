"""Taking over what release 2 remembered of its edits in projects."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import trio
from msgspec import Struct

from hived.api.errors import HiveError
from hived.clients.agents.hooks import is_hives
from hived.clients.edits import FileRecord, MadeEdit, SettingsEdits, digest
from hived.clients.files import GATEWAY, ClientFormat
from hived.clients.formats import CONNECTABLE
from hived.clients.settings_file import Addition, SettingsFile
from hived.core.device.device import Device
from hived.govern.connecting.owners import of_project, of_release_2
from hived.govern.connecting.tracking import committed

_HOOK_FILES = {"claude": (".claude/settings.local.json",), "codex": (".codex/hooks.json",)}


class _Edited(Struct, frozen=True):
    aside: dict[str, Any] = {}
    before: bytes | None = None
    after: bytes = b""
    added: list[tuple[str, str, Any]] = []


class EarlierEdits:
    def __init__(self, device: Device, edits: SettingsEdits) -> None:
        self._by_file = device.private.table("connections", _Edited)
        self._settings = device.settings
        self._edits = edits

    async def take_over(self) -> None:
        for project in map(Path, self._settings.value.projects if self._by_file else ()):
            for client in CONNECTABLE.values():
                for path in (project / name for name in (*client.in_project, *_HOOK_FILES.get(client.name, ()))):
                    if edited := self._by_file.get(str(path.resolve())):
                        with suppress(HiveError, OSError):
                            record = _record(client, project, path, edited, await committed(project, path) or b"")
                            await trio.to_thread.run_sync(self._edits.save, record, edited.before)
                            await self._by_file.put({str(path.resolve()): None})


def _record(client: ClientFormat, project: Path, path: Path, edited: _Edited, in_git: bytes) -> FileRecord:
    """An entry or a hook that has been committed is the team's, and is left alone."""
    name, table, file = str(path), client.table or "", SettingsFile(path)
    kept = [MadeEdit(Addition(name, (table, entry), None), value) for entry, value in edited.aside.items()]
    items = [MadeEdit(Addition(name, (first, second), item, is_item=True)) for first, second, item in edited.added]
    kept += [made for made in items if not is_hives(made.addition.value)]
    retired = [made for made in items if is_hives(made.addition.value) and b"hook --guard" not in in_git]
    if (entry := file.get((table, GATEWAY))) and b'"serve"' not in in_git:
        retired.append(MadeEdit(Addition(name, (table, GATEWAY), entry)))
    had_hive = any(mark in (edited.before or b"") + in_git for mark in (b'"serve"', b"hook --guard"))
    owners = {of_project(client, project): kept, of_release_2(client, project): retired}
    holders = {made.addition.keys[:depth] for made in [*retired, *items] for depth in (1, 2)}
    if table.encode() in (edited.before or in_git):
        holders.discard((table,))
    return FileRecord(
        name,
        {owner: [made.addition for made in own] for owner, own in owners.items() if own},
        [*kept, *retired],
        sorted(holders),
        [str(path.parent)] if edited.before is None and path.parent != project else [],
        existed=edited.before is not None or bool(in_git),
        digests=[digest(file.content)] if file.content == edited.after and not had_hive else [],
    )
