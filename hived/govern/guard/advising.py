"""Telling an agent something beside one of its calls, and only once."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress

from hived.api.errors import HiveError
from hived.core.device.private import PrivateStore
from hived.policy.actions import Advice, Attempt

REMEMBERED = 4096
AT_ONCE = 10


class Adviser:
    def __init__(self, private: PrivateStore, sources: Sequence[Advice]) -> None:
        self._private = private
        self._sources = sources
        self._told = private.table("told", bool)

    async def news(self, attempt: Attempt) -> list[str]:
        """Advice never stops a call, not even by failing."""
        agent, fresh = (attempt.caller.agent and attempt.caller.agent.id) or attempt.thread, dict[str, str]()
        with suppress(HiveError, OSError, ValueError):
            texts = [text for source in self._sources for text in await source(attempt)]
            keyed = {hashlib.sha256(ascii((agent, text)).encode()).hexdigest()[:24]: text for text in texts}
            if keyed.keys() - self._told.keys():
                async with self._private.transaction():
                    fresh = dict([pair for pair in keyed.items() if pair[0] not in self._told][:AT_ONCE])
                    await self._told.put(dict.fromkeys(list(self._told)[:-REMEMBERED]) | dict.fromkeys(fresh, True))
        return list(fresh.values())
