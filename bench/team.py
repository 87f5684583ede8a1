"""The history that teams have: one event a commit, by 20 authors, and 98% of it calls."""

import functools
import itertools
import threading
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

import psutil

from bench.measure import Figure, durations, interleaved, rates, ratio, timed
from bench.rivals import EventSourcing, in_node
from bench.sync import Joins
from bench.workload import AUTHORS, as_json, fill_team, team_events
from hive_protocol.commit import PURPOSE
from hive_protocol.keys import is_signed
from hived.core.log.log import Log
from hived.core.log.store import Store
from tests.support.sandbox import own_team
from tests.support.team import Teammate

AUTOBASE_EVENTS = 2000
"""Autobase's 20 writers share one process here, and each applies every event."""


def run(scratch: Path, quick: bool) -> Iterator[Figure]:
    commits, rounds = (4000, 1) if quick else (40_000, 3)
    records = [as_json(event) for _, _, event in itertools.islice(team_events(), commits)]
    with (
        own_team(scratch / "short") as team,
        in_node("hypercore", scratch / "a", records) as served,
        in_node("hypercore", scratch / "b") as fetching,
    ):
        joins = Joins(team, rounds, functools.partial(fill_team, commits=commits))
        served.do("append", 1, commits)
        contenders = {"hive": joins.turn, "Hypercore": fetching.contender("catchUp", served.do("serve"))}
        seconds = interleaved(contenders, rounds, warm_up=False)
        yield from rates(f"catch-up, {commits:,} commits", seconds, commits)
        yield ratio("catch-up rate, over Hypercore", seconds["Hypercore"], seconds["hive"], at_least=2.2)
        yield Figure("on the wire, one event a commit", joins.sent_bytes / commits, "bytes/event")
        yield from verifying(joins.source, rounds)
        yield from replaying(joins.source, EventSourcing(scratch / "rival.db", records), commits, rounds)
    if not quick:
        yield from a_year(scratch / "long", 10 * commits, [one / commits for one in seconds["hive"]])
        yield from against_autobase(scratch, records[:AUTOBASE_EVENTS], rounds)


def verifying(device: Teammate, rounds: int) -> Iterator[Figure]:
    with closing(Store(device.folder.database)) as store:
        commits = (row.commit for row in store.rows())
        signed = [(one.header.author, PURPOSE + one.packed.header, one.packed.signature) for one in commits]
    contenders = {
        "hive verify": timed(lambda: device.run("verify")),
        "its signatures alone": timed(lambda: all(itertools.starmap(is_signed, signed))),
    }
    seconds = interleaved(contenders, rounds, warm_up=False)
    yield from durations(f"{len(signed):,} commits", seconds)
    yield ratio("hive verify, over its signatures on one core", *seconds.values(), at_most=1.5)


def replaying(device: Teammate, rival: EventSourcing, commits: int, rounds: int) -> Iterator[Figure]:
    def replay() -> None:
        with Log.open(device.folder) as log:
            assert not log.snapshot_position and log.replica.graph.commits > commits

    device.down()
    device.folder.snapshot.unlink()
    rival.append(commits)
    seconds = interleaved({"eventsourcing": timed(rival.replay), "hive": timed(replay)}, rounds)
    yield from rates(f"replay, {commits:,} commits", seconds, commits)
    yield ratio("replay rate, over eventsourcing", *seconds.values(), at_least=2.5)


def a_year(folder: Path, commits: int, each_in_a_tenth: list[float]) -> Iterator[Figure]:
    with own_team(folder) as team:
        joins = Joins(team, 1, functools.partial(fill_team, commits=commits))
        seconds, source = joins.turn(), joins.source
        yield Figure(f"joining {commits:,} commits", seconds[0], "s")
        title = f"time for each commit, {commits:,} over {commits // 10:,}"
        yield ratio(title, [seconds[0] / commits], each_in_a_tenth, at_most=1.1)
        yield Figure("bytes written to join, over the database's size", joins.written or None, "x", at_most=3)
        last = source.last("trust.changed").id
        source.down()
        peak = peak_bytes(source, lambda: source.run("status", "--at", last))
        yield Figure(f"hive status --at, peak memory at {commits:,} commits", peak / 1e6, "MB", at_most=150)


def peak_bytes(device: Teammate, work: Callable[[], object]) -> int:
    daemon, peak = psutil.Process(device.status()["pid"]), 0
    (working := threading.Thread(target=work)).start()
    while working.is_alive():
        peak = max(peak, daemon.memory_info().rss)
        working.join(0.01)
    return peak


def against_autobase(scratch: Path, records: list[dict], rounds: int) -> Iterator[Figure]:
    with (
        own_team(scratch / "few") as team,
        in_node("autobase", scratch / "c", records) as served,
        in_node("autobase", scratch / "d") as fetching,
    ):
        joins = Joins(team, rounds, functools.partial(fill_team, commits=len(records)))
        source = served.do("serve", AUTHORS, len(records))
        contenders = {
            "hive": joins.turn,
            "Autobase": fetching.contender("catchUp", source, False),
            "Autobase, fast-forward": fetching.contender("catchUp", source, True),
        }
        seconds = interleaved(contenders, rounds, warm_up=False)
    yield from rates(f"catch-up from {AUTHORS} writers, {len(records):,} commits", seconds, len(records))
    for name in list(contenders)[1:]:
        yield ratio(f"catch-up rate, over {name}", seconds[name], seconds["hive"])
