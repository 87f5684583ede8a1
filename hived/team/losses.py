"""Telling people of what `core/log/memory.py` holds on to, and letting them decide about it."""

import functools
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from hive_protocol.draft import Draft
from hive_protocol.events import spell
from hive_protocol.projections import kept
from hive_protocol.registers import Write
from hived.api.caller import Caller
from hived.api.errors import HiveError, HiveWarning
from hived.api.team import SyncPeers
from hived.base.wording import counted, short
from hived.core.approvals.request import ApprovalRequest
from hived.core.core import Core
from hived.team.peers import Peers

RETRY_S = 5


class LogLosses:
    def __init__(self, core: Core, peers: Peers) -> None:
        self._writer = core.writer
        self._replica = core.writer.replica
        self._memory = core.writer.memory
        self._peers = peers

    async def remember(self) -> None:
        with suppress(HiveError):  # A full disk has its own warning.
            await self._memory.save()
        untold = [one.id for one in self._memory.kept() if one.id not in kept.undecided(self._replica.state)]
        if untold and not self._writer.refusal():
            await self._writer.append(lambda draft: [draft.append(kept.RestrictionKept(id)) for id in untold[:1000]])

    async def recover_own(self) -> float | None:
        """Whatever of its own commits the team has is here after one whole sync."""
        if not self._memory.lost_tips:
            return None
        with suppress(HiveError):
            synced = await self._peers.sync(Caller(), SyncPeers(timeout=RETRY_S))
            is_alone = not synced["unreachable"] and not synced["mailbox"]
            if synced["synced"] or (synced["mailbox"] and not synced["mailbox"]["problem"]) or is_alone:
                await self._writer.accept_loss(of_restrictions=False)
        return RETRY_S

    async def warnings(self, caller: Caller) -> list[HiveWarning]:
        found = [
            HiveWarning(
                "widened",
                f"{self._told(write)}; that is void since a removal, and stays in force on this device",
                f"an admin keeps it for the team with `hive approve {_item(write)}`, or drops it with `hive reject`",
            )
            for write in self._memory.kept()
        ]
        return found + ([refusal.warning("log-lost")] if (refusal := self._writer.loss()) else [])

    async def waiting(self) -> Iterable[ApprovalRequest]:
        requests = []
        if self._writer.loss():
            lost = counted(len(self._memory.lost_restrictions), "restriction")
            detail = f"This device's log has lost commits, with {lost} that it had in force. hive would go on without."
            requests.append(ApprovalRequest("log", "go on without what the log has lost", detail, self._go_on))
        if self._replica.membership.role(self._writer.key) == "admin":
            for write in self._memory.void_writes(kept.undecided(self._replica.state)):
                detail = (
                    f"{self._told(write)}.\nA removal has made that void. The devices that had it still enforce it.\n"
                    "Approving writes it again for the whole team, and rejecting drops it everywhere."
                )
                keep, drop = functools.partial(self._keep, write), functools.partial(self._settle, write, keeps=False)
                requests.append(ApprovalRequest(_item(write), f"keep what {self._told(write)}", detail, keep, drop))
        return requests

    def _told(self, write: Write[Any]) -> str:
        return f"{self._replica.membership.name_of(write.author)} {write.event.describe()}"

    async def _go_on(self, approver: Caller) -> list[str]:
        await self._writer.accept_loss(of_restrictions=True)
        return []

    async def _keep(self, write: Write[Any], approver: Caller) -> list[str]:
        await self._settle(write, keeps=True)
        return []

    async def _settle(self, write: Write[Any], *, keeps: bool) -> None:
        def settle(draft: Draft) -> None:
            self._writer.require_admin("decide about a void restriction")
            if keeps:
                draft.append(replace(write.event, replaces=()))
            draft.append(kept.RestrictionSettled(write.id))

        await self._writer.append(settle)


def _item(write: Write[Any]) -> str:
    return f"void:{short(spell(write.id))}"
