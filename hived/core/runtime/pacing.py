"""Spreading work over time: in slices, at a rate, or with a backoff."""

import time
from collections.abc import Iterable
from typing import TypeVar

import trio

T = TypeVar("T")

SLICE_S = 0.001
TURNS_A_PAUSE = 3
"""A tool call passes through this many tasks on each of its ways, and should not wait a slice for each."""


async def paced(steps: Iterable[T | None]) -> list[T]:
    """Run long work in slices, so that other tasks keep their latency. Returns all that is not None."""
    results, deadline = [], trio.current_time() + SLICE_S
    for step in steps:
        if step is not None:
            results.append(step)
        if trio.current_time() > deadline:
            for _ in range(TURNS_A_PAUSE):
                await trio.lowlevel.checkpoint()
            deadline = trio.current_time() + SLICE_S
    return results


class Allowance:
    """An allowance permits so many of something each second, with one second's worth in hand."""

    def __init__(self, each_second: float) -> None:
        self._each_second = self._left = each_second
        self._at_s = time.monotonic()

    def take(self, count: float = 1) -> bool:
        now_s = time.monotonic()
        self._left = min(self._each_second, self._left + (now_s - self._at_s) * self._each_second)
        self._at_s = now_s
        if self._left <= 0:
            return False
        self._left -= count
        return True


class Backoff:
    """Waits that double."""

    def __init__(self, first_s: float, longest_s: float) -> None:
        self._first_s = self._next_s = first_s
        self._longest_s = longest_s

    def next_s(self) -> float:
        wait_s, self._next_s = self._next_s, min(2 * self._next_s, self._longest_s)
        return wait_s

    def reset(self) -> None:
        self._next_s = self._first_s
