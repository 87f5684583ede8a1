"""Getting a session's work to its base."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.agents import diary, do, reaches
from tests.support.git import commit, git, write
from tests.support.sessions import SHELL_ONLY, files_on, land, push, start, subjects, wrap
from tests.support.team import until


@pytest.fixture(autouse=True)
def shell_only(laptop, origin):
    laptop.configure(SHELL_ONLY)


def test_the_diff_and_the_list_show_everything_since_the_base(laptop):
    (laptop.checkout / "local.cfg").write_text("hunter22")
    laptop.configure(SHELL_ONLY + 'copy = ["local.cfg"]')
    path = start(laptop, "fix")
    commit(path, {"a.txt": "one\n"})
    write(path, {"README.md": "# Other\n", "new [1].txt": "\ttwo\n", ".env": "ignored"})
    push(laptop.checkout, {"theirs.txt": "three\n"}), git(path, "fetch")
    before, patch = git(path, "status", "--porcelain"), laptop.run("session", "diff", "fix").stdout
    assert re.findall(r"^[+-](?![+-]).*", patch, re.M) == ["-# Acme", "+# Other", "+one", "+\ttwo"]
    assert "3 files changed" in laptop.run("session", "diff", "fix", "--stat").stdout
    (listed,) = laptop.sessions()
    assert [listed[key] for key in ("ahead", "behind", "added", "removed")] == [1, 1, 3, 1]
    assert re.search(r"1/1 +\+3 -1 +\d+s", laptop.run("session", "list").stdout)
    assert laptop.run("session", "path", "fix").stdout == f"{path}\n" and git(path, "status", "--porcelain") == before


@pytest.mark.parametrize("strategy", ["full", "worktree"])
@pytest.mark.parametrize("flags", [(), ("--squash",)])
def test_landing_commits_rebases_checks_pushes_and_recycles(team, laptop, desktop, origin, strategy, flags):
    write(laptop.checkout, {"local.cfg": "hunter22", "README.md": "Mine"})
    check = 'test -f theirs.txt -a -f left.txt -a -n "$HIVE_PORT" && grep Acme README.md'
    laptop.configure(
        SHELL_ONLY
        + f"clone_strategy = '{strategy}'\ncopy = ['local.cfg', 'README.md']\n[council]\nchecks = ['{check}']"
    )
    path = start(laptop, "fix")
    commit(path, {"a.txt": "one"}, "First")
    write(path, {"left.txt": "two"}), push(laptop.checkout, {"theirs.txt": "three"})
    assert all(words in laptop.refused("session", "land", "fix") for words in ("First", "left.txt", check))
    landed = land(laptop, "fix", "--message", "Finish", "--check", "true", *flags)
    assert subjects(origin)[:-1] == (["Finish", "Move on"] if flags else ["Finish", "First", "Move on"])
    assert "local.cfg" not in git(origin, "ls-tree", "main") and git(origin, "show", "main:README.md") == "# Acme"
    assert (landed["session"]["state"], landed["session"]["rescued"], landed["commit"]) == (
        "recycled",
        False,
        git(origin, "rev-parse", "main"),
    )
    team.converged()
    assert [(one["command"], one["exit"]) for one in desktop.last("session.landed").data["checks"]] == [
        (check, 0),
        ("true", 0),
    ]


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("conflict", "conflicts with main in README.md"),
        ("check", "exited 3: broken"),
        ("rewrite", "README.md changed while"),
        ("push", "branch is protected"),
        ("offline", "git fetch failed"),
    ],
)
def test_a_failure_lands_nothing_and_loses_nothing(laptop, origin, fault, words):
    path = start(laptop, "fix")
    write(path, {"README.md": "Mine\n", "new.txt": "Kept"})
    push(laptop.checkout, {"README.md" if fault == "conflict" else "other.txt": "Theirs\n"})
    if fault == "push":
        write(origin, {"hooks/pre-receive": "#!/bin/sh\necho The branch is protected\nexit 1"})
        (origin / "hooks/pre-receive").chmod(0o755)
    remote = origin.rename(origin.with_name("away")) if fault == "offline" else origin
    check = {"check": "echo broken; exit 3", "rewrite": "echo >> README.md"}.get(fault, "true")
    assert words in land(laptop, "fix", "--squash", "--check", check, code=1)
    assert subjects(remote)[0] == "Move on" and not list(laptop.events(kinds=["session.landed"]))
    assert (path / "README.md").read_text().strip() == "Mine" and (path / "new.txt").exists()
    assert git(path, "branch", "--show-current").startswith("fix-") and laptop.sessions()[0]["state"] == "active"


def test_landings_at_once_all_end_well_and_are_checked_on_what_lands(laptop, origin, tmp_path):
    for name in "abc":
        write(start(laptop, name), {f"{name}.txt": name})
    # The first check to run also plays a teammate, who lands meanwhile.
    rival = f"mkdir ~/once && cd {laptop.checkout} && git commit --allow-empty -m Rival && git push origin main"
    check = f"git rev-parse HEAD >> ~/checked; ({rival}); true"
    with ThreadPoolExecutor() as pool:
        landed = list(pool.map(lambda name: land(laptop, name, "--check", check), "abc"))
    assert sorted(subjects(origin)[:4]) == ["Rival", "a", "b", "c"]
    assert {one["commit"] for one in landed} < set((Path.home() / "checked").read_text().split())


def test_what_checks_leave_behind_is_not_landed(laptop, origin):
    write(start(laptop, "fix"), {"a.txt": "one"})
    land(laptop, "fix", "--check", "echo x > report.xml; false", code=1)
    assert land(laptop, "fix", "--check", "echo y > other.xml")["session"]["state"] == "recycled"
    assert ".xml" not in git(origin, "ls-tree", "main")


def test_checks_that_wait_for_approval_stop_a_landing(laptop):
    write(start(laptop, "fix"), {"a.txt": "one"})
    write(laptop.checkout, {".hive/config.toml": "checks = ['touch ~/ran']\n" + SHELL_ONLY})
    assert "hive approve config" in land(laptop, "fix", code=1) and not (Path.home() / "ran").exists()


def test_one_flag_hands_a_failure_to_the_agent_who_cannot_land(laptop):
    laptop.configure("")
    write(start(laptop, "fix", prompt=do(["sh", "hive session land fix --yes"])), {"a.txt": "one"})
    assert "an agent cannot" in until(lambda: diary("result"))[0]
    reaches(laptop, "fix", "ready")
    assert "exited 1" in land(laptop, "fix", "--fix", "--check", "echo Expected $((2 + 2)); false", code=1)
    assert ["Expected 4" in message for message in diary("message")] == [False, True, True]


def test_a_pull_request_is_pushed_twice_without_force(laptop, origin):
    write(path := start(laptop, "fix"), {"a.txt": "one"})
    wrap("gh", 'echo "$@" > ~/gh; echo https://example.com/pull/7; exit')
    first = land(laptop, "fix", "--pr", "--message", "Add a")
    assert (first["pull_request"], first["session"]["state"]) == ("https://example.com/pull/7", "active")
    assert f"pr create --head {first['branch']} --base main --title=Add a" in (Path.home() / "gh").read_text()
    push(laptop.checkout, {"b.txt": "two"}), write(path, {"a.txt": "three"})
    land(laptop, "fix", "--pr")
    assert subjects(origin, first["branch"])[:2] == ["fix", "Add a"] and subjects(origin)[0] == "Move on"


@pytest.mark.parametrize("strategy", ["full", "worktree"])
def test_plain_push_works_and_a_branch_is_continued(laptop, origin, strategy):
    laptop.configure(SHELL_ONLY + f'clone_strategy = "{strategy}"')
    made = laptop.new_session("fix")
    commit(Path(made["path"]), {"a.txt": "one"}, "First"), git(made["path"], "push")
    assert "is on fix-" in laptop.refused("session", "new", "again", "--branch", made["branch"])
    laptop.run("session", "recycle", "fix")
    path = Path(laptop.json("session", "new", "again", "--branch", made["branch"])["path"])
    commit(path, {"a.txt": "two"}, "Second"), git(path, "push")
    assert subjects(origin, made["branch"])[:2] == ["Second", "First"]
    assert "no branch typo" in laptop.refused("session", "new", "x", "--branch", "typo")


@pytest.mark.parametrize("has_remote", [True, False])
def test_a_base_that_is_only_local_is_landed_on_there(laptop, origin, has_remote):
    git(laptop.checkout, "switch", "-c", "spike"), commit(laptop.checkout, {"spike.txt": "one"}, "Spike")
    if not has_remote:
        git(laptop.checkout, "remote", "remove", "origin")
    start(laptop, "idle", base="spike"), laptop.run("session", "delete", "idle")
    write(start(laptop, "fix", base="spike"), {"a.txt": "two"})
    commit(laptop.checkout, {"spike.txt": "three"}, "More")
    assert land(laptop, "fix")["session"]["state"] == "recycled"
    assert subjects(laptop.checkout, "spike")[:3] == ["fix", "More", "Spike"] and (laptop.checkout / "a.txt").exists()
    assert git(origin, "branch", "--list", "spike") == ""


def test_uncommitted_work_that_the_base_has_already_is_not_landed_again(laptop):
    write(start(laptop, "fix"), {"a.txt": "one\n"})
    push(laptop.checkout, {"a.txt": "one\n"})
    assert "has all that is on the branch of fix" in land(laptop, "fix", code=1)
    assert not [event for event in laptop.events() if event.kind == "session.landed"]


def test_what_is_left_is_committed_under_the_title_of_the_todo(laptop, origin):
    id = laptop.json("todo", "add", "Mend the login")["id"]
    write(Path(laptop.json("session", "new", "fix", "--todo", id)["path"]), {"a.txt": "one\n"})
    land(laptop, "fix")
    assert git(origin, "log", "-1", "--format=%s").strip() == "Mend the login"


def test_with_fix_it_waits_for_the_agent_and_lands_again(laptop, origin):
    laptop.configure("")
    write(start(laptop, "fix", prompt="Begin"), {"a.txt": "one"})
    reaches(laptop, "fix", "ready")
    write(Path.home(), {"advice": do(["sh", "touch mended.txt"])})
    assert land(laptop, "fix", "--fix", "--check", "cat ~/advice; test -f mended.txt")["session"]["state"] == "recycled"
    assert {"a.txt", "mended.txt"} < set(files_on(origin))


def test_several_land_in_turn_until_one_fails(laptop, origin):
    for name, file in {"a": "one.txt", "b": "two.txt", "c": "one.txt", "d": "four.txt"}.items():
        write(start(laptop, name), {file: name})
    assert "no session" in land(laptop, "a", "typo", code=1) and len(subjects(origin)) == 1
    said = land(laptop, "a", "b", "c", "d", code=1)
    assert "c: nothing has landed" in said and "Not tried: d" in said and subjects(origin)[:-1] == ["b", "a"]


@pytest.mark.parametrize("flags", [(), ("--squash",)])
def test_a_session_that_is_kept_lands_again(laptop, origin, flags):
    commit(path := start(laptop, "fix"), {"a.txt": "one"}, "First")
    write(path, {".env": "mine"})
    assert land(laptop, "fix", "--keep", *flags)["session"]["state"] == "active"
    commit(path, {"a.txt": "two"}, "Second"), push(laptop.checkout, {"b.txt": ""})
    assert (path / ".env").read_text() == "mine"
    land(laptop, "fix", *flags)
    assert subjects(origin)[:-1] == ["Second", "Move on", "First"]


def test_another_base_gets_only_the_sessions_own_commits(laptop, origin):
    git(laptop.checkout, "push", "origin", "main:stable"), push(laptop.checkout, {"feature.txt": ""})
    commit(start(laptop, "fix"), {"a.txt": "one"}, "Mend")
    assert "stable" in land(laptop, "fix", "--base", "stabel", code=1)
    assert land(laptop, "fix", "--base", "stable")["branch"] == "stable"
    assert subjects(origin, "stable")[:-1] == ["Mend"] and subjects(origin)[0] == "Move on"


def test_stacked_work_lands_after_its_base_was_squashed_and_deleted(laptop, origin):
    checkout = laptop.checkout
    git(checkout, "switch", "-c", "first"), commit(checkout, {"a.txt": "1\n"}), commit(checkout, {"a.txt": "2\n"})
    git(checkout, "push", "origin", "first")
    commit(start(laptop, "second", base="first"), {"a.txt": "3\n"}, "Second")
    git(checkout, "switch", "main"), git(checkout, "merge", "--squash", "first"), git(checkout, "commit", "-m", "First")
    git(checkout, "push", "origin", "main", ":first")
    assert "merged and deleted" in land(laptop, "second")["notes"][0]
    assert subjects(origin)[:-1] == ["Second", "First"] and git(origin, "branch") == "* main"


def test_a_pull_request_from_a_fork_is_opened_on_the_upstream(laptop, origin, tmp_path):
    git(tmp_path, "clone", "--bare", origin, "upstream.git")
    for name, url, folder in (("origin", "me/app", origin), ("upstream", "acme/app", tmp_path / "upstream.git")):
        git(tmp_path, "config", "--global", f"url.{folder}.insteadOf", f"https://example.com/{url}")
        git(laptop.checkout, "config", f"remote.{name}.url", f"https://example.com/{url}")
    write(start(laptop, "fix"), {"a.txt": "one"})
    commit(laptop.checkout, {"b.txt": ""}, "Upstream moves"), git(laptop.checkout, "push", "upstream", "main")
    wrap("gh", 'echo "$@" > ~/gh; echo https://example.com/pull/7; exit')
    branch, asked = land(laptop, "fix", "--pr")["branch"], (Path.home() / "gh").read_text()
    assert f"--head me:{branch} --base main" in asked and "--repo example.com/acme/app" in asked
    assert subjects(origin, branch)[:2] == ["fix", "Upstream moves"]


def test_a_new_session_says_that_it_lacks_commits_of_the_checkout(laptop):
    assert laptop.new_session("even")["notes"] == []
    commit(laptop.checkout, {"a.txt": ""}, "Not pushed")
    assert "1 commit" in laptop.new_session("behind")["notes"][0]
