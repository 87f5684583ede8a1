"""Timing contenders in turns, so that a busy moment on the machine hits all of them alike."""

import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

Samples = Sequence[float]
Contender = Callable[[], Samples]
"""Takes one turn, and returns the seconds that each thing in it took."""


class Figure(NamedTuple):
    name: str
    value: float | None
    """None if it was skipped."""
    unit: str
    quartiles: tuple[float, float] | None = None
    at_most: float | None = None
    at_least: float | None = None

    @property
    def verdict(self) -> str:
        if self.value is not None and self.at_most:
            return f"at most {self.at_most:g}: {'met' if self.value <= self.at_most else 'MISSED'}"
        if self.value is not None and self.at_least:
            return f"at least {self.at_least:g}: {'met' if self.value >= self.at_least else 'MISSED'}"
        return ""


def timed(call: Callable[[], object], times: int = 1) -> Contender:
    def turn() -> Samples:
        samples = []
        for _ in range(times):
            started = time.perf_counter()
            call()
            samples.append(time.perf_counter() - started)
        return samples

    return turn


def interleaved(contenders: Mapping[str, Contender | None], rounds: int, *, warm_up: bool = True) -> dict[str, Samples]:
    """Each round gives each contender a turn, in rotating order. One that is None gets no samples."""
    names = [name for name, contender in contenders.items() if contender]
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    for number in range(-warm_up, rounds):
        for name in names[number % len(names) :] + names[: number % len(names)]:
            samples = contenders[name]()
            seconds[name] += samples if number >= 0 else []
    return seconds


def percentile(samples: Samples, percent: float) -> float:
    return sorted(samples)[min(len(samples) - 1, int(len(samples) * percent / 100))]


def durations(title: str, seconds: Mapping[str, Samples]) -> Iterator[Figure]:
    return _medians(title, {name: [s * 1000 for s in samples] for name, samples in seconds.items()}, "ms")


def rates(title: str, seconds: Mapping[str, Samples], events: int) -> Iterator[Figure]:
    return _medians(title, {name: [events / s for s in samples] for name, samples in seconds.items()}, "events/s")


def ratio(name: str, above: Samples, below: Samples, **target: float) -> Figure:
    return Figure(name, statistics.median(above) / statistics.median(below) if above and below else None, "x", **target)


def _medians(title: str, values: Mapping[str, Samples], unit: str) -> Iterator[Figure]:
    for name, samples in values.items():
        quartiles = (percentile(samples, 25), percentile(samples, 75)) if samples else None
        yield Figure(f"{title}: {name}", statistics.median(samples) if samples else None, unit, quartiles)
