"""How long the record keeps a call."""

from msgspec import Struct

from hived.core.device.private import PrivateStore
from hived.core.log.log import now_ms
from hived.govern.record.store import CallRecord

DAY_MS = 86_400_000
PRUNE_S = 3600


class _Kept(Struct):
    days: int = 30
    erased_ms: int = 0


class Retention:
    def __init__(self, private: PrivateStore, record: CallRecord) -> None:
        self._kept = private.document("record", _Kept())
        self._record = record

    def oldest_ms(self) -> int:
        return max(now_ms() - self._kept.value.days * DAY_MS, self._kept.value.erased_ms)

    async def prune(self) -> float:
        oldest_ms = self.oldest_ms()
        if not self._record.is_empty:
            await self._record.write(
                lambda db: db.execute("DELETE FROM calls WHERE time_ms < ? AND NOT is_owed", (oldest_ms,))
            )
        return PRUNE_S
