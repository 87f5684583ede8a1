import random
import sqlite3
from contextlib import closing

import pytest
import trio
import trio.testing

from hive_protocol.projections import trust
from hive_protocol.projections.trust import TrustChanged
from hived import client
from hived.api.errors import HiveError
from hived.core.device.device import Device as LocalDevice
from hived.core.device.paths import Home
from hived.core.log import snapshots
from hived.core.log.log import Log
from hived.core.log.writer import Writer
from tests.simulator import Simulation
from tests.support.replicas import FIRST, shuffled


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
