import random
import sqlite3
from contextlib import closing

import pytest
import trio
import trio.testing

from hive_protocol.commit import Commit
from hive_protocol.projections import trust
from hive_protocol.projections.trust import TrustChanged
from hived import client
from hived.api.errors import HiveError
from hived.base.paths import Home
from hived.core.device.device import Device as LocalDevice
from hived.core.log import snapshots
from hived.core.log.log import Log
from hived.core.log.writer import Writer
from hived.team.history.past import replica_at
from tests.simulator import Simulation
from tests.support.memory import MemoryReplica
from tests.support.replicas import FIRST, Device, shuffled


@pytest.fixture
def folder(tmp_path):
    folder = Home(tmp_path / "home").folder(FIRST.id.hex())
    folder.create()
    return folder


@pytest.mark.parametrize("seed", range(15))
def test_incremental_state_equals_full_replay_equals_snapshot_plus_tail(folder, seed):
    simulation, dice = Simulation(seed), random.Random(seed)
    simulation.run()
    node = simulation.nodes[0]
    commits = shuffled(node.commits, dice)
    snapshot_at = dice.randrange(len(commits) // 2, len(commits))
    with Log.open(folder) as log:
        for number, commit in enumerate(commits):
            log.accept([commit])
            if number == snapshot_at:
                snapshots.save(folder.snapshot, log.encode_snapshot())
        assert log.replica.digest() == node.replica.digest()
    with Log.open(folder) as log:
        assert log.snapshot_position and log.replica.digest() == node.replica.digest()
    folder.snapshot.write_bytes(folder.snapshot.read_bytes()[:-1] + b"?")
    with Log.open(folder) as log:
        assert not log.snapshot_position and log.replica.digest() == node.replica.digest()


def test_a_database_from_a_newer_version_is_left_alone(folder):
    with closing(sqlite3.connect(folder.database)) as connection:
        connection.execute("PRAGMA user_version = 99")
    with pytest.raises(HiveError, match="newer hive"):
        Log.open(folder)


async def test_appends_that_arrive_together_share_a_commit_and_keep_their_order(tmp_path):
    folder = Home().folder(client.init(tmp_path)["workspace"])
    refused = []

    async def append(writer, level):
        def command(draft):
            draft.append(TrustChanged("git", "git_reset", None, level))
            order.append(level)

        try:
            await writer.append(command)
        except HiveError:
            refused.append(level)

    with Log.open(folder) as log:
        writer, order = Writer(log, LocalDevice(folder)), []
        async with trio.open_nursery() as nursery:
            async with trio.open_nursery() as commands:
                for level in ["deny", "ask", "nonsense", "allow"]:
                    commands.start_soon(append, writer, level)
                await trio.testing.wait_all_tasks_blocked()
                nursery.start_soon(writer.run)
            nursery.cancel_scope.cancel()
        assert refused == ["nonsense"]
        assert (log.replica.graph.commits, log.replica.graph.events) == (2, 5)
        assert trust.level(log.replica.state, "git", "git_reset") == [x for x in order if x != "nonsense"][-1]


@pytest.mark.parametrize("seed", range(8))
async def test_the_past_equals_a_replica_of_an_events_ancestors(folder, seed):
    (simulation := Simulation(seed)).run()
    with Log.open(folder) as log:
        log.accept(simulation.nodes[0].commits)
        for row in random.Random(seed).choices(list(log.store.rows(3)), k=10):
            last, wanted, ancestors = row.commit, set(row.commit.header.parents), []
            for earlier in log.store.rows(row.position - 1, descending=True):
                if earlier.commit.id in wanted:
                    wanted.update(earlier.commit.header.parents), ancestors.append(earlier.commit)
            cut = Commit(last.id, last.header, last.packed, last.records[:1])
            expected, past = MemoryReplica(FIRST.id, [*reversed(ancestors), cut]), await replica_at(log, row, 0)
            assert (past.digest(), past.graph.events) == (expected.digest(), expected.graph.events)


def test_a_commit_is_found_by_its_id_in_every_era(folder):
    device = Device()
    for _ in range(5):
        device.write(*(TrustChanged("a", "b", None, None) for _ in range(9000)))
    with Log.open(folder) as log:
        log.accept(device.commits)
        for stored in device.replica.archive.stored:
            id = stored.commit.id
            assert log.store.place_of(id) == stored.place and log.store.place_of(id[:4] + bytes(28)) is None
            assert [row.commit.id for row in log.store.rows_by_id(id[:3] + bytes(29), id[:3] + b"\xff" * 29, 2)] == [id]
