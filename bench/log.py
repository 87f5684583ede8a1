"""The log's commit path and replay, beside a bare fsync and the `eventsourcing` package on SQLite.

Both sides record the same change (a trust level for one of 200 tools), durably, and end with the
same table in memory. hive also validates, hashes and signs.
"""

import itertools
import os
from collections.abc import Iterator
from pathlib import Path

from eventsourcing.application import Application
from eventsourcing.domain import Aggregate, event

from bench.measure import Figure, at_least, at_most, interleaved, medians
from hive_protocol.draft import Draft
from hive_protocol.projections.trust import Level, TrustChanged
from hived import client
from hived.device import keys
from hived.device.paths import Home
from hived.log.log import Log

TOOLS = 200
BATCH = 256
BATCHES = 200
SINGLES = 2000
LEVELS: tuple[Level, ...] = ("allow", "ask", "deny")

flush = getattr(os, "fdatasync", os.fsync)


def changes() -> Iterator[tuple[str, Level]]:
    return ((f"tool{number % TOOLS}", LEVELS[number % 3]) for number in itertools.count())


class Workspace(Aggregate):
    def __init__(self) -> None:
        self.trust: dict[tuple[str, str, str | None], str] = {}

    @event("TrustChanged")
    def set_trust(self, server: str, tool: str, session: str | None, level: str) -> None:
        self.trust[server, tool, session] = level


class Peer:
    def __init__(self, path: Path) -> None:
        self.env = {"PERSISTENCE_MODULE": "eventsourcing.sqlite", "SQLITE_DBNAME": str(path)}
        self.application, self.workspace, self.changes = Application(self.env), Workspace(), changes()
        self.application.save(self.workspace)

    def append(self, count: int) -> None:
        for tool, level in itertools.islice(self.changes, count):
            self.workspace.set_trust("git", tool, None, level)
        self.application.save(self.workspace)

    def replay(self) -> None:
        application = Application(self.env)
        assert len(application.repository.get(self.workspace.id).trust) == TOOLS
        application.close()


class Hive:
    def __init__(self, path: Path) -> None:
        self.folder = Home(path).folder(client.init(hub=True, home=path)["workspace"])
        self.identity, self.log, self.changes = keys.load(self.folder.key), Log.open(self.folder), changes()

    def append(self, count: int) -> None:
        def command(draft: Draft) -> None:
            for tool, level in itertools.islice(self.changes, count):
                draft.append(TrustChanged("git", tool, None, level))

        self.log.append(self.identity, command)

    def replay(self) -> None:
        with Log.open(self.folder) as log:
            assert not log.snapshot_position and len(log.replica.state.tables["trust"]) == TOOLS


def run(scratch: Path) -> Iterator[Figure]:
    yield from single(scratch)
    yield from batched(scratch)


def single(scratch: Path) -> Iterator[Figure]:
    hive, peer, through = Hive(scratch / "single"), Peer(scratch / "single.db"), changes()
    client.init(scratch, home=scratch / "daemon")
    hive.append(1)
    payload = bytes(next(hive.log.store.rows(descending=True)).stored.commit.packed.size)

    def bare() -> None:
        file.write(payload)
        flush(file.fileno())

    with (scratch / "bare").open("wb", buffering=0) as file, client.connect(scratch, home=scratch / "daemon") as daemon:
        try:
            daemon.add_server("git", {"command": "git-server"})
            contenders = {
                "bare write and fdatasync": bare,
                "hive": lambda: hive.append(1),
                "eventsourcing": lambda: peer.append(1),
                "hive, through the daemon": lambda: daemon.set_trust("git", *next(through)),
            }
            seconds = medians(interleaved(contenders, SINGLES // 20, burst=20))
        finally:
            daemon.down()
    yield from (Figure(f"single append: {name}", value * 1e6, "us") for name, value in seconds.items())
    yield at_most("single append: hive over bare", seconds["hive"] / seconds["bare write and fdatasync"], 2)
    replay = medians(interleaved({"hive": hive.replay, "eventsourcing": peer.replay}, 5))
    yield Figure("replay of one-event commits: hive over eventsourcing", replay["eventsourcing"] / replay["hive"], "x")


def batched(scratch: Path) -> Iterator[Figure]:
    hive, peer = Hive(scratch / "batched"), Peer(scratch / "batched.db")
    append = {"hive": lambda: hive.append(BATCH), "eventsourcing": lambda: peer.append(BATCH)}
    replay = {"hive": hive.replay, "eventsourcing": peer.replay}
    for title, contenders, rounds, events, target in (
        (f"append in batches of {BATCH}", append, BATCHES - 1, BATCH, 5),
        (f"replay of {BATCH * BATCHES:,} events", replay, 5, BATCH * BATCHES, 10),
    ):
        seconds = medians(interleaved(contenders, rounds))
        yield from (Figure(f"{title}: {name}", events / value, "events/s") for name, value in seconds.items())
        yield at_least(f"{title}: hive over eventsourcing", seconds["eventsourcing"] / seconds["hive"], target)
