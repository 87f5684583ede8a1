"""Reading agents' transcripts into the record: their tokens, and the calls that no hook told of."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
import trio

from hived.clients.agents.harness import Harness
from hived.clients.agents.known import HARNESSES
from hived.clients.agents.transcripts import Bookmark, Called, Spent
from hived.core.core import Core
from hived.core.log.log import now_ms
from hived.core.runtime.pacing import paced
from hived.core.work import Scopes
from hived.govern.record.keeping import kept
from hived.govern.record.prices import microdollars
from hived.govern.record.retention import DAY_MS, USAGE_DAYS, Retention
from hived.govern.record.store import INSERT_CALL, NOTE_LATEST, CallRecord, RecordedCall

AGAIN_S = 300
_NEAR_MS = 200_000
"""A hook that was heard this close to a transcript's call shows that it was running. It is longer than a hold."""
_DROP_HEARD = f"""DELETE FROM calls WHERE origin = 'transcript' AND time_ms >= ? AND EXISTS (
    SELECT 1 FROM calls AS heard WHERE heard.time_ms BETWEEN calls.time_ms - {_NEAR_MS} AND calls.time_ms + {_NEAR_MS}
    AND heard.origin = 'hook' AND heard.client = calls.client AND (heard.conversation = calls.conversation
    OR heard.text = calls.text AND abs(heard.time_ms - calls.time_ms) < 2000))"""
_SPEND = """INSERT INTO usage (id, time_ms, client, conversation, project, session, model,
    input, cache_read, cache_written, output, microdollars, is_owed) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
    ON CONFLICT DO UPDATE SET input = excluded.input, cache_read = excluded.cache_read,
    cache_written = excluded.cache_written, output = excluded.output, is_owed = excluded.is_owed,
    microdollars = excluded.microdollars
    WHERE excluded.input + excluded.output > input + output"""


class _Where(NamedTuple):
    project: str
    repository: str
    session: str
    is_ours: bool


class TranscriptReader:
    def __init__(self, core: Core, record: CallRecord, retention: Retention, scopes: Scopes) -> None:
        self._device = core.device
        self._places = core.places
        self._repositories = core.repositories
        self._mask = core.writer.screen.mask
        self._record = record
        self._retention = retention
        self._scopes = scopes
        self._lock = trio.Lock()
        self._checked_ms = now_ms() - DAY_MS

    async def keep_up(self) -> float:
        await self.catch_up()
        return AGAIN_S

    async def catch_up(self, *, of_all: bool = False) -> None:
        """Unless `of_all` is set, a person's own transcripts are read only for the agents that they have connected."""
        async with self._lock:
            if not (files := await trio.to_thread.run_sync(lambda: list(self._files(of_all=of_all)))):
                return
            stored = await self._record.read(
                lambda db: {row[0]: row[1:] for row in db.execute("SELECT * FROM bookmarks")}
            )
            places: dict[str, _Where | None] = {}
            for harness, path, version in files:
                known, bookmark = stored.get(str(path), ("", b"{}"))
                if known != version:
                    with suppress(OSError):
                        await self._read(harness, path, version, msgspec.json.decode(bookmark, type=Bookmark), places)
            since_ms, self._checked_ms = self._checked_ms - _NEAR_MS, now_ms()
            await self._record.flush()
            await self._record.write(lambda database: database.execute(_DROP_HEARD, (since_ms,)))

    async def skipped(self) -> int:
        """How many entries were not understood."""
        query = "SELECT total(json_extract(CAST(bookmark AS TEXT), '$.skipped')) FROM bookmarks"
        return int(await self._record.read(lambda db: db.execute(query).fetchone()[0]))

    def _files(self, *, of_all: bool) -> Iterator[tuple[Harness, Path, str]]:
        connected = self._device.machine.connected()
        for name, harness in HARNESSES.items():
            if transcripts := harness.transcripts:
                homes = [one.variables for one in connected if one.client == name]
                homes += [dict(self._device.terminals.latest().variables())] if of_all else []
                paths = [path for variables in homes for path in transcripts.files(variables)]
                if own := transcripts.private_folder:
                    paths += (self._device.folder.path / "agents").glob(f"*/{own}/{transcripts.pattern}")
                for path in dict.fromkeys(map(Path.resolve, paths)):
                    with suppress(OSError):
                        if (version := transcripts.version(path))[0] > now_ms() - USAGE_DAYS * DAY_MS:
                            yield harness, path, str(version)

    async def _read(
        self, harness: Harness, path: Path, version: str, bookmark: Bookmark, places: dict[str, _Where | None]
    ) -> None:
        assert harness.transcripts
        while True:
            entries = await trio.to_thread.run_sync(harness.transcripts.read, path, bookmark)
            for folder in {entry.folder for entry in entries} - places.keys():
                places[folder] = await self._where(Path(folder))
            placed = [(entry, where) for entry in entries if (where := places[entry.folder])]
            await self._store(
                harness, placed, (str(path), version if bookmark.is_at_end else "", msgspec.json.encode(bookmark))
            )
            if bookmark.is_at_end:
                return

    async def _store(
        self, harness: Harness, placed: Sequence[tuple[Called | Spent, _Where]], mark: tuple[str, str, bytes]
    ) -> None:
        client, oldest_ms = harness.client.name, self._retention.oldest_ms()
        connected = self._device.machine.connected()
        since_ms = min((one.since_ms for one in connected if one.client == client), default=now_ms())
        calls = await paced(
            self._call(harness, entry, where)
            for entry, where in placed
            if isinstance(entry, Called) and entry.time_ms >= oldest_ms and entry.tool in harness.hooks.tools
        )

        def priced() -> list[tuple[object, ...]]:
            return [
                (
                    *(f"{client} {one.id}", one.time_ms, client, one.conversation, where.project, where.session),
                    *(one.model, *one.tokens, microdollars(one), where.is_ours or one.time_ms >= since_ms),
                )
                for one, where in placed
                if isinstance(one, Spent) and one.time_ms > now_ms() - USAGE_DAYS * DAY_MS
            ]

        spent = await trio.to_thread.run_sync(priced)

        def store(database: sqlite3.Connection) -> None:
            database.executemany(INSERT_CALL, [call for call in calls if call.text])
            database.executemany(_SPEND, spent)
            database.executemany(NOTE_LATEST, [(client, "transcript", entry.time_ms) for entry, _ in placed[-1:]])
            database.execute("INSERT OR REPLACE INTO bookmarks VALUES (?, ?, ?)", mark)

        await self._record.write(store)
        self._checked_ms = min([self._checked_ms, *(call.time_ms for call in calls)])

    def _call(self, harness: Harness, called: Called, where: _Where) -> RecordedCall:
        text, actions = kept(harness.hooks.tools[called.tool](called.arguments), self._mask)
        client = harness.client.name
        return RecordedCall(
            called.time_ms,
            "transcript",
            client,
            called.conversation,
            called.folder,
            where.project,
            where.repository,
            called.tool,
            text,
            actions,
            session=where.session,
            key=f"{client} {called.id}",
        )

    async def _where(self, folder: Path) -> _Where | None:
        """None for a folder that this workspace leaves alone."""
        place = await self._places.of(folder)
        if place.is_others or (not place.is_ours and self._device.machine.is_excepted(folder)):
            return None
        clone = next((one for one in self._scopes.clones() if one.folder.is_relative_to(place.top)), None)
        clone = clone if place.top.parent in self._device.folder.clone_folders() else None
        project = clone.project if clone else place.top
        shared = self._repositories.public_name(project) if place.is_ours else ""
        return _Where(shared, self._repositories.name_of(project), clone.session if clone else "", place.is_ours)
