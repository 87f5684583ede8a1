"""Judging a call once, though several hooks bring it: a user's, the system's, a project's, or another program's."""

import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

import trio

from hived.clients.agents.hooking import HookVerdict

REMEMBERED_S = 5


@dataclass
class _Judged:
    sources: set[str]
    verdict: HookVerdict = field(default_factory=lambda: HookVerdict("deny", "hive: this call was withdrawn"))
    ready: trio.Event = field(default_factory=trio.Event)
    until_s: float = math.inf


class Repeats:
    def __init__(self) -> None:
        self._by_call: dict[object, _Judged] = {}

    async def once(self, call: object, source: str, judge: Callable[[], Awaitable[HookVerdict]]) -> HookVerdict:
        """When the same hook brings the same call again, that is a new call."""
        now_s = trio.current_time()
        while self._by_call and self._by_call[oldest := next(iter(self._by_call))].until_s < now_s:
            del self._by_call[oldest]
        if (judged := self._by_call.get(call)) and source not in judged.sources and now_s < judged.until_s:
            judged.sources.add(source)
            await judged.ready.wait()
            return judged.verdict if judged.verdict.level != "allow" else HookVerdict("allow")
        self._by_call.pop(call, None)
        judged = self._by_call[call] = _Judged({source})
        try:
            judged.verdict = await judge()
        finally:
            judged.until_s = trio.current_time() + REMEMBERED_S
            judged.ready.set()
        return judged.verdict
