"""Appending and replaying. hive validates, signs, makes an fsync and folds each commit into its state."""

import itertools
import os
from collections.abc import Iterator
from pathlib import Path

from bench.inside import Inside
from bench.measure import Figure, durations, interleaved, rates, ratio, timed
from bench.rivals import EventSourcing, in_node, redis_appends
from bench.workload import BATCH, CHANGES, appending
from hived import client
from hived.base.paths import Folder, Home
from hived.core.device import keys
from hived.core.log.log import Log
from tests.support.sandbox import own_team

WRITERS = 64
flush = getattr(os, "fdatasync", os.fsync)


def new_device(home: Path) -> Folder:
    return Home(home).folder(client.init(hub=True, home=home)["workspace"])


class Library:
    def __init__(self, home: Path) -> None:
        self.folder = new_device(home)
        self.log, self._identity = Log.open(self.folder), keys.load(self.folder.key)
        self._changes = itertools.cycle(CHANGES)

    def append(self, count: int) -> None:
        self.log.append(self._identity, appending(self._changes, count))

    def replay(self) -> None:
        with Log.open(self.folder) as log:
            assert not log.snapshot_position and log.replica.graph == self.log.replica.graph

    def close(self) -> float:
        """Returns the bytes on disk for each event."""
        self.log.store.close()
        return self.folder.database.stat().st_size / self.log.replica.graph.events


def run(scratch: Path, quick: bool) -> Iterator[Figure]:
    yield from single(scratch, 6 if quick else 40)
    yield from through_the_daemon(scratch, 6 if quick else 40)
    yield from batched(scratch, 4 if quick else 20)


def single(scratch: Path, rounds: int) -> Iterator[Figure]:
    hive, rival, turn = Library(scratch / "single"), EventSourcing(scratch / "single.db"), 50
    hive.append(1)
    payload = bytes(next(hive.log.store.rows(descending=True)).stored.commit.packed.size)
    with (
        (scratch / "bare").open("wb", buffering=0) as file,
        in_node("hypercore", scratch / "single-core") as core,
    ):
        daemon = Inside(new_device(scratch / "writer"))
        contenders = {
            "bare write and fdatasync": timed(lambda: (file.write(payload), flush(file.fileno())), turn),
            "hive": timed(lambda: hive.append(1), turn),
            "hive's writer": lambda: daemon.appends(turn),
            f"hive's writer, {WRITERS} tasks": lambda: daemon.concurrent_appends(WRITERS, 10),
            "eventsourcing": timed(lambda: rival.append(1), turn),
            "Hypercore": core.contender("append", 1, turn),
        }
        seconds = interleaved(contenders, rounds)
    bare, own, writer, shared, eventsourcing, hyper = seconds.values()
    yield from durations("one append", seconds)
    yield ratio("one append, over bare", own, bare, at_most=2)
    yield ratio("one append, over eventsourcing", own, eventsourcing, at_most=1)
    yield ratio("one append, over Hypercore", own, hyper, at_most=1)
    yield ratio("one append through the writer, over the log alone", writer, own, at_most=1.4)
    yield ratio(f"rate of {WRITERS} writers, over one", writer, shared, at_least=10)
    replay = interleaved({"hive": timed(hive.replay), "eventsourcing": timed(rival.replay)}, 3)
    yield ratio("replay rate of one-setting commits, over eventsourcing", replay["eventsourcing"], replay["hive"])
    yield Figure("on disk, one event a commit", hive.close(), "bytes/event")


def through_the_daemon(scratch: Path, rounds: int) -> Iterator[Figure]:
    """What a program sees: a request over a socket, and the reply once the event is durable."""
    with own_team(scratch / "team") as team, redis_appends(scratch, turn := 50) as rival:
        (laptop,), levels = team("laptop"), itertools.cycle(["ask", "deny"])
        laptop.add_server("git", {"command": "git-server"})
        own = timed(lambda: laptop.set_trust("git", "reset", next(levels)), turn)
        seconds = interleaved({"hive": own, "Redis": rival}, rounds)
    yield from durations("a client's append", seconds)
    yield ratio("a client's append, over Redis", *seconds.values(), at_most=2.8)


def batched(scratch: Path, rounds: int) -> Iterator[Figure]:
    hive, rival, turn = Library(scratch / "batched"), EventSourcing(scratch / "batched.db"), 10
    with in_node("hypercore", scratch / "batched-core") as core:
        contenders = {
            "hive": timed(lambda: hive.append(BATCH), turn),
            "eventsourcing": timed(lambda: rival.append(BATCH), turn),
            "Hypercore": core.contender("append", BATCH, turn),
        }
        seconds = interleaved(contenders, rounds)
    yield from rates(f"batches of {BATCH}", seconds, BATCH)
    yield ratio("batch rate, over eventsourcing", seconds["eventsourcing"], seconds["hive"], at_least=5)
    yield ratio("batch rate, over Hypercore", seconds["Hypercore"], seconds["hive"], at_least=2)
    seconds = interleaved({"hive": timed(hive.replay), "eventsourcing": timed(rival.replay)}, rounds // 4 + 1)
    yield from rates("replay", seconds, (rounds + 1) * turn * BATCH)
    yield ratio("replay rate, batched, over eventsourcing", seconds["eventsourcing"], seconds["hive"], at_least=12)
    yield Figure("on disk, batched", hive.close(), "bytes/event")
