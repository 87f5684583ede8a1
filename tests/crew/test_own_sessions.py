import json
from pathlib import Path

import pytest

from tests.support.agents import diary, do, reaches, results_of, spawn
from tests.support.git import commit, git, write
from tests.support.mcp import Gateway, text
from tests.support.sessions import subjects
from tests.support.team import until


@pytest.mark.parametrize("strategy", ["full", "worktree"])
def test_a_lead_gives_a_worker_a_session_and_reads_merges_and_closes_it(laptop, origin, strategy):
    laptop.configure(f'[[rules]]\nclone_strategy = "{strategy}"')
    steps = [
        ["sh", "echo lead > lead.txt && git add . && git commit -qm Begin && echo draft > draft.txt"],
        ["call", "agent_spawn", {"name": "w", "own_session": True, "prompt": do(["sh", "cp lead.txt worker.txt"])}],
        ["call", "agent_wait", {}],
        ["call", "agent_output", {"agent": "w", "diff": True}],
        ["call", "agent_merge", {"agent": "w"}],
        ["call", "agent_close", {"agent": "w"}],
    ]
    lead = Path(laptop.new_session("feature", prompt=do(*steps))["path"])
    until(lambda: len(diary("result")) == 7, 60)
    diff, merged, closed = diary("result")[-3:]
    assert "+++ b/worker.txt" in diff and "b/lead.txt" not in diff and json.loads(merged)["files"] == ["worker.txt"]
    assert subjects(lead, "HEAD")[:2] == ["w", "Begin"] and git(lead, "status", "--short") == "?? draft.txt"
    assert json.loads(closed)["note"] == "its session w is recycled" and len(subjects(origin)) == 1


def test_a_conflict_changes_nothing_and_unmerged_work_is_kept(laptop, origin):
    laptop.configure("[agents]\nmax_sessions = 1")
    results_of(laptop, ["sh", "echo worker > README.md"], name="w", own_session=True)
    assert "max_sessions" in laptop.refused("agent", "spawn", "--own-session")
    commit(laptop.checkout, {"README.md": "lead"}, "Lead"), reaches(laptop, "w", "ready")
    said = laptop.run("agent", "merge", "w", code=1).stderr
    assert "conflicts with main in README.md" in said and git(laptop.checkout, "status", "--short", "-uno") == ""
    assert "is kept" in laptop.run("agent", "close", "w").stdout
    git(Path(laptop.sessions()[0]["path"]), *said.split("`")[1].split()[1:], "-Xours")
    for name in ("post-merge", "post-checkout"):
        write(laptop.checkout, {f".git/hooks/{name}": "#!/bin/sh\ntouch ~/hooked"})
        (laptop.checkout / ".git/hooks" / name).chmod(0o755)
    assert "README.md" in text(Gateway(laptop).call("agent_merge", agent="w"))
    assert (laptop.checkout / "README.md").read_text() == "worker\n" and not (Path.home() / "hooked").exists()


@pytest.mark.parametrize("theirs", [".env", ".env/inner", "__pycache__"])
def test_a_merge_overwrites_no_ignored_file(laptop, origin, theirs):
    spawn(laptop, name="w", own_session=True)
    write(path := Path(laptop.sessions()[0]["path"]), {theirs: "theirs"}), git(path, "add", "--force", theirs)
    commit(laptop.checkout, {"other.txt": ""}), write(laptop.checkout, own := {".env": "mine", "__pycache__/a": "mine"})
    assert "would be overwritten" in laptop.run("agent", "merge", "w", code=1).stderr
    assert {name: (laptop.checkout / name).read_text() for name in own} == own


def test_the_limits_of_the_leads_session_bind_a_worker_in_its_own(laptop, origin, quirky):
    calls = do(
        ["await", "go"], ["call", "q__echo", {}], ["call", "q__where", {}], ["await", "on"], ["call", "q__where", {}]
    )
    laptop.new_session("careful", prompt=do(["call", "agent_spawn", {"own_session": True, "prompt": calls}]))
    until(lambda: diary("result"))
    laptop.set_trust("q", "echo", "deny", session="careful"), (Path.home() / "go").touch()
    until(lambda: len(diary("result")) == 3)
    laptop.disable("q", session="careful"), laptop.enable("q", session="worker-1"), (Path.home() / "on").touch()
    until(lambda: len(diary("result")) == 4)
    denied, allowed, disabled = diary("result")[1:]
    assert "denied" in denied and "cwd" in allowed and "disabled" in disabled


def test_a_reader_gets_no_clone_and_a_spawn_that_fails_leaves_none(laptop, origin):
    laptop.configure("[spawn]\nmax_depth = 2")
    said = results_of(
        laptop,
        ["call", "agent_spawn", {"own_session": True}],
        ["call", "agent_merge", {"agent": "r"}],
        name="r",
        read_only=True,
    )
    assert "only a writer" in said[0] and "read-only" in said[1]
    assert "no session of its own" in laptop.refused("agent", "merge", "r")
    laptop.run("agent", "spawn", "--own-session", "--command", "no-such-agent", code=1)
    assert laptop.sessions() == []


def test_writers_that_share_a_folder_are_warned_once(laptop, origin):
    lines = ["ls", "git status --short -uno", "touch a.txt"]
    assert "warnings" not in spawn(
        laptop, name="first", prompt=do(["await", "go"], *(["guarded", one] for one in lines))
    )
    assert "warnings" not in spawn(laptop, read_only=True) and "warnings" not in spawn(laptop, own_session=True)
    assert "second writes in the same folder as first" in laptop.run("agent", "spawn", "--name", "second").stderr
    (Path.home() / "go").touch()
    until(lambda: len(diary("result")) == 3)
    assert ["second also writes in this folder" in result for result in diary("result")] == [False, True, False]
