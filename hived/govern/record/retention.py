"""How long the record keeps a call."""

from msgspec import Struct

from hived.api.audit import KeepRecord
from hived.api.caller import Caller
from hived.api.command import Outcome
from hived.api.errors import HiveWarning
from hived.base.wording import counted
from hived.core.core import Core
from hived.core.log.log import now_ms
from hived.govern.record.store import CallRecord

DAY_MS = 86_400_000
PRUNE_S = 3600
USAGE_DAYS = 62


class _Kept(Struct):
    days: int = 30
    erased_ms: int = 0


class Retention:
    def __init__(self, core: Core, record: CallRecord) -> None:
        self._writer = core.writer
        self._kept = core.device.private.document("record", _Kept())
        self._record = record

    def oldest_ms(self) -> int:
        return max(now_ms() - self._kept.value.days * DAY_MS, self._kept.value.erased_ms)

    @KeepRecord.handler
    async def keep(self, caller: Caller, request: KeepRecord) -> Outcome:
        await self._writer.settle_debts()  # The team's audit does not lose its counts.
        async with self._kept.edit() as kept:
            kept.days = kept.days if request.days is None else request.days
            kept.erased_ms = now_ms() + 1 if request.erase else kept.erased_ms
        await self._record.flush()
        await self.prune()
        await self._record.write(lambda database: database.execute("PRAGMA wal_checkpoint(TRUNCATE)"))
        if request.erase:
            self._record.damaged_copy.unlink(missing_ok=True)
        return Outcome(changed=True, notes=[f"it keeps {counted(self._kept.value.days, 'day')}"])

    async def warnings(self, caller: Caller) -> list[HiveWarning]:
        cause, path = "this device's record of calls was damaged, and a new one is begun", self._record.damaged_copy
        return [HiveWarning("private-state", cause, f"delete what is left of it, {path}")] if path.exists() else []

    async def prune(self) -> float:
        oldest_ms = self.oldest_ms()
        if not self._record.is_empty:
            await self._record.write(
                lambda db: db.execute("DELETE FROM calls WHERE time_ms < ? AND NOT is_owed", (oldest_ms,))
            )
            await self._record.write(
                lambda db: db.execute("DELETE FROM usage WHERE time_ms < ?", (now_ms() - USAGE_DAYS * DAY_MS,))
            )
        return PRUNE_S
