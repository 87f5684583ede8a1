import shutil
import subprocess

import pytest

from hived.client import HiveError
from tests.support import mailbox
from tests.support.git import git
from tests.support.mailbox import refs, tell
from tests.support.team import BIN, until
from tests.support.todos import add, unread


def test_two_who_can_push_are_a_team_even_if_they_are_never_online_together(team, laptop, origin):
    before = git(laptop.checkout, "for-each-ref"), git(laptop.checkout, "status", "--porcelain")
    assert f"syncs through {origin}" in laptop.run("peers", "mailbox", "origin").stdout
    token = laptop.run("invite").stdout
    laptop.down()
    desktop = team.stranger("desktop")
    assert "has not answered yet" in desktop.run("join", token, "--as", "desktop", "--timeout", 0).stdout
    assert desktop.warns("has asked to join") and "Not level" in desktop.run("sync").stdout
    desktop.down()
    until(lambda: len(laptop.members()) == 2 and laptop.status()["mailbox"]["unsent"] == 0)
    laptop.down()
    until(lambda: desktop.status()["role"] == "member" and not desktop.status()["warnings"])
    assert [server["id"] for server in desktop.servers()] == ["git"]
    assert not desktop.status()["listen"] and not laptop.status()["listen"]
    assert "on the mailbox, heard" in desktop.run("peers", "list").stdout
    assert "Level with the mailbox" in desktop.run("sync").stdout
    assert [
        one for one in desktop.json("doctor") if one["check"] in ("peers", "mailbox") and one["level"] != "ok"
    ] == []
    assert (git(laptop.checkout, "for-each-ref"), git(laptop.checkout, "status", "--porcelain")) == before
    assert [ref for ref in refs(origin) if not ref.startswith("refs/hive/")] == ["refs/heads/main"]


def test_a_join_waits_for_an_inviter_who_is_awake_and_changes_go_out_by_themselves(team, laptop, remote):
    desktop = team.stranger("desktop")
    assert not desktop.join(laptop.invite()["token"])["pending"]
    desktop.set_trust("git", "reset", "deny")
    until(lambda: team.advance(1) or laptop.trust_list())  # The join has used up this minute's pushes.


def test_policies_todos_sessions_and_the_audit_all_travel(team, laptop, desktop, origin, quirky):
    laptop.apply('[[rules]]\nlevel = "deny"\nserver = "q"\ntool = "crash"')
    laptop.call("q", "echo")
    laptop.run("session", "new", "fix")
    add(laptop, "Review it", assignee="desktop")
    team.converged()
    assert desktop.last("tool.called").author == "laptop" and unread(desktop)
    assert [(one["name"], one["stale"]) for one in desktop.json("session", "list", "--all")] == [("fix", False)]
    assert "crash" in desktop.run("policy", "show").stdout and not laptop.status()["warnings"]


def test_an_invite_admits_one_device_and_the_others_are_told_why_not(team, laptop, remote):
    token, brief = laptop.invite()["token"], laptop.invite(expires="0.001s")["token"]
    first, second, late = map(team.stranger, ("first", "second", "late"))
    assert not first.join(token)["pending"]
    for stranger, given, why in [(second, token, "already used"), (late, brief, "expired")]:
        with pytest.raises(HiveError, match=why):
            stranger.join(given)
        assert stranger.warns(why) and stranger.status()["events"] == 0
    assert second.join(laptop.invite()["token"])["device_name"] == "second" and not second.status()["warnings"]


def test_a_newcomer_reads_the_refs_of_devices_that_have_never_heard_of_it(team, laptop, desktop, remote):
    assert tell(desktop, laptop, "reset")
    desktop.down()
    size = git(remote, "count-objects")
    third = mailbox.add(team, "third", "viewer")
    assert third.trust_list() and size != git(remote, "count-objects")
    assert len(git(remote, "ls-tree", mailbox.ref_of(laptop)).splitlines()) == 2  # only the admission was added
    assert not third.status()["warnings"]


def test_a_removed_device_is_told_reads_nothing_more_and_can_be_invited_again(team, laptop, desktop, remote):
    assert tell(desktop, laptop, "before")
    laptop.enable("git"), team.converged()
    key = desktop.status()["device"]
    assert desktop.waiting() == ["server:git"]
    laptop.remove_member("desktop", reason="left the team", yes=True)
    assert not tell(laptop, desktop, "after") and desktop.waiting() == []
    assert "left the team" in desktop.run("sync").stderr and "removed" in desktop.refused("trust", "deny", "git", "x")
    third = mailbox.add(team, "third")
    assert {one["tool"] for one in third.trust_list()} == {"before", "after"}
    assert desktop.join(laptop.invite()["token"])["role"] == "member" and desktop.status()["device"] != key
    assert tell(desktop, third, "again")


def test_a_token_with_both_ways_takes_the_link_or_else_the_mailbox(team, laptop, remote):
    linked, apart = team.stranger("linked"), team.stranger("apart")
    one, other = (laptop.invite(listen="127.0.0.1:0")["token"] for _ in range(2))
    linked.join(one)
    assert linked.peers()[0]["via"] == "link" and linked.waiting() == []
    laptop.listen("off")
    assert not apart.join(other)["pending"] and tell(linked, apart, "reset")


def test_a_mailbox_from_the_log_waits_for_approval_unless_a_checkout_has_that_remote(team, laptop, tmp_path):
    asked, cloned, remote = team.add("asked"), team.add("cloned"), mailbox.bare(tmp_path)
    git(cloned.checkout, "init")
    git(cloned.checkout, "remote", "add", "upstream", "../../mailbox.git")
    assert "only an admin" in asked.refused("peers", "mailbox", remote) and not refs(remote)
    mailbox.use(laptop, remote)
    team.converged()
    assert cloned.sync()["mailbox"]["fetched"] and cloned.waiting() == []
    assert not asked.sync()["mailbox"]["fetched"] and asked.warns("hive approve mailbox")
    assert "hive approve mailbox" in asked.run("sync").stderr
    assert str(remote) in asked.run("approve", "mailbox", "--yes").stderr + asked.run("status").stdout
    until(lambda: asked.status()["mailbox"]["fetched"])


@pytest.mark.parametrize("url", ["ext::sh -c id", "--upload-pack=id:x", "ssh://-oProxyCommand=id/x", "/no/such/place"])
def test_a_mailbox_that_does_not_work_is_not_set(laptop, url):
    laptop.refused("peers", "mailbox", "--", url)
    assert laptop.status()["mailbox"] is None


def test_the_team_moves_its_mailbox_and_turns_it_off(team, laptop, desktop, tmp_path):
    (tmp_path / "new").mkdir()
    mailbox.use(laptop, new := mailbox.bare(tmp_path / "new"), branches=True)
    assert desktop.sync()["mailbox"]["url"] == str(new)
    desktop.approve("mailbox", yes=True)
    assert tell(desktop, laptop, "reset") and all(ref.startswith("refs/heads/hive/") for ref in refs(new))
    assert "is off" in laptop.run("peers", "mailbox", "off").stdout
    assert desktop.sync()["mailbox"] is None and "hive peers mailbox" in laptop.refused("invite")
    assert f"each can run `hive peers mailbox {new}`" in mailbox.use(laptop, new, branches=True)["notes"][0]
    assert "on branches" in desktop.run("peers", "mailbox", new).stdout and tell(laptop, desktop, "again")


def test_a_member_follows_a_new_invite_when_the_old_mailbox_is_gone(team, laptop, desktop, remote, tmp_path):
    shutil.rmtree(remote)
    (tmp_path / "new").mkdir()
    laptop.invite()
    notes = mailbox.use(laptop, mailbox.bare(tmp_path / "new"))["notes"]
    assert "cannot hear of this" in notes[0] and "1 open invite cannot" in notes[1]
    desktop.join(laptop.invite()["token"])
    assert tell(desktop, laptop, "reset") and len(laptop.members()) == 2


def test_leaving_hands_the_log_to_the_mailbox(team, laptop, desktop):
    desktop.set_trust("git", "reset", "deny")
    assert "saved in" not in (left := desktop.run("leave", "--yes")).stdout + left.stderr
    laptop.sync()
    assert laptop.trust_list()


@pytest.mark.processes
def test_a_release_1_device_behind_a_link_takes_part(team, laptop, desktop, release1):
    old = team.stranger("old")
    release1.run(old, "join", laptop.invite(listen="127.0.0.1:0")["token"], "--as", "old")
    desktop.down()
    laptop.sync()
    release1.run(old, "trust", "deny", "git", "reset")
    release1.run(old, "sync")
    laptop.sync()
    laptop.down()
    desktop.sync()
    assert [one["tool"] for one in desktop.trust_list()] == ["reset"]
    desktop.set_trust("git", "push", "ask")
    desktop.sync()
    desktop.down()
    laptop.sync()
    until(lambda: len(release1.json(old, "trust", "list")) == 2)


@pytest.mark.processes
def test_devices_in_network_namespaces_of_their_own(team, tmp_path):
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rn", "true"]).returncode:
        pytest.skip("there are no network namespaces here")

    def apart(teammate, *words):
        """The daemon that this starts stays in its namespace."""
        command = ["unshare", "-rn", BIN / "hive", *words]
        return subprocess.check_output(command, cwd=teammate.checkout, env=teammate.env, text=True)

    laptop, desktop = team.stranger("laptop"), team.stranger("desktop")
    apart(laptop, "init", "--as", "laptop")
    apart(laptop, "mcp", "add", "git", "--", "git-server")
    apart(laptop, "peers", "mailbox", mailbox.bare(tmp_path))
    assert "Joined" in apart(desktop, "join", apart(laptop, "invite"), "--as", "desktop")
    assert tell(desktop, laptop, "reset") and tell(laptop, desktop, "push")


def test_the_queue_is_shared_without_waiting_for_the_next_look(team, laptop, desktop, remote):
    ids = [add(laptop, title) for title in "abc"]
    laptop.sync()
    taken = [one.json("todo", "next") for one in (desktop, laptop)]
    assert [(one["id"], one["notes"]) for one in taken] == [(ids[0], []), (ids[1], [])]
    remote.rename(remote.with_name("away"))
    assert "not in the mailbox yet" in desktop.json("todo", "next")["notes"][0]


def test_a_device_restored_with_the_recovery_key_is_not_level_with_what_it_cannot_read(team, laptop, remote, tmp_path):
    laptop.backup(tmp_path / "backup"), laptop.set_trust("git", "reset", "deny"), laptop.sync(), laptop.down()
    heir = team.stranger("heir")
    heir.run("restore", tmp_path / "backup", "--recovery-key", team.recovery_key, "--as", "heir")
    heir.run("approve", "mailbox", "--yes", code=None)
    assert "Level" not in heir.run("sync").stdout and heir.warns("after the backup")
    heir.run("members", "remove", "laptop", "--yes", "--recovery-key", team.recovery_key)
    assert "Level" in heir.run("sync").stdout and not heir.warns("after the backup")
