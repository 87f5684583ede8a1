"""Calls that wait for a person's word."""

import itertools
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

import trio

from hived.api.errors import HiveError
from hived.core.approvals.request import ApprovalRequest
from hived.core.device.pulse import Pulse

HOLD_S = 120
HELD_CALLS = 256

Answer = Literal["approved", "rejected", "expired"]


class PendingCalls:
    def __init__(self, pulse: Pulse) -> None:
        self._pulse = pulse
        self._numbers = itertools.count(1)
        self._waiting: dict[str, ApprovalRequest] = {}

    def waiting(self) -> Iterable[ApprovalRequest]:
        return self._waiting.values()

    async def hold(self, summary: str, arguments: object) -> tuple[Answer, str]:
        """Returns the answer, and the item that it was asked as."""
        if len(self._waiting) >= HELD_CALLS:
            raise HiveError("too many calls are waiting for approval", "the user can run `hive approve`")
        item, answered = f"call:{next(self._numbers)}", trio.Event()
        answer: Answer = "expired"

        def settle(given: Answer) -> None:
            nonlocal answer
            answer = given
            self._waiting.pop(item, None)
            answered.set()

        async def grant(folder: Path | None) -> list[str]:
            settle("approved")
            return []

        detail = f"{summary}, with:\n{json.dumps(arguments, indent=2, ensure_ascii=False)}"
        self._waiting[item] = ApprovalRequest(item, summary, detail, grant, lambda: settle("rejected"))
        self._pulse.fire()
        try:
            with trio.move_on_after(HOLD_S):
                await answered.wait()
        finally:
            self._waiting.pop(item, None)
            self._pulse.fire()
        return answer, item
