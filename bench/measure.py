"""Timing contenders in turns, so that a busy moment on the machine hits all of them alike."""

import statistics
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple


class Figure(NamedTuple):
    name: str
    value: float
    unit: str
    target: str = ""
    met: bool | None = None


def interleaved(contenders: Mapping[str, Callable[[], object]], rounds: int, burst: int = 1) -> dict[str, list[float]]:
    """The seconds that each call took. Each round calls each contender `burst` times, in rotating order."""
    names = list(contenders)
    seconds: dict[str, list[float]] = {name: [] for name in names}
    for number in range(rounds + 1):
        turn = number % len(names)
        for name in names[turn:] + names[:turn]:
            for _ in range(burst):
                started = time.perf_counter()
                contenders[name]()
                if number:  # the first round warms up
                    seconds[name].append(time.perf_counter() - started)
    return seconds


def medians(seconds: Mapping[str, list[float]]) -> dict[str, float]:
    return {name: statistics.median(samples) for name, samples in seconds.items()}


def at_most(name: str, value: float, limit: float, unit: str = "x") -> Figure:
    return Figure(name, value, unit, f"at most {limit:g}", value <= limit)


def at_least(name: str, value: float, limit: float, unit: str = "x") -> Figure:
    return Figure(name, value, unit, f"at least {limit:g}", value >= limit)
