import pytest

from hived.client import HiveError
from tests.support.team import until


def test_a_viewer_reads_until_it_is_promoted(team, laptop):
    viewer = team.add("viewer", "viewer")
    assert "viewer" in viewer.refused("trust", "deny", "git", "x")
    assert not viewer.status()["warnings"]
    laptop.run("members", "promote", "Viewer", "--role", "member")
    team.converged()
    assert viewer.set_trust("git", "x", "deny")["changed"]
    assert "only an admin" in viewer.refused("invite", "--listen", "127.0.0.1:0")
    assert "only go up" in laptop.refused("members", "promote", "viewer", "--role", "viewer")


def test_a_removed_device_is_cut_off_and_told_why(team, laptop, desktop):
    laptop.remove_member("desktop", reason="left on a train", yes=True)
    until(lambda: desktop.warns("left on a train"))
    laptop.set_trust("git", "later", "deny")
    assert desktop.sync()["synced"] == [] and desktop.trust_list() == []
    assert "was removed" in desktop.refused("trust", "allow", "git", "later")


def test_offline_writes_of_a_removed_device_count_nowhere_until_accepted(team, laptop, desktop):
    relay = team.add("relay", listen="127.0.0.1:0")
    team.converged()
    for mate in (desktop, relay):
        mate.down()
    assert "--offline" in laptop.refused("members", "remove", "desktop", "--yes")
    laptop.run("members", "remove", "desktop", "--yes", "--offline"), laptop.down()
    desktop.set_trust("git", "late", "deny")
    team.converged(relay, desktop)
    cursor = relay.last("trust.changed").cursor
    team.converged(laptop, relay)
    assert laptop.trust_list() == [] and relay.trust("git", "late") == "deny"
    assert relay.last("member.*").kind == "log.voided" and relay.warns("stays in force on this device")

    laptop.remove_member("desktop", accept_late=True, yes=True)
    team.converged(laptop, relay)
    assert relay.trust("git", "late") == "deny"
    assert [event.kind for event in relay.events(kinds=["trust.*"], since=cursor)] == ["log.voided", "log.restored"]


def test_remove_previews_what_it_will_void(team, laptop, desktop):
    desktop.set_trust("git", "honest", "deny")
    desktop.set_trust("git", "stolen", "ask")
    team.converged()
    first_bad = laptop.last("trust.changed").id
    preview = laptop.refused("members", "remove", "desktop", "--void-from", first_bad)
    assert "will become void" in preview and "set git stolen to ask" in preview and "honest" not in preview
    (*_, note) = laptop.json("members", "remove", "desktop", "--void-from", first_bad, "--yes")["notes"]
    assert "1 void restriction" in note and laptop.trust("git", "stolen") == "ask"
    laptop.reject(*until(laptop.waiting))
    assert [row["tool"] for row in laptop.trust_list()] == ["honest"]


def test_only_the_recovery_key_removes_the_founder(team, laptop):
    admin = team.add("admin", "admin")
    assert "outranks" in admin.refused("members", "remove", "laptop", "--yes")
    assert "not this workspace's" in admin.refused(
        "members", "remove", "laptop", "--yes", "--recovery-key", admin.folder.key
    )
    admin.run("members", "remove", "laptop", "--yes", "--recovery-key", team.recovery_key)
    until(lambda: laptop.warns("recovery key removed laptop"))
    assert admin.set_trust("git", "x", "deny", lock=True)["changed"]


def test_a_removed_device_rejoins_with_a_new_key(team, laptop, desktop):
    old_key = desktop.status()["device"]
    laptop.remove_member("desktop", yes=True)
    desktop.join(laptop.invite()["token"])
    desktop.set_trust("git", "back", "deny")
    team.converged()
    assert desktop.status()["device"] != old_key and laptop.trust("git", "back") == "deny"


def test_a_lock_is_a_floor_that_no_member_can_lift(team, laptop, desktop):
    laptop.run("trust", "deny", "git", "git_reset", "--lock")
    team.converged()
    assert "laptop locked" in desktop.refused("trust", "allow", "git", "git_reset")
    with pytest.raises(HiveError, match="only an admin"):
        desktop.set_trust("git", "git_reset", None, lock=True)
    with pytest.raises(HiveError, match="only an admin"):
        desktop.undo(desktop.last("trust.locked").id)
    laptop.set_trust("git", "git_reset", None, lock=True)
    assert laptop.trust("git", "git_reset") == "allow"


def test_a_teammate_behind_a_hub_is_online_and_one_who_is_offline_is_no_warning(team, laptop, desktop):
    def third_as_seen():
        return next(peer for peer in desktop.peers() if peer["name"] == "third")

    third = team.add("third")
    until(lambda: third_as_seen()["via"] == "relay")
    assert "online through laptop" in desktop.run("peers", "list").stdout + desktop.run("status").stdout
    third.set_trust("git", "reset", "deny")
    team.converged()
    third.down()
    until(lambda: third_as_seen()["via"] is None)
    assert "third (offline, heard " in desktop.run("status").stdout
    assert {one["level"] for one in desktop.json("doctor") if one["check"] == "peers"} == {"ok"}
