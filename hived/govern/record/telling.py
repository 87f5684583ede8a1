"""Telling the team's log of the calls that no rule stopped, as counts, and of tokens.

The events are put by in the same transaction that marks their rows as told. After a crash they are written again, and
their serials let a reader count each once.
"""

import json
import secrets
import sqlite3
from collections import defaultdict
from contextlib import suppress

import msgspec
import trio

from hive_protocol.commit import Class
from hive_protocol.projections.calls import CallsCounted, TokensSpent, ToolCalled
from hive_protocol.projections.todos import TodoClaimed
from hived.api.errors import HiveError
from hived.base.wording import printable
from hived.core.core import Core
from hived.govern.record.store import CallRecord
from hived.govern.record.transcripts import TranscriptReader

FIRST_S = 10
EVERY_S = 1800
_QUARTER_MS = 900_000
_EVENTS_A_COMMIT = 1000
_Told = ToolCalled | CallsCounted | TokensSpent

_MATCHED = """SELECT server, tool, client, session, project, agent, policy, rule, rule_id, program, time_ms
    FROM calls WHERE is_owed AND policy != ''"""
_COUNTED = f"""SELECT client, tool, count(*), max(time_ms), program, project, agent, session FROM calls
    WHERE is_owed AND policy = '' GROUP BY client, tool, program, project, agent, session, time_ms / {_QUARTER_MS}"""
_SPENT = """SELECT client, model, project, session, time_ms, told,
    input, cache_read, cache_written, output, microdollars FROM usage WHERE is_owed"""
_MARK_SPENT = """UPDATE usage SET is_owed = 0,
    told = json_array(input, cache_read, cache_written, output, coalesce(microdollars, 0)) WHERE is_owed"""


class Telling:
    def __init__(self, core: Core, record: CallRecord, transcripts: TranscriptReader) -> None:
        self._writer = core.writer
        self._record = record
        self._transcripts = transcripts
        self._lock = trio.Lock()

    async def run(self) -> None:
        with self._writer.owing(self.tell):
            await trio.sleep(FIRST_S)  # A restored copy should hear its own later commits before it writes.
            while True:
                await self.tell()
                await trio.sleep(EVERY_S)

    async def tell(self) -> None:
        with trio.move_on_after(2), suppress(HiveError):
            await self._transcripts.catch_up()
        if self._record.is_empty or (self._writer.refusal(class_=Class.ACTIVITY) and not self._writer.is_shared):
            return
        async with self._lock:
            with suppress(HiveError):  # A full disk has its own warning, and what is owed stays so.
                await self._record.flush()
                while events := await self._record.write(_take):
                    await self._append(events)
                    await self._record.write(
                        lambda database: database.execute("DELETE FROM notes WHERE name = 'outbox'")
                    )

    async def _append(self, events: list[_Told]) -> None:
        todos = self._todos() if any(isinstance(one, TokensSpent) and one.session for one in events) else {}
        for event in events:
            if isinstance(event, TokensSpent):
                event.todo = todos.get(event.session, "")
            if self._writer.is_shared:
                self._writer.note(event)
        for start in range(0, 0 if self._writer.is_shared else len(events), _EVENTS_A_COMMIT):
            await self._append_commit(events[start : start + _EVENTS_A_COMMIT])

    async def _append_commit(self, events: list[_Told]) -> None:
        await self._writer.append(lambda draft: [draft.append(event) for event in events], Class.ACTIVITY)

    def _todos(self) -> dict[str, str]:
        """The todo that each of this device's sessions holds, or held last."""
        state, table = self._writer.replica.state, TodoClaimed.table
        own = (key for key in state.registers(table) if key[1] == self._writer.key)
        return {
            write.event.holder.session: write.event.todo
            for key in own
            for write in state.live(table, key)
            if write.event.holder.session
        }


def _take(database: sqlite3.Connection) -> list[_Told]:
    for (stored,) in database.execute("SELECT value FROM notes WHERE name = 'outbox'").fetchall():
        return msgspec.json.decode(stored, type=list[_Told])
    events: list[_Told] = [
        ToolCalled(
            server,
            tool,
            "allowed",
            0,
            client=client,
            session=session or None,
            project=project,
            agent=agent,
            policy=policy,
            rule=rule,
            rule_id=id,
            program=program,
            time_ms=time_ms,
            serial=_serial(),
        )
        for server, tool, client, session, project, agent, policy, rule, id, program, time_ms in database.execute(
            _MATCHED
        )
    ]
    events += [
        CallsCounted(client, tool, count, time_ms, _serial(), *place)
        for client, tool, count, time_ms, *place in database.execute(_COUNTED)
    ]
    events += _spent(database)
    database.execute("UPDATE calls SET is_owed = 0 WHERE is_owed")
    database.execute(_MARK_SPENT)
    if events:
        database.execute("INSERT INTO notes VALUES ('outbox', ?)", (msgspec.json.encode(events),))
    return events


def _spent(database: sqlite3.Connection) -> list[TokensSpent]:
    """A transcript may give a running total, of which only the growth is new."""
    sums: dict[tuple[str, str, str, str, int, bool], list[int]] = defaultdict(lambda: [0] * 5)
    for client, model, project, session, time_ms, told, *now in database.execute(_SPENT):
        total = sums[
            client, printable(model)[:256], project, session, time_ms - time_ms % _QUARTER_MS, now[4] is not None
        ]
        for at, before in enumerate(json.loads(told)):
            total[at] += max((now[at] or 0) - before, 0)
    return [
        TokensSpent(
            client,
            model,
            time_ms,
            _serial(),
            (one[0], one[1], one[2], one[3]),
            one[4] if is_priced else None,
            project,
            session,
        )
        for (client, model, project, session, time_ms, is_priced), one in sums.items()
        if any(one)
    ]


def _serial() -> int:
    return secrets.randbits(32) + 1
