"""`hive audit --local`, and the record as a source for a forward that its person has added."""

import fnmatch
import itertools
import re
import sqlite3
from collections.abc import Iterator

from hive_protocol.projections.calls import MADE
from hived.api.audit import CallFilter, ListOwnCalls, OwnCall, OwnCallPage
from hived.api.caller import Caller
from hived.api.history import Entry, EntryPage
from hived.core.core import Core
from hived.core.log.feed import iso_time
from hived.govern.record.retention import Retention
from hived.govern.record.store import COLUMNS, CallRecord, RecordedCall
from hived.govern.record.transcripts import TranscriptReader

PAGE_CALLS = 2000
_BY_TIME = f"SELECT id, {COLUMNS} FROM calls WHERE (time_ms, id) > (?, ?) AND time_ms < ? ORDER BY time_ms, id"
_BY_ID = f"SELECT id, {COLUMNS} FROM calls WHERE id > ? AND origin != 'transcript' ORDER BY id LIMIT 200"


class OwnCalls:
    def __init__(self, record: CallRecord, retention: Retention, transcripts: TranscriptReader) -> None:
        self._record = record
        self._retention = retention
        self._transcripts = transcripts

    @ListOwnCalls.handler
    async def list_calls(self, caller: Caller, request: ListOwnCalls) -> OwnCallPage:
        where = request.where
        after = max(request.after, (max(where["since_ms"], self._retention.oldest_ms()), 0))

        def read(database: sqlite3.Connection) -> OwnCallPage:
            if request.last:
                rows = database.execute(
                    f"SELECT id, {COLUMNS} FROM calls ORDER BY time_ms DESC LIMIT ?", (request.last,)
                )
            else:
                rows = database.execute(_BY_TIME, (*after, where["until_ms"]))
            found = list(
                itertools.islice(_fitting(((row[0], RecordedCall(*row[1:])) for row in rows), where), PAGE_CALLS)
            )
            following = [found[-1][1].time_ms, found[-1][0]] if len(found) == PAGE_CALLS else None
            return OwnCallPage(calls=[_report(call) for _, call in found], next=following)

        if request.after == (0, 0) and not request.last:
            await self._transcripts.catch_up()
        return await self._record.read(read)


class RecordSource:
    """A cursor is `record-ID`."""

    def __init__(self, core: Core, record: CallRecord) -> None:
        self._writer = core.writer
        self._replica = core.writer.replica
        self._record = record

    def end(self) -> str:
        return f"record-{self._record.last_id}"

    def lag(self, cursor: str) -> int:
        return max(self._record.last_id - _id(cursor), 0)

    async def page(self, cursor: str, kinds: tuple[str, ...], from_ms: int) -> EntryPage:
        rows = await self._record.read(lambda database: database.execute(_BY_ID, (_id(cursor),)).fetchall())
        entries = [self._entry(row[0], call) for row in rows if (call := RecordedCall(*row[1:])).time_ms >= from_ms]
        return EntryPage(events=entries, cursor=f"record-{rows[-1][0]}" if rows else cursor, more=bool(rows))

    async def grown(self, cursor: str) -> None:
        if not self.lag(cursor):
            await self._record.grown.wait()

    def _entry(self, id: int, call: RecordedCall) -> Entry:
        key, report = self._writer.key, _report(call)
        return Entry(
            position=id,
            cursor=f"record-{id}",
            id=f"{key.hex()}:{id}",
            kind="call.recorded",
            author=self._replica.membership.name_of(key),
            device=key.hex(),
            time=report["time"],
            data=dict(report),
            void=False,
            summary=f"ran {call.text[:200]} from {call.client} ({call.decision})",
        )


def _id(cursor: str) -> int:
    return int(cursor.rpartition("-")[2] or 0)


def _fitting(calls: Iterator[tuple[int, RecordedCall]], where: CallFilter) -> Iterator[tuple[int, RecordedCall]]:
    globs = {"server": where["server"], "tool": where["tool"], "repository": where["project"]}
    tests = {
        name: re.compile(f"(?:.*/)?{fnmatch.translate(glob)}", re.IGNORECASE).match
        for name, glob in globs.items()
        if glob
    }
    if run := where.get("run"):
        words = fnmatch.translate(f"{run.removesuffix(' *')}*")
        tests["text"] = re.compile(rf"(?<![\w-]){words}", re.IGNORECASE).search
    for id, call in calls:
        decisions = None, call.decision, "refused" if call.decision not in (*MADE, "") else None
        if where["decision"] in decisions and all(test(getattr(call, name)) for name, test in tests.items()):
            yield id, call


def _report(call: RecordedCall) -> OwnCall:
    return OwnCall(
        time=iso_time(call.time_ms),
        client=call.client,
        decision=call.decision or "unguarded",
        rule=f"{call.policy}:{call.rule}" if call.rule else "",
        folder=call.folder,
        text=call.text,
        project=call.repository,
        agent=call.agent,
        session=call.session,
        conversation=call.conversation,
        server=call.server,
        tool=call.tool,
        program=call.program,
    )
