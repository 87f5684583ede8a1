"""`hive approvals`, `approve` and `reject`."""

import shlex
from collections.abc import Sequence

from msgspec import Struct

from hived.api.approvals import Approval, Approve, ListApprovals, Reject, ShowApproval
from hived.api.caller import Caller
from hived.api.command import Outcome
from hived.api.errors import ConfirmationError, HiveError, nearest
from hived.api.inbox import InboxItem, need
from hived.core.approvals.request import ApprovalRequest, ApprovalSource
from hived.core.device.device import Device
from hived.core.log.writer import Writer
from hived.core.runtime.changes import Topic

REMEMBERED_REJECTIONS = 1024


class _Stored(Struct):
    rejected: list[str] = []


class Approvals:
    def __init__(self, device: Device, writer: Writer, sources: Sequence[ApprovalSource]) -> None:
        self._writer = writer
        self._sources = sources
        self._stored = device.private.document("approvals", _Stored(), Topic.APPROVALS)

    @ListApprovals.handler
    async def approvals(self, caller: Caller, request: ListApprovals) -> list[Approval]:
        return [_report(one) for one in await self.waiting(caller)]

    @ShowApproval.handler
    async def approval(self, caller: Caller, request: ShowApproval) -> Approval:
        return _report(await self._find(caller, request.item))

    @Approve.handler
    async def approve(self, caller: Caller, request: Approve) -> Outcome:
        item = request.item
        waiting = await self._find(caller, item)
        if request.token and request.token != waiting.token:
            raise HiveError(f"{item} has changed since it was shown", f"run `hive approve {item}` again")
        if not request.token and not request.yes:
            raise ConfirmationError(f"approving {item} needs confirmation", preview=waiting.detail)
        if request.duration and not waiting.grant_for:
            raise HiveError(f"{item} cannot be approved for a time", "leave out --for, which is for a policy's rules")
        notes = await (
            waiting.grant_for(caller, request.duration)
            if waiting.grant_for and request.duration
            else waiting.grant(caller)
        )
        if waiting.audited:
            self._writer.note(waiting.audited(True))
        return Outcome(changed=True, notes=notes)

    @Reject.handler
    async def reject(self, caller: Caller, request: Reject) -> Outcome:
        waiting = await self._find(caller, request.item)
        if waiting.audited:
            self._writer.note(waiting.audited(False))
        if waiting.refuse:
            await waiting.refuse()
            return Outcome(changed=True, notes=[])
        async with self._stored.edit() as stored:
            stored.rejected = [*stored.rejected, waiting.token][-REMEMBERED_REJECTIONS:]
        return Outcome(changed=True, notes=[f"`hive approve {request.item}` still works, if you change your mind"])

    async def _all(self, caller: Caller) -> Sequence[ApprovalRequest]:
        everything = [one for source in self._sources for one in await source()]
        return [one for one in everything if not (one.project and caller.project) or one.project == caller.project]

    async def waiting(self, caller: Caller) -> list[ApprovalRequest]:
        """All that has not been rejected."""
        return [one for one in await self._all(caller) if one.token not in self._stored.value.rejected]

    async def needs(self, caller: Caller) -> list[InboxItem]:
        return [
            need("approval", one.item, "", one.summary, shlex.join(["hive", "approve", one.item]))
            for one in await self.waiting(caller)
        ]

    async def _find(self, caller: Caller, item: str) -> ApprovalRequest:
        waiting = await self._all(caller)
        found = [one for one in waiting if one.item == item]
        found = found or [one for one in waiting if one.item.lower() in (item.lower(), f"server:{item.lower()}")]
        if len(found) > 1:
            raise HiveError(f"more than one {item} waits", "run this in the project that you mean")
        if not found:
            hint = nearest(item, (one.item for one in waiting), "see `hive approvals`")
            raise HiveError(f"{item} is not waiting for approval", hint)
        return found[0]


def _report(waiting: ApprovalRequest) -> Approval:
    return Approval(
        item=waiting.item,
        summary=waiting.summary,
        detail=waiting.detail,
        token=waiting.token,
        missing_secrets=list(waiting.missing_secrets),
    )
