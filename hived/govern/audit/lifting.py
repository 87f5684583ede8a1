"""Telling a person when someone else lifts a restriction that they had set."""

from typing import Any

from hive_protocol.events import spell
from hive_protocol.registers import Write
from hived.base.wording import short
from hived.core.core import Core
from hived.core.device.notices import OwnerNotice
from hived.core.log.memory import restrictions


class Lifting:
    def __init__(self, core: Core) -> None:
        self._replica = core.writer.replica
        self._key = core.writer.key
        self._people = core.people
        self._notices = core.device.notices
        self._own: list[Write[Any]] = [one for one in restrictions(self._replica.state) if one.author == self._key]

    async def notice(self) -> None:
        """The first list is made before any peer is heard, so nothing is missed across a restart."""
        state, devices, found = self._replica.state, self._people().devices(self._key), {}
        for own in self._own:
            for now in state.live(own.event.table, own.event.key(own.author))[:1]:
                is_weaker = not now.event.restricts() or now.event.precedence() < own.event.precedence()
                if now.author.hex() not in devices and is_weaker:
                    summary = (
                        f"{now.event.describe()}, after you {own.event.describe()}; "
                        f"`hive undo {short(spell(now.id))}` puts it back"
                    )
                    found[spell(now.id)] = OwnerNotice(
                        "lifted", now.time_ms, self._people().name_of(now.author), summary
                    )
        await self._notices.post(found)
        self._own = [write for write in restrictions(self._replica.state) if write.author.hex() in devices]
