from pathlib import Path

import pytest

from hived.work.sessions import sharing
from tests.support.agents import diary, do
from tests.support.git import commit, git, write
from tests.support.sessions import SHELL_ONLY, start
from tests.support.team import until
from tests.support.todos import unread


def overlaps(teammate):
    return {one["name"]: [(o["name"], o["paths"]) for o in one["overlaps"]] for one in teammate.sessions()}


def shared(teammate):
    return [event.data.get("paths", []) for event in teammate.events(kinds=["session.edited"])]


@pytest.fixture
def quickly(monkeypatch):
    for name in ("SHARE_S", "BUSY_LOOK_S", "QUIET_LOOK_S"):
        monkeypatch.setattr(sharing, name, 0.2)


def test_an_overlap_across_devices_is_noticed_unasked_and_an_agent_is_told_once(quickly, team, laptop, desktop, pair):
    desktop.configure(SHELL_ONLY)
    theirs = start(desktop, "limits")
    commit(theirs, {"src/api.py": "theirs"}), write(theirs, {"README.md": "theirs", "own.txt": "", ".env": "secret"})
    until(lambda: shared(laptop)[-1:] == [["README.md", "own.txt", "src/api.py"]])
    steps = ["cat README.md", "echo 1 > free.txt", "echo 1 > README.md", "echo 2 >> ./README.md"]
    laptop.new_session("auth", prompt=do(*(["guarded", line] for line in steps)))
    until(lambda: len(diary("result")) == 4)
    assert ["has also changed" in result for result in diary("result")] == [False, False, True, False]
    assert "limits" not in diary("result")[2] and "permissionDecision" not in diary("result")[2]
    until(lambda: unread(desktop) == ["overlap"] == unread(laptop)[-1:])
    assert overlaps(desktop) == {"auth": [("limits", ["README.md"])], "limits": [("auth", ["README.md"])]}
    for words in (["status"], ["session", "list"]):
        assert laptop.run(*words).stdout.count("auth: limits on desktop has also changed README.md") == 1
    assert "desktop has changed files of auth in the session limits: README.md" in laptop.run("inbox").stdout
    desktop.run("session", "delete", "limits", "--force")
    until(lambda: not laptop.status()["overlaps"] and shared(laptop)[-1] == [])


def test_looking_leaves_the_index_alone_and_sees_what_is_staged_later(quickly, laptop, origin):
    laptop.configure(SHELL_ONLY)
    index = (clone := start(laptop, "one")) / ".git/index"
    until(index.with_name("hive-index").exists)
    before = index.stat().st_mtime_ns
    write(clone, {"README.md": "changed"})
    until(lambda: shared(laptop) == [["README.md"]])
    assert index.stat().st_mtime_ns == before
    write(clone, {".env": "ignored until it is staged"}), git(clone, "add", "--force", ".env")
    until(lambda: shared(laptop)[-1] == [".env", "README.md"])


def test_sharing_is_bounded_in_size_and_rate_and_an_idle_session_shares_nothing(laptop, origin):
    laptop.configure(SHELL_ONLY)
    busy, _ = start(laptop, "busy"), start(laptop, "idle")
    write(busy, {f"{number:03}-{'x' * 100}\udcff": "" for number in range(600)})
    laptop.sessions(), laptop.idle()
    for name in ("000", "001"):
        write(busy, {name: ""}), laptop.sessions(), laptop.idle(), laptop.down(), laptop.sessions(), laptop.idle()
    (paths,) = shared(laptop)
    assert 300 < len(paths) < 320


def test_a_project_that_does_not_share_still_sees_its_own_overlaps(quickly, laptop, origin, tmp_path):
    laptop.configure(SHELL_ONLY)
    git(tmp_path, "init", other := tmp_path / "other"), commit(other, {"other.txt": ""})
    write(start(laptop, "one"), {"a.txt": ""})
    until(lambda: shared(laptop) == [["a.txt"]])
    laptop.configure(f"overlaps.share = false\n{SHELL_ONLY}")
    for session in (laptop.new_session("two"), laptop.new_session("elsewhere", remote=str(other))):
        write(Path(session["path"]), {"a.txt": ""})
    assert overlaps(laptop) == {"one": [("two", ["a.txt"])], "two": [("one", ["a.txt"])], "elsewhere": []}
    until(lambda: shared(laptop) == [["a.txt"], []])
