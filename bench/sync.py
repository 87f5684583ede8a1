"""A new peer catching up, and one event reaching a peer. Both sides talk encrypted TCP on loopback."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import psutil

from bench.inside import Inside
from bench.measure import Figure, Samples, durations, interleaved, percentile, rates, ratio, timed
from bench.rivals import hypercore
from bench.workload import fill
from tests.support.sandbox import own_team
from tests.support.team import Teammate


def run(scratch: Path, quick: bool) -> Iterator[Figure]:
    yield from catch_up(scratch / "batched", "batched", 40 if quick else 400, 256, 1 if quick else 3, 20)
    yield from catch_up(scratch / "single", "one event a commit", 1000 if quick else 10_000, 1, 1 if quick else 3, 1)
    yield from latency(scratch / "latency", 2 if quick else 10)


def on_loopback() -> int:
    counters = psutil.net_io_counters(pernic=True)
    return (counters.get("lo") or counters["lo0"]).bytes_sent


def reconnecting(source: Teammate, newcomer: Teammate, address: str) -> Samples:
    """The newcomer's daemon is running already, as Hypercore's process is. This covers dialling and all after it."""

    def fetch() -> None:
        newcomer.add_peer(address)
        newcomer.sync(timeout=600)

    seconds = timed(fetch)()
    assert newcomer.status()["digest"] == source.status()["digest"]
    return seconds


def catch_up(folder: Path, title: str, commits: int, size: int, rounds: int, target: float) -> Iterator[Figure]:
    with own_team(folder) as team, hypercore(folder / "a") as served, hypercore(folder / "b") as fetching:
        source, *newcomers = team("source", *(f"new-{number}" for number in range(rounds)))
        team.converged()
        for member in team.members:
            member.down()
        fill(source.folder, commits, size)
        address, sent = source.listen("localhost:0")["listen"], []
        served.do("append", size, commits)

        def fetch() -> Samples:
            assert newcomers[-1].status()["events"] < commits  # it knows only the old address
            before, seconds = on_loopback(), reconnecting(source, newcomers[-1], address)
            sent.append(on_loopback() - before)
            newcomers.pop().down()
            return seconds

        contenders = {"hive": fetch, "Hypercore": fetching.contender("catchUp", served.do("serve"))}
        seconds = interleaved(contenders, rounds, warm_up=False)
    yield from rates(f"catch-up, {title}", seconds, commits * size)
    yield ratio(f"catch-up rate, {title}, over Hypercore", seconds["Hypercore"], seconds["hive"], at_least=target)
    yield Figure(f"on the wire, {title}", min(sent) / (commits * size), "bytes/event")


def latency(folder: Path, rounds: int) -> Iterator[Figure]:
    with own_team(folder) as team, hypercore(folder / "core") as core:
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
    yield ratio("append to visible, over Hypercore", seconds["hive"], seconds["Hypercore"], at_most=1.5)
