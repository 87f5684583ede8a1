"""`hive approvals`, `approve` and `reject`."""

from collections.abc import Sequence

from msgspec import Struct

from hived import reports
from hived.api.errors import ConfirmationError, HiveError, nearest
from hived.commands import Caller, Who, command
from hived.core.approvals.announcing import announce
from hived.core.approvals.request import ApprovalRequest, ApprovalSource
from hived.core.device.device import Device
from hived.core.tmux import Tmux
from hived.core.wording import counted

SETTLE_S = 0.2
REMEMBERED_REJECTIONS = 1024


class _Stored(Struct):
    rejected: list[str] = []


class Approvals:
    def __init__(self, device: Device, tmux: Tmux) -> None:
        self.sources: list[ApprovalSource] = []
        self._pulse = device.pulse
        self._stored = device.document("approvals", _Stored)
        self._tmux = tmux

    async def run(self) -> None:
        announced: set[str] = set()
        async for _ in self._pulse.beats(SETTLE_S):
            waiting = self._open(Caller())
            fresh = [one for one in waiting if one.token not in announced]
            announced = {one.token for one in waiting}
            if len(fresh) == 1:
                await announce(self._tmux, f"{fresh[0].summary}: hive approve {fresh[0].item}")
            elif fresh:
                await announce(self._tmux, f"{counted(len(fresh), 'thing')} wait for `hive approve`")

    @command("approvals", Who.ANYONE)
    async def approvals(self, caller: Caller) -> list[reports.Approval]:
        return [_report(one) for one in self._open(caller)]

    @command("approval", Who.ANYONE)
    async def approval(self, caller: Caller, *, item: str) -> reports.Approval:
        return _report(self._find(caller, item))

    @command("approve")
    async def approve(
        self, caller: Caller, *, item: str, token: str | None = None, yes: bool = False
    ) -> reports.Outcome:
        waiting = self._find(caller, item)
        if token and token != waiting.token:
            raise HiveError(f"{item} has changed since it was shown", f"run `hive approve {item}` again")
        if not token and not yes:
            raise ConfirmationError(f"approving {item} needs confirmation", preview=waiting.detail)
        return reports.Outcome(changed=True, notes=await waiting.grant(caller.folder))

    @command("reject")
    async def reject(self, caller: Caller, *, item: str) -> reports.Outcome:
        waiting = self._find(caller, item)
        if waiting.refuse:
            waiting.refuse()
            return reports.Outcome(changed=True, notes=[])
        with self._stored.edit() as stored:
            stored.rejected = [*stored.rejected, waiting.token][-REMEMBERED_REJECTIONS:]
        return reports.Outcome(changed=True, notes=[f"`hive approve {item}` still works, if you change your mind"])

    def _all(self, caller: Caller) -> Sequence[ApprovalRequest]:
        everything = (one for source in self.sources for one in source())
        return [one for one in everything if not (one.project and caller.project) or one.project == caller.project]

    def _open(self, caller: Caller) -> list[ApprovalRequest]:
        return [one for one in self._all(caller) if one.token not in self._stored.value.rejected]

    def _find(self, caller: Caller, item: str) -> ApprovalRequest:
        waiting = self._all(caller)
        found = [one for one in waiting if one.item == item]
        found = found or [one for one in waiting if one.item.lower() in (item.lower(), f"server:{item.lower()}")]
        if len(found) > 1:
            raise HiveError(f"more than one {item} waits", "run this in the project that you mean")
        if not found:
            hint = nearest(item, (one.item for one in waiting), "see `hive approvals`")
            raise HiveError(f"{item} is not waiting for approval", hint)
        return found[0]


def _report(waiting: ApprovalRequest) -> reports.Approval:
    return reports.Approval(
        item=waiting.item,
        summary=waiting.summary,
        detail=waiting.detail,
        token=waiting.token,
        missing_secrets=list(waiting.missing_secrets),
    )
