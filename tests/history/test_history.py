from tests.support.team import GIT


def test_deny_wins_over_a_concurrent_allow_and_the_conflict_shows(team, laptop, desktop):
    with team.partitioned():
        laptop.set_trust("git", "git_reset", "deny")
        desktop.set_trust("git", "git_reset", "allow")
    team.converged()
    assert desktop.trust("git", "git_reset") == "deny"
    (conflict,) = desktop.status()["conflicts"]
    assert (conflict["winner"]["author"], conflict["losers"][0]["author"]) == ("laptop", "desktop")
    assert "desktop set git git_reset to allow" in laptop.run("conflicts").stdout
    desktop.set_trust("git", "git_reset", "deny")
    team.converged()
    assert laptop.conflicts() == []


def test_why_names_who_set_it_and_what_that_overrode(team, laptop, desktop):
    laptop.set_trust("git", "git_reset", "ask")
    team.converged()
    desktop.set_trust("git", "git_reset", "deny")
    why = desktop.json("why", "git", "git_reset")
    first, second = why["history"]
    assert why["answer"].startswith("deny: git git_reset, because desktop set git git_reset to deny.")
    assert (first["state"], second["state"], second["replaces"]) == ("replaced", "current", [first["id"]])
    assert "nobody has enabled" in desktop.run("why", "git").stdout


def test_undo_appends_the_earlier_value(laptop):
    laptop.set_trust("git", "git_reset", "ask")
    first = laptop.last("trust.changed")
    laptop.set_trust("git", "git_reset", "deny")
    assert "has changed since" in laptop.refused("undo", first.id)
    laptop.run("undo", laptop.last("trust.changed").id[:8])
    assert [event.data["level"] for event in laptop.events(kinds=["trust.*"])] == ["ask", "deny", "ask"]
    assert "cannot be undone" in laptop.refused("undo", laptop.last("member.admitted").id)
    assert "no event" in laptop.refused("undo", "ffffffff:3")


def test_undo_brings_back_a_removed_server_and_a_disabled_one(laptop):
    laptop.enable("git")
    laptop.disable("git")
    laptop.undo(laptop.last("mcp.disabled").id)
    assert laptop.server("git")["enabled"]
    laptop.remove_server("git", yes=True)
    laptop.undo(laptop.last("mcp.removed").id)
    assert (laptop.server("git")["args"], laptop.server("git")["enabled"]) == (GIT["args"], False)


def test_status_at_an_event_is_the_same_on_every_device(team, laptop, desktop):
    with team.partitioned():
        laptop.set_trust("git", "git_reset", "deny")
        desktop.set_trust("git", "git_log", "ask")
        event, digest = desktop.last("trust.changed").id, desktop.status()["digest"]
    team.converged()
    past = laptop.json("status", "--at", event)
    assert past["digest"] == desktop.status_at(event)["digest"] == digest
    assert [row["tool"] for row in past["trust"]] == ["git_log"]


def test_restore_merges_and_never_overwrites(team, laptop, desktop, tmp_path):
    with team.partitioned():
        desktop.set_trust("git", "theirs", "deny")
        desktop.run("backup", tmp_path / "backup")
        assert "exists" in desktop.refused("backup", tmp_path / "backup")
        laptop.set_trust("git", "mine", "deny")
        assert laptop.json("restore", tmp_path / "backup")["added"] == 1
        assert laptop.json("restore", tmp_path / "backup")["added"] == 0
        assert {row["tool"] for row in laptop.trust_list()} == {"mine", "theirs"}
    (tmp_path / "cut").write_bytes((tmp_path / "backup").read_bytes()[:-50])
    assert "cut short" in laptop.run("restore", tmp_path / "cut").stderr
    assert "not a hive backup" in laptop.refused("restore", laptop.folder.private)


def test_a_backup_and_the_recovery_key_are_enough_to_start_over(team, laptop, tmp_path):
    laptop.backup(tmp_path / "backup")
    heir = team.stranger("heir")
    assert "--recovery-key" in heir.run("restore", tmp_path / "backup", code=1).stderr
    heir.run("restore", tmp_path / "backup", "--recovery-key", team.recovery_key, "--as", "heir")
    assert heir.server("git") and heir.status()["role"] == "admin"
