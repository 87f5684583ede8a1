"""The host is not trusted, and neither is whoever else can push there."""

import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from hive_protocol.mailbox import writing
from hived.client import HiveError
from hived.team.mailbox import remote as fetching
from tests.support import mailbox
from tests.support.git import git
from tests.support.git_hosts import http_host, ssh_host
from tests.support.mailbox import ref_of, refs, tell
from tests.support.team import until


def store(repository, content):
    command = ["git", "-C", repository, "hash-object", "-w", "--stdin"]
    return subprocess.check_output(command, input=content).decode().strip()


def commit_of(repository, files, *parents):
    listing = "".join(f"100644 blob {blob}\t{name}\n" for name, blob in files.items())
    tree = subprocess.check_output(["git", "-C", repository, "mktree"], input=listing, text=True).strip()
    return git(repository, "commit-tree", tree, "-m", "x", *(word for parent in parents for word in ("-p", parent)))


def hook(repository, name, script):
    (repository / "hooks" / name).write_text(f"#!/bin/sh\n{script}\n")
    (repository / "hooks" / name).chmod(0o755)


def fails_with(teammate, *words):
    """`hive sync` says so, and `hive status` goes on saying so."""
    said = teammate.run("sync", code=1).stderr
    return all(word in said and teammate.warns(word) for word in words)


def test_pushes_at_the_same_moment_all_arrive(team, laptop, desktop):
    members = [laptop, desktop, mailbox.add(team, "third"), mailbox.add(team, "fourth")]

    def work(member):
        for number in range(5):
            member.set_trust("git", f"{member.name}{number}", "deny")
            member.sync()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, members))
    team.converged()
    assert len(desktop.trust_list()) == 20


@pytest.mark.parametrize("harm", ["deleted", "rewound", "not a commit", "garbage on top", "a page swapped", "mirrored"])
def test_a_ref_that_is_harmed_is_published_again_by_whoever_holds_its_commits(team, laptop, desktop, remote, harm):
    assert tell(desktop, laptop, "one") and tell(desktop, laptop, "two")
    ref, garbage = ref_of(desktop), store(remote, os.urandom(999))
    desktop.down()
    index = git(remote, "rev-parse", f"{ref}:index")
    match harm:
        case "deleted":
            git(remote, "update-ref", "-d", ref)
        case "rewound":
            git(remote, "update-ref", ref, f"{ref}~")
        case "not a commit":
            git(remote, "update-ref", ref, garbage)
        case "garbage on top":
            git(remote, "update-ref", ref, commit_of(remote, {"index": garbage}, ref))
        case "a page swapped":
            git(remote, "update-ref", ref, commit_of(remote, {"index": index, "0": garbage}, f"{ref}~"))
        case "mirrored":
            git(laptop.checkout, "init")
            git(laptop.checkout, "commit", "--allow-empty", "-m", "First")
            git(laptop.checkout, "push", "--mirror", remote)
            assert list(refs(remote)) == ["refs/heads/main"]
    assert len(mailbox.add(team, "third").trust_list()) == 2
    assert tell(desktop, team.members[-1], "three")
    team.converged()
    assert not any(member.status()["warnings"] for member in team.members)


def test_a_deleted_ref_comes_back_with_no_command(laptop, remote):
    ref = ref_of(laptop)
    laptop.down()
    git(remote, "update-ref", "-d", ref)
    laptop.status()
    until(lambda: ref in refs(remote))


def test_bundles_whose_parents_are_gone_wait_and_say_so(team, laptop, desktop, remote):
    third = mailbox.add(team, "third")
    third.down()
    assert tell(laptop, desktop, "one") and tell(desktop, laptop, "two")
    ref = ref_of(laptop)
    laptop.down(), desktop.down()
    git(remote, "update-ref", ref, f"{ref}~")
    third.sync()
    assert not third.trust_list() and third.warns("earlier commits are gone")
    desktop.sync(), third.sync()
    assert len(third.trust_list()) == 2 and not third.status()["warnings"]


def test_strangers_refs_cost_a_bounded_amount(team, laptop, desktop, remote, monkeypatch):
    monkeypatch.setattr(fetching, "REFS", 20)
    prefix, deep = ref_of(laptop).rpartition("/")[0], commit_of(remote, {"index": store(remote, os.urandom(5 << 20))})
    for _ in range(10):
        deep = commit_of(remote, {"index": git(remote, "rev-parse", f"{ref_of(laptop)}:index")}, deep)
    for name in ["junk/x", *(os.urandom(32).hex() for _ in range(30))]:
        git(remote, "update-ref", f"{prefix}/{name}", deep)
    assert tell(laptop, desktop, "one") and tell(desktop, laptop, "two")
    assert not desktop.status()["warnings"]


def test_a_huge_ref_and_a_broken_one_keep_out_no_other(team, laptop, desktop, remote, monkeypatch):
    for name, value in {"FETCH_BYTES": 1 << 20, "STRANGER_BYTES": 1 << 20, "_WATCH_S": 0.05}.items():
        monkeypatch.setattr(fetching, name, value)
    hook(remote, "endless", '"$@" | { head -c 2000000; [ "$(head -c 9 | wc -c)" -eq 0 ] || sleep 600; }')
    git(remote, "config", "--global", "uploadpack.packObjectsHook", remote / "hooks/endless")
    prefix, lost = ref_of(laptop).rpartition("/")[0], store(remote, b"lost")
    git(remote, "update-ref", f"{prefix}/{'1' * 64}", commit_of(remote, {"0": store(remote, os.urandom(3 << 20))}))
    assert tell(laptop, desktop, "one")
    assert sum(file.stat().st_size for file in desktop.folder.path.glob("mailbox.git/objects/*/*")) < 1 << 20
    git(remote, "update-ref", f"{prefix}/{'2' * 64}", commit_of(remote, {"0": lost}))
    (remote / "objects" / lost[:2] / lost[2:]).unlink()
    desktop.down()
    assert tell(laptop, desktop, "two")


def test_a_ref_is_compacted_unless_the_host_takes_no_forced_push(team, laptop, desktop, remote, monkeypatch):
    monkeypatch.setattr(writing, "SMALL_BUNDLES", 3)
    assert all(tell(laptop, desktop, f"a{number}") for number in range(8))
    assert int(git(remote, "rev-list", "--count", ref_of(laptop))) <= 3
    git(remote, "config", "receive.denyNonFastForwards", "true")
    mailbox.use(laptop, remote, branches=True)
    assert all(tell(laptop, desktop, f"b{number}") for number in range(5))
    assert len(mailbox.add(team, "third").trust_list()) == 13


def test_a_host_that_refuses_custom_refs_takes_branches(team, laptop, tmp_path):
    remote = mailbox.bare(tmp_path)
    hook(remote, "update", 'case $1 in refs/heads/*) ;; *) echo "only branches"; exit 1; esac')
    assert "--branches" in laptop.refused("peers", "mailbox", remote)
    laptop.run("peers", "mailbox", remote, "--branches")
    assert tell(mailbox.add(team, "desktop"), laptop, "reset")
    assert "[skip ci]" in git(remote, "log", "-1", ref_of(laptop, "refs/heads/hive"))


def test_a_remote_with_the_other_hash(team, laptop, tmp_path):
    mailbox.use(laptop, mailbox.bare(tmp_path, "--object-format=sha256"))
    assert tell(mailbox.add(team, "desktop"), laptop, "reset")


def test_over_http_each_refusal_is_named_with_its_fix_and_loses_nothing(team, laptop, tmp_path):
    def log_in(password):
        git(tmp_path, "config", "--global", "credential.helper", f"!echo username=me; echo password={password} #")

    with http_host(mailbox.bare(tmp_path)) as host:
        host.password = b"me:first"
        log_in("first")
        mailbox.use(laptop, host.url.replace("//", "//me:first@"))
        assert laptop.last("mailbox.set").summary == f"set the mailbox to {host.url}"
        desktop = mailbox.add(team, "desktop")
        host.refuse = lambda is_push: 403 if is_push else 0
        desktop.set_trust("git", "reset", "deny")
        assert fails_with(desktop, "may read the mailbox, but not write", "write access")
        assert " to push" in desktop.run("status").stdout
        with pytest.raises(HiveError, match="not write"):
            team.stranger("reader").join(laptop.invite()["token"])
        host.refuse = lambda is_push: 429
        assert fails_with(desktop, "limits the rate", "tries again")
        host.refuse, host.password = lambda is_push: None, b"me:second"
        assert fails_with(desktop, "credentials", "credential helper")
        log_in("second")
        desktop.sync(), laptop.sync()
        assert laptop.trust_list() and not desktop.status()["warnings"]
    assert fails_with(desktop, "cannot be reached", "check the network")


@pytest.mark.skipif(not shutil.which("ssh"), reason="there is no ssh here")
def test_over_ssh_with_the_checkouts_own_settings(team, laptop, tmp_path):
    with ssh_host(mailbox.bare(tmp_path)) as (url, command):
        desktop = team.stranger("desktop")
        for checkout in (laptop.checkout, desktop.checkout):
            git(checkout, "init")
            git(checkout, "remote", "add", "origin", url)
            git(checkout, "config", "core.sshCommand", command)
        laptop.run("peers", "mailbox")
        assert not desktop.join(laptop.invite()["token"])["pending"] and tell(desktop, laptop, "reset")
        (tmp_path / "key").rename(tmp_path / "away")
        assert fails_with(desktop, "credentials", "ssh key")
        (tmp_path / "away").rename(tmp_path / "key")
        assert tell(desktop, laptop, "push")


def test_a_device_with_no_access_gets_through_by_a_link(team, laptop, desktop, remote):
    inside = team.stranger("inside")
    inside.join(laptop.invite(listen="127.0.0.1:0")["token"])
    desktop.down()
    inside.run("trust", "deny", "git", "reset", env=inside.env | {"GIT_ALLOW_PROTOCOL": "none"})
    synced = inside.run("sync", env=inside.env | {"GIT_ALLOW_PROTOCOL": "none"})
    assert "Level with laptop." in synced.stdout and "cannot be reached" in synced.stderr
    inside.down()
    laptop.sync()
    laptop.down()
    desktop.sync()
    assert desktop.trust_list()


@pytest.mark.processes
@pytest.mark.parametrize("moment", ["pre-receive", "post-receive"])
def test_a_kill_in_the_middle_of_a_push_loses_nothing(laptop, desktop, remote, moment):
    pid = desktop.status()["pid"]
    hook(remote, moment, f'rm "$0"; kill -9 {pid}; exit 1')
    desktop.set_trust("git", "reset", "deny")
    desktop.run("sync", code=1)
    (desktop.folder.path / "mailbox.git/refs/outgoing.lock").touch()
    desktop.run("sync"), laptop.sync()
    assert laptop.trust_list()


def test_a_restored_device_and_one_that_lost_its_log_catch_up(team, laptop, desktop, tmp_path):
    desktop.down()
    shutil.copytree(path := desktop.folder.path, tmp_path / "copy")
    assert tell(desktop, laptop, "one")
    desktop.down()
    shutil.rmtree(path)
    shutil.copytree(tmp_path / "copy", path)
    assert tell(desktop, laptop, "two")
    team.converged()
    desktop.down()
    for file in [*path.glob("log.db*"), path / "snapshot"]:
        file.unlink()
    for file in path.glob("mailbox.git/objects/*/*"):
        file.unlink(), file.touch()
    desktop.sync()
    assert len(desktop.trust_list()) == len(laptop.trust_list()) == 2


def test_the_repository_shows_no_name_or_setting(team, laptop, desktop, remote):
    laptop.add_server("payroll", {"command": "payroll-server"})
    laptop.set_trust("payroll", "wire_money", "deny")
    team.converged()
    laptop.remove_member("desktop", reason="misconduct", yes=True)
    team.stranger("applicant").join(laptop.invite()["token"], timeout=0)
    laptop.sync()
    everything = subprocess.check_output(["git", "-C", remote, "cat-file", "--batch", "--batch-all-objects"])
    everything += " ".join(refs(remote)).encode()
    words = ["laptop", "desktop", "applicant", "acme", "payroll", "wire_money", "misconduct", "trust.", "example.com"]
    assert [word for word in words if word.encode() in everything] == []
    assert set(git(remote, "log", "--all", "--format=%an %cn %ct %s").splitlines()) == {"hive hive 0 [skip ci]"}


def test_members_follow_to_branches_when_the_host_begins_to_refuse_their_refs(laptop, desktop, remote):
    hook(remote, "update", "case $1 in refs/heads/*) ;; *) exit 1; esac")
    desktop.set_trust("git", "unsent", "deny")
    assert fails_with(desktop, "--branches")
    assert not [note for note in mailbox.use(laptop, remote, branches=True)["notes"] if "cannot hear" in note]
    assert desktop.sync()["mailbox"]["branches"] and tell(desktop, laptop, "reset") and len(laptop.trust_list()) == 2


def test_a_damaged_local_copy_is_made_anew(team, laptop, desktop):
    team.converged(), laptop.down()
    for file in laptop.folder.path.glob("**/objects/*/*"):
        file.chmod(0o600), file.write_bytes(b"")
    laptop.set_trust("git", "a", "deny"), desktop.set_trust("git", "b", "deny"), team.converged()
    assert len(desktop.trust_list()) == len(laptop.trust_list()) == 2
