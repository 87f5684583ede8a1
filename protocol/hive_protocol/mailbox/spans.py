"""Which commits a bundle holds, in a few bytes, and arithmetic on that."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from hive_protocol.commit import Commit
from hive_protocol.graph import Place, Span
from hive_protocol.replica import Replica

Runs = dict[bytes, int]
"""This maps the last commit of each unbroken stretch of one author's chain to its length, and names no lane."""


def extend(runs: Runs, commit: Commit) -> None:
    runs[commit.id] = runs.pop(commit.header.prev or b"", 0) + 1


def spans_of(replica: Replica, runs: Runs) -> list[Span] | None:
    """None while some of it is not stored."""
    spans = []
    for last, length in runs.items():
        place: Place | None = replica.place_of(last)
        if place is None:
            return None
        after = place.seq - length
        while place and place.seq > after:
            spans.append(replica.graph.span(place.lane, after, place.seq))
            place = replica.graph.lanes[place.lane].base
    return spans


def without(spans: Iterable[Span], holes: Iterable[Span]) -> list[Span]:
    by_lane = defaultdict(list)
    for hole in sorted(holes, key=lambda hole: hole.after):
        by_lane[hole.lane].append(hole)
    return [rest for span in spans for rest in _around(span, by_lane[span.lane])]


def _around(span: Span, holes: list[Span]) -> Iterator[Span]:
    after = span.after
    for hole in holes:
        if after < (until := min(hole.after, span.until)):
            yield Span(span.lane, after, until)
        after = max(after, hole.until)
    if after < span.until:
        yield Span(span.lane, after, span.until)
