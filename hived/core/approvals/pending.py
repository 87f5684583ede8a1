"""Calls that wait for a person's word."""

import itertools
from collections.abc import Iterable
from typing import Literal

import trio

from hived.api.approvals import HOLD_S
from hived.api.caller import Caller
from hived.api.errors import HiveError
from hived.core.approvals.request import ApprovalRequest
from hived.core.runtime.changes import Changes, Topic

HELD_CALLS = 256

Answer = Literal["approved", "rejected", "expired"]


class PendingCalls:
    def __init__(self, changes: Changes) -> None:
        self._changes = changes
        self._numbers = itertools.count(1)
        self._waiting: dict[str, ApprovalRequest] = {}

    async def waiting(self) -> Iterable[ApprovalRequest]:
        return list(self._waiting.values())

    async def hold(self, summary: str, detail: str) -> tuple[Answer, str]:
        """Returns the answer, and the item that it was asked as."""
        if len(self._waiting) >= HELD_CALLS:
            raise HiveError(f"{HELD_CALLS} calls are waiting for approval already", "the user can run `hive approve`")
        item, answered = f"call:{next(self._numbers)}", trio.Event()
        answer: Answer = "expired"

        async def settle(given: Answer) -> None:
            nonlocal answer
            answer = given
            self._waiting.pop(item, None)
            answered.set()

        async def grant(approver: Caller) -> list[str]:
            await settle("approved")
            return []

        self._waiting[item] = ApprovalRequest(item, summary, detail, grant, lambda: settle("rejected"))
        self._changes.fire(Topic.APPROVALS)
        try:
            with trio.move_on_after(HOLD_S):
                await answered.wait()
        finally:
            self._waiting.pop(item, None)
            self._changes.fire(Topic.APPROVALS)
        return answer, item
