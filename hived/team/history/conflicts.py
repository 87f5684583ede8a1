"""Writes and conflicts, as people read them."""

from typing import Any

from hive_protocol.events import spell
from hive_protocol.membership import Membership
from hive_protocol.registers import Write
from hive_protocol.replica import Replica
from hived.api.caller import Caller
from hived.api.history import Change, Conflict, ListConflicts
from hived.core.log.feed import iso_time
from hived.core.log.writer import Writer


def change(write: Write[Any], membership: Membership) -> Change:
    return Change(
        id=spell(write.id),
        author=membership.name_of(write.author),
        time=iso_time(write.time_ms),
        summary=write.event.describe(),
    )


def conflicts(replica: Replica) -> list[Conflict]:
    found = (
        Conflict(
            subject=winner.event.subject(),
            all_hold=winner.event.all_hold,
            winner=change(winner, replica.membership),
            losers=[
                change(other, replica.membership) for other in others if other.event.meaning() != winner.event.meaning()
            ],
        )
        for winner, *others in replica.state.conflicts()
    )
    return sorted(found, key=lambda conflict: (conflict["subject"], conflict["winner"]["id"]))


class ConflictListing:
    def __init__(self, writer: Writer) -> None:
        self._replica = writer.replica

    @ListConflicts.handler
    async def list_conflicts(self, caller: Caller, request: ListConflicts) -> list[Conflict]:
        return conflicts(self._replica)
