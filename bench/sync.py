"""A new peer catching up, and one event reaching a peer. Both sides talk encrypted TCP on loopback."""

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil

from bench.inside import Inside
from bench.measure import Figure, Samples, durations, interleaved, percentile, rates, ratio, timed
from bench.rivals import in_node
from bench.workload import BATCH, fill
from hived.base.paths import Folder
from tests.support.sandbox import own_team
from tests.support.team import Team


def run(scratch: Path, quick: bool) -> Iterator[Figure]:
    yield from batched(scratch / "batched", 40 if quick else 400, 1 if quick else 5)
    yield from latency(scratch / "latency", 2 if quick else 10)


def on_loopback() -> int:
    counters = psutil.net_io_counters(pernic=True)
    return (counters.get("lo") or counters["lo0"]).bytes_sent


class Joins:
    """A source with a history, and members that have yet to fetch it, one for each turn."""

    def __init__(self, team: Team, turns: int, add_history: Callable[[Folder], None]) -> None:
        self.source, *self._newcomers = team("source", *(f"new-{number}" for number in range(turns)))
        team.converged()
        for member in team.members:
            member.down()
        add_history(self.source.folder)
        self._address = self.source.listen("localhost:0")["listen"]
        self.source.run("audit")  # waits for its index, which it would otherwise build meanwhile
        self.sent_bytes = 0
        self.written = 0.0
        """What the last newcomer wrote to disk, over the size of its database."""

    def turn(self) -> Samples:
        """The newcomer's daemon is running already, as a rival's process is. This covers dialling and all after it."""
        status = (newcomer := self._newcomers.pop()).status()
        assert status["events"] < 100  # it knows only the old address
        daemon, before = psutil.Process(status["pid"]), on_loopback()
        seconds = timed(lambda: (newcomer.add_peer(self._address), newcomer.sync(timeout=600)))()
        self.sent_bytes = on_loopback() - before
        written = daemon.io_counters().write_bytes if psutil.LINUX else 0
        assert newcomer.status()["digest"] == self.source.status()["digest"]
        newcomer.down()
        self.written = written / newcomer.folder.database.stat().st_size
        return seconds


def batched(folder: Path, commits: int, rounds: int) -> Iterator[Figure]:
    with (
        own_team(folder) as team,
        in_node("hypercore", folder / "a") as served,
        in_node("hypercore", folder / "b") as fetching,
    ):
        joins = Joins(team, rounds, lambda source: fill(source, commits, BATCH))
        served.do("append", BATCH, commits)
        contenders = {"hive": joins.turn, "Hypercore": fetching.contender("catchUp", served.do("serve"))}
        seconds = interleaved(contenders, rounds, warm_up=False)
    yield from rates("catch-up, batched", seconds, commits * BATCH)
    yield ratio("catch-up rate, batched, over Hypercore", seconds["Hypercore"], seconds["hive"], at_least=16)
    yield Figure("on the wire, batched", joins.sent_bytes / (commits * BATCH), "bytes/event")


def latency(folder: Path, rounds: int) -> Iterator[Figure]:
    with own_team(folder) as team, in_node("hypercore", folder / "core") as core:
        source, peer = team("source", "peer")
        source.add_server("git", {"command": "git-server"})
        team.converged()
        events, levels = peer.events(last=1, follow=True), itertools.cycle(["ask", "deny"])
        next(events)
        whole = timed(lambda: (source.set_trust("git", "reset", next(levels)), next(events)), 100 * rounds)()
        for member in team.members:
            member.down()
        pair = Inside(source.folder, peer.folder)
        contenders = {
            "hive": lambda: pair.appends_reaching_the_peer(100),
            "Hypercore": core.contender("reachPeer", 100),
        }
        seconds = interleaved(contenders, rounds) | {"hive, client to client through two daemons": whole}
    yield from durations("append to visible on a peer", seconds)
    yield from durations("append to visible, p99", {n: s and [percentile(s, 99)] for n, s in seconds.items()})
    yield ratio("append to visible, over Hypercore", seconds["hive"], seconds["Hypercore"], at_most=1)
