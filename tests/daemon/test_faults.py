import shutil
import sqlite3
from contextlib import closing, suppress

import pytest

from hive_protocol.projections.trust import TrustChanged
from hived.core.device import keys
from hived.core.log.log import Log
from tests.support.replicas import forge
from tests.support.team import until


def tools(mate):
    return {row["tool"] for row in mate.trust_list()}


def test_a_restored_home_that_writes_before_it_syncs_keeps_both_histories(team, laptop, desktop, tmp_path):
    desktop.set_trust("git", "before", "deny")
    desktop.down()
    shutil.copytree(desktop.folder.path, tmp_path / "backup")
    desktop.set_trust("git", "forgotten", "deny")
    team.converged()
    laptop.down()
    desktop.down()
    path = desktop.folder.path
    shutil.rmtree(path)
    shutil.copytree(tmp_path / "backup", path)
    desktop.set_trust("git", "after", "deny")
    team.converged()
    for mate in (laptop, desktop):
        assert tools(mate) == {"before", "forgotten", "after"}
        assert mate.warns("the history of desktop has forked")


def test_a_device_that_lost_its_log_gets_its_own_commits_back(team, laptop, desktop):
    desktop.set_trust("git", "mine", "deny")
    team.converged()
    desktop.down()
    desktop.folder.database.unlink()
    team.converged()
    desktop.set_trust("git", "next", "deny")
    team.converged()
    assert tools(desktop) == {"mine", "next"}
    assert not laptop.status()["warnings"]


def flip_a_value(database):
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.execute("UPDATE commits SET body = zeroblob(length(body)) WHERE position = 30")


def wipe_a_page(database):
    with database.open("r+b") as file:
        file.seek(database.read_bytes().index(b"shared20") // 4096 * 4096)
        file.write(b"\xff" * 4096)


@pytest.mark.parametrize("damage", [flip_a_value, wipe_a_page])
def test_a_damaged_database_is_kept_aside_salvaged_and_refetched(team, laptop, desktop, damage):
    for number in range(60):
        laptop.set_trust("git", f"shared{number}", "deny")
    team.converged()
    laptop.down()
    desktop.set_trust("git", "only_here", "deny")
    desktop.down()
    damage(desktop.folder.database)
    desktop.folder.snapshot.unlink()
    assert desktop.warns("was damaged") and desktop.warns("still lack parents")
    assert len(list(desktop.folder.path.glob("damaged-*.db"))) == 1
    until(lambda: laptop.status() and desktop.sync() and "only_here" in tools(laptop))
    team.converged()
    assert len(tools(desktop)) == 61 and desktop.verify()["ok"]


def test_a_database_that_is_no_database_is_refetched(team, laptop, desktop):
    desktop.down()
    desktop.folder.database.write_bytes(b"not a database" * 1000)
    team.converged()
    assert desktop.server("git") and desktop.warns("was damaged")


def test_verify_finds_damage_behind_the_snapshot_and_repairs_it(team, laptop, desktop):
    for number in range(40):
        laptop.set_trust("git", f"tool{number}", "deny")
    team.converged()
    desktop.run("audit")  # whatever reads a damaged commit has it repaired, so the index must be past it
    desktop.down()
    flip_a_value(desktop.folder.database)
    assert "position 30" in desktop.run("verify", code=1).stderr
    desktop.run("verify", "--repair")
    until(lambda: list(desktop.folder.path.glob("damaged-*.db")))
    team.converged()
    assert desktop.verify()["ok"]


def test_clocks_years_apart_change_nothing(team, laptop, desktop, monkeypatch):
    for mate, level, year in ((laptop, "deny", 1975), (desktop, "ask", 2300), (laptop, "allow", 1971)):
        team.converged()
        mate.down()
        monkeypatch.setattr("hived.core.log.log.now_ms", lambda year=year: (year - 1970) * 31_600_000_000)
        with Log.open(mate.folder) as log:
            event = TrustChanged("git", "git_reset", None, level)
            log.append(keys.load(mate.folder.key), lambda draft, event=event: draft.append(event))
    team.converged()
    assert desktop.trust("git", "git_reset") == "allow" and not desktop.conflicts()
    assert desktop.last("trust.changed").time.startswith("1971")


def test_an_older_peer_relays_kinds_that_it_does_not_know(team, laptop, desktop):
    newer = team.add("newer")
    newer.down()
    with Log.open(newer.folder) as log:
        records = [{"kind": "vault.sealed", "must": True, "vault": "prod"}]
        log.accept([forge(log.replica, keys.load(newer.folder.key), records)])
    team.converged()
    assert desktop.last("vault.*").data == {"must": True, "vault": "prod"}
    assert laptop.status()["unknown_kinds"] == {"vault.sealed": 1} and laptop.warns("upgrade hive")


@pytest.mark.parametrize("name", ["mcp-servers.json", "config.toml", "schemas"])
def test_the_wrong_kind_of_thing_in_place_of_one_file_is_named_and_stops_no_other(laptop, name):
    until((trust := laptop.checkout / ".hive/trust.toml").exists)
    path = trust.with_name(name)

    def put_in_place():
        """The daemon may put its own back first."""
        with suppress(OSError):
            if name == "schemas":
                shutil.rmtree(path), path.touch(exist_ok=False)
            else:
                path.unlink(missing_ok=True), path.mkdir()
            return True

    until(put_in_place)
    laptop.add_server("other", {"command": "other"})
    laptop.set_trust("git", "git_log", "ask")
    until(lambda: "git_log" in trust.read_text())
    trust.write_text(trust.read_text().replace('"ask"', '"deny"'))
    until(lambda: laptop.trust("git", "git_log") == "deny" and laptop.warns(str(path)))


def test_a_device_whose_private_state_is_deleted_is_still_a_member(laptop):
    laptop.down()
    laptop.folder.private.unlink()
    assert laptop.json("status")["role"] == "admin"
