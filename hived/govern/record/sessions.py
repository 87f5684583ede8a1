"""What one session has run and cost, for its todo's budget and receipt."""

from hived.govern.record.store import CallRecord
from hived.govern.record.transcripts import TranscriptReader

COMMANDS = 200


class RecordedSessions:
    def __init__(self, record: CallRecord, transcripts: TranscriptReader) -> None:
        self._record = record
        self._transcripts = transcripts

    async def spent_in(self, session: str) -> tuple[int, float | None]:
        await self._transcripts.catch_up(of_all=True)
        query = (
            "SELECT total(input + cache_read + cache_written + output), sum(microdollars) FROM usage WHERE session = ?"
        )
        tokens, price = await self._record.read(lambda database: database.execute(query, (session,)).fetchone())
        return int(tokens), None if price is None else price / 1e6

    async def commands_in(self, session: str) -> list[str]:
        query = "SELECT text FROM calls WHERE session = ? ORDER BY time_ms DESC LIMIT ?"
        rows = await self._record.read(lambda database: database.execute(query, (session, COMMANDS)).fetchall())
        return [text for (text,) in reversed(rows)]
