from pathlib import Path

from tests.support.agents import diary, reaches
from tests.support.git import commit, git, write
from tests.support.sessions import SHELL_ONLY, push, start, subjects
from tests.support.team import until
from tests.support.todos import add, show, unread


def test_a_teammate_continues_from_the_exact_tree_with_the_note(team, laptop, desktop, pair, origin):
    laptop.configure(f'{SHELL_ONLY}copy = ["local.cfg"]')
    write(laptop.checkout, {"local.cfg": "token"})
    path = start(laptop, "fix")
    commit(path, {"done.txt": "1"}, "Do half"), write(path, {"half done.txt": "2", ".env": "secret"})
    (path / "README.md").unlink()
    words = ("session", "handoff", "fix", "--to", "Desktop", "--note", "The tests are left")
    preview = laptop.refused(*words)
    assert all(word in preview for word in ("Do half", "half done.txt", "README.md (deleted)", "ignores them:\n  .env"))
    assert git(origin, "branch", "--list", "handoff/*") == "" and subjects(path, "HEAD")[0] == "Do half"
    id = laptop.json(*words, "--yes")["id"]
    push(laptop.checkout, {"later.txt": ""})
    until(lambda: unread(desktop) == ["handoff"])
    assert f"--todo {id}" in desktop.run("inbox").stdout and desktop.json("todo", "next") is None
    theirs = start(desktop, "go-on", todo=id)
    assert git(theirs, "rev-parse", "HEAD") == git(path, "rev-parse", "HEAD")
    assert {file.name for file in theirs.iterdir()} == {".git", ".gitignore", "done.txt", "half done.txt"}
    assert '{"author": "laptop", "handoff_note": "The tests are left"}' in until(lambda: diary("message"))[0]
    laptop.sessions(), laptop.idle(), team.converged()
    assert not any(session["overlaps"] for session in desktop.sessions())
    laptop.run("session", "recycle", "fix"), reaches(desktop, "go-on", "ready")
    desktop.run("session", "land", "go-on", "--yes")
    assert subjects(origin)[:3] == ["fix", "Do half", "Move on"] and show(desktop, id)["status"] == "done"


def test_a_sessions_todo_goes_with_it_and_a_lost_branch_starts_nothing(team, laptop, desktop, pair, origin):
    laptop.configure(SHELL_ONLY)
    write(start(laptop, "fix", todo=(id := add(laptop, "Fix the login"))), {"a.txt": ""})
    assert "did you mean desktop?" in laptop.refused("session", "handoff", "fix", "--to", "desktp", "--yes")
    todo = laptop.json("session", "handoff", "fix", "--to", "desktop", "--yes")
    assert (todo["id"], todo["assignee"], todo["claimed_by"]) == (id, "desktop", None) and not unread(laptop)
    git(origin, "branch", "-D", todo["handoff"]["branch"]), git(origin, "gc", "--prune=now"), team.converged()
    assert "could not be fetched" in desktop.refused("session", "new", "go-on", "--todo", id)
    assert "leave out --here" in desktop.refused("session", "new", "go-on", "--todo", id, "--here")


def test_work_that_is_handed_back_overlaps_with_none_of_its_past(team, laptop, desktop, pair):
    laptop.configure(SHELL_ONLY), desktop.configure(SHELL_ONLY), git(laptop.checkout, "branch", "feature")
    path = start(laptop, "first", base="feature")
    assert "no work in first" in laptop.refused("session", "handoff", "first", "--to", "desktop", "--yes")
    write(path, {"a.txt": ""})
    todo = laptop.json("session", "handoff", "first", "--to", "desktop", "--yes")
    assert "has no branch feature" in todo["notes"][0]
    team.converged(), start(desktop, "second", todo=todo["id"]), desktop.sessions(), desktop.idle()
    desktop.run("session", "handoff", "second", "--to", "laptop", "--yes"), team.converged()
    start(laptop, "third", todo=todo["id"])
    assert [session["overlaps"] for session in laptop.sessions()] == [[], [], []]


def test_nothing_is_handed_off_unless_it_reached_a_remote(laptop, desktop, origin):
    laptop.configure(SHELL_ONLY)
    write(start(laptop, "fix"), {"a.txt": ""})
    Path(origin, "hooks/pre-receive").write_text("#!/bin/sh\nexit 1"), Path(origin, "hooks/pre-receive").chmod(0o755)
    assert "declined" in laptop.run("session", "handoff", "fix", "--to", "desktop", "--yes", code=1).stderr
    git(laptop.checkout, "remote", "remove", "origin"), start(laptop, "local")
    assert "no remote" in laptop.run("session", "handoff", "local", "--to", "desktop", "--yes", code=1).stderr
    assert laptop.json("todo", "list") == []


def test_a_later_assignment_is_no_handoff(team, laptop, desktop, pair):
    laptop.configure(SHELL_ONLY)
    write(start(laptop, "fix"), {"a.txt": ""})
    todo = laptop.json("session", "handoff", "fix", "--to", "desktop", "--yes")["id"]
    team.converged(), desktop.run("todo", "update", todo, "--assignee", "laptop"), team.converged()
    assert unread(laptop) == ["assignment"]
