"""Calls that wait for a person's word."""

import itertools
from collections.abc import Awaitable, Callable, Iterable
from typing import Literal, NamedTuple

import trio

from hived.api.approvals import HOLD_S
from hived.api.caller import Caller
from hived.api.errors import HiveError
from hived.core.approvals.request import ApprovalRequest
from hived.core.runtime.changes import Changes, Topic

HELD_CALLS = 256

Answer = Literal["approved", "rejected", "expired"]


class PersonQuestion(NamedTuple):
    summary: str
    detail: str
    answered_elsewhere: Callable[[], Awaitable[Answer]]
    on_yes: Callable[[str], Awaitable[list[str]]] | None = None
    """This makes a grant for some time, or asks for one."""
    is_others: bool = False
    """Whether only others can let the call through, so that a yes just asks them."""


class PendingCalls:
    def __init__(self, changes: Changes) -> None:
        self._changes = changes
        self._numbers = itertools.count(1)
        self._waiting: dict[str, ApprovalRequest] = {}

    async def waiting(self) -> Iterable[ApprovalRequest]:
        return list(self._waiting.values())

    async def hold(self, question: PersonQuestion) -> tuple[Answer, str]:
        """Returns the answer, and the item that it was asked as."""
        if len(self._waiting) >= HELD_CALLS:
            raise HiveError(f"{HELD_CALLS} calls are waiting for approval already", "the user can run `hive approve`")
        item, waiting = f"call:{next(self._numbers)}", trio.CancelScope(relative_deadline=HOLD_S)
        answer: Answer = "expired"

        async def settle(given: Answer) -> None:
            nonlocal answer
            answer = given
            self._waiting.pop(item, None)
            waiting.cancel()

        async def grant(approver: Caller, duration: str = "") -> list[str]:
            notes = await question.on_yes(duration) if question.on_yes and (duration or question.is_others) else []
            if not question.is_others:
                await settle("approved")
            return notes

        self._waiting[item] = ApprovalRequest(
            item,
            question.summary,
            question.detail,
            grant,
            lambda: settle("rejected"),
            grant_for=grant if question.on_yes else None,
            plain_summary="an agent's call is held",
        )
        self._changes.fire(Topic.APPROVALS)
        try:
            with waiting:
                answer = await question.answered_elsewhere()
        finally:
            self._waiting.pop(item, None)
            self._changes.fire(Topic.APPROVALS)
        return answer, item
