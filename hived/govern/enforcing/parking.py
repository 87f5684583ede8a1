"""Calls of unattended agents that nobody answered in time. They go on waiting, through a restart too."""

import hashlib
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from hived.api.asking import RequestGrant
from hived.api.caller import Caller
from hived.core.approvals.request import ApprovalRequest
from hived.core.core import Core
from hived.core.device.ids import id_for
from hived.core.runtime.changes import Topic
from hived.govern.enforcing.granting import Granting, StoppedCallNote
from hived.govern.enforcing.policies import Policies


class _Parked(Struct, frozen=True):
    session: str
    summary: str
    detail: str
    digest: str
    """A yes is to exactly the call whose text has this hash."""
    stopped: StoppedCallNote
    has_approvers: bool
    refusals: int
    answer: Literal["waiting", "approved", "rejected"] = "waiting"
    is_handed_back: bool = False


class Parking:
    def __init__(self, core: Core, policies: Policies, granting: Granting) -> None:
        self._by_item = core.device.private.table("parked calls", _Parked, Topic.APPROVALS)
        self._writer = core.writer
        self._policies = policies
        self._granting = granting

    async def park(
        self, session: str, summary: str, detail: str, stopped: StoppedCallNote, *, has_approvers: bool
    ) -> None:
        mask, refusals = self._writer.screen.mask, self._granting.refusals(stopped.exemption)
        parked = _Parked(session, mask(summary), mask(detail), _digest(detail), stopped, has_approvers, refusals)
        await self._by_item.put({_item(session, detail): parked})

    async def take_yes(self, session: str, detail: str) -> bool:
        """Whether the person has approved this call since it was parked. That counts once."""
        parked = self._by_item.get(item := _item(session, detail))
        if is_approved := bool(parked and parked.answer == "approved" and parked.digest == _digest(detail)):
            await self._by_item.put({item: None})
        return is_approved

    def answer_for(self, session: str) -> Literal["waiting", "approved", "rejected"] | None:
        answers = {
            self._answer(one) for one in self._by_item.values() if one.session == session and not one.is_handed_back
        }
        return (
            "waiting" if "waiting" in answers else "rejected" if "rejected" in answers else min(answers, default=None)
        )

    async def hand_back(self, session: str) -> None:
        await self._by_item.put(
            {item: replace(one, is_handed_back=True) for item, one in self._by_item.items() if one.session == session}
        )

    async def forget(self, session: str) -> None:
        if items := [item for item, one in self._by_item.items() if one.session == session]:
            await self._by_item.put(dict.fromkeys(items))

    async def waiting(self) -> Iterable[ApprovalRequest]:
        return [
            self._as_approval(item, one)
            for item, one in self._by_item.items()
            if self._answer(one) == "waiting" and not one.is_handed_back
        ]

    def _answer(self, parked: _Parked) -> Literal["waiting", "approved", "rejected"]:
        if parked.answer != "waiting" or not (exemption := parked.stopped.exemption):
            return parked.answer
        devices = self._policies.people().devices(self._writer.key)
        if exemption in self._policies.granted(devices, parked.stopped.conversation):
            return "approved"
        return "rejected" if self._granting.refusals(exemption) > parked.refusals else "waiting"

    def _as_approval(self, item: str, parked: _Parked) -> ApprovalRequest:
        async def grant(approver: Caller, duration: str = "") -> list[str]:
            if duration or parked.has_approvers:
                made = await self._granting.request(parked.stopped, duration or RequestGrant.duration, "")
                if not made["granted"]:
                    return [f"its todo waits for {', '.join(made['approvers'])} to approve {made['item']}"]
            await self._by_item.update(item, lambda now: replace(now, answer="approved"))
            return ["its todo goes on"]

        async def refuse() -> None:
            await self._by_item.update(item, lambda now: replace(now, answer="rejected"))

        return ApprovalRequest(
            item,
            parked.summary,
            parked.detail,
            grant,
            refuse,
            grant_for=grant if parked.stopped.exemption else None,
            plain_summary="an agent's call is held",
        )


def _item(session: str, detail: str) -> str:
    return f"call:{id_for(session + detail)}"


def _digest(detail: str) -> str:
    return hashlib.sha256(detail.encode(errors="backslashreplace")).hexdigest()
