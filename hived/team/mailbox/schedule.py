"""When to look and when to push. Hosts limit pushes for a whole repository, so the team shares one allowance."""

import enum
import math
import random
from collections.abc import Mapping, Sequence

import trio

from hive_protocol.mailbox.reading import Bundle
from hived.core.log.log import now_ms

POLL_S = 30.0
HURRIED_POLL_S = 2.0
HURRY_S = 300.0
LONGEST_BACKOFF_S = 600.0
GATHER_S = 1.0
SPREAD_S = 1.5
"""Pushes spread over this long for each teammate: devices that get busy together must see each other's."""
ACTIVITY_S = 600.0
WINDOW_S = 60.0
PUSHES = 4
"""A team may push this often in a window. Two devices can take the last at once, and GitHub advises six."""


class Urgency(enum.IntEnum):
    MEMBERSHIP = 0
    STATE = 1
    RELAYED = 2
    """Another device's state, which that device will probably publish itself."""
    ACTIVITY = 3


class Schedule:
    def __init__(self) -> None:
        self._poll_s = -math.inf
        self._due_s: dict[Urgency, float] = {}
        self._hurry_until_s = -math.inf
        self._looked_s = -math.inf
        self._allowed_s = -math.inf
        self._retry_s = -math.inf
        self._failures = {"fetch": 0, "push": 0}
        self._pushes: dict[str, float] = {}
        self._sleep = trio.CancelScope()

    async def wait(self) -> None:
        with trio.CancelScope(deadline=self._next_s()) as self._sleep:
            await trio.sleep_forever()

    def _next_s(self) -> float:
        return min(self._poll_s, self._push_s())

    def _push_s(self) -> float:
        times = (s if urgency is Urgency.MEMBERSHIP else max(s, self._allowed_s) for urgency, s in self._due_s.items())
        return max(min(times, default=math.inf), self._retry_s)

    def look_now(self) -> None:
        self._poll_s = self._sleep.deadline = -math.inf

    def rest(self) -> None:
        """There is no mailbox to look at."""
        self._poll_s, self._due_s = math.inf, {}

    def hurry(self) -> None:
        """Someone is about to join, and waits."""
        self._hurry_until_s = trio.current_time() + HURRY_S
        self._poll_s = min(self._poll_s, trio.current_time() + HURRIED_POLL_S)
        self._sleep.deadline = self._next_s()

    def relax(self) -> None:
        self._hurry_until_s = -math.inf

    def expect(self, urgency: Urgency, teammates: int) -> None:
        """There is something to push."""
        spread_s = random.uniform(0, SPREAD_S * teammates)
        delay_s = (0, spread_s, 5 * GATHER_S + spread_s, ACTIVITY_S)[urgency] + GATHER_S
        self._due_s.setdefault(urgency, trio.current_time() + delay_s)
        self._sleep.deadline = self._next_s()

    def is_push_due(self) -> bool:
        return self._push_s() <= trio.current_time()

    def fetched(self, refs: Mapping[bytes, Sequence[Bundle]], own: bytes) -> None:
        """Count the team's pushes. Whatever its clock says, each came between the last look and this one."""
        now_s, wall_ms = trio.current_time(), now_ms()
        seen = {b.name: (wall_ms - b.index.time_ms) / 1000 for chain in refs.values() for b in chain if b.index}
        self._pushes = {name: s for name, s in self._pushes.items() if name in seen or s > now_s - WINDOW_S}
        for name, age_s in seen.items():
            self._pushes.setdefault(name, min(max(now_s - age_s, self._looked_s), now_s))
        latest = sorted(self._pushes.values())[-PUSHES:]
        if len(latest) == PUSHES:
            # Whoever has not pushed for longest goes first.
            last_s = {device: self._pushes.get(chain[0].name, -math.inf) for device, chain in refs.items()}
            ahead = sum(pushed_s < last_s.get(own, -math.inf) for pushed_s in last_s.values())
            self._allowed_s = latest[0] + WINDOW_S + SPREAD_S * (ahead + random.random())
        self._looked_s, self._failures["fetch"] = now_s, 0
        self._retry_s = self._retry_s if self._failures["push"] else -math.inf
        self._poll_s = now_s + (HURRIED_POLL_S if now_s < self._hurry_until_s else POLL_S) * random.uniform(0.8, 1.2)

    def settled(self) -> None:
        """Nothing that was expected is left to push."""
        self._due_s, self._failures["push"], self._retry_s = {}, 0, -math.inf

    def failed(self, step: str) -> None:
        self._failures[step] += 1
        backoff_s = min(POLL_S / 8 * 2 ** min(self._failures[step], 16), LONGEST_BACKOFF_S)
        self._retry_s = trio.current_time() + backoff_s * random.uniform(0.8, 1.2)
        if step == "fetch":
            self._poll_s = self._retry_s
