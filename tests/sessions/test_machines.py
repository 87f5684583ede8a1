"""Other people's machines, simulated: macOS, tmux 3.2 and git 3."""

import os
import subprocess
from pathlib import Path

import psutil
import trio

from hived.base.git.branches import Branches
from hived.base.paths import Folder
from hived.base.tmux import Tmux
from tests.support.agents import tmux
from tests.support.git import git
from tests.support.mcp import value
from tests.support.sessions import SHELL_ONLY, wrap
from tests.support.team import is_alive, until


def test_a_session_gets_its_callers_variables_and_another_does_not(laptop, origin):
    laptop.configure(
        '[[rules]]\nwindows = [{ name = "w", command = "env > .git/seen.new; mv .git/seen.new .git/seen" }]\n'
    )
    odd = "a \"b\" 'c' $HOME #{x} ~ \\ é;"
    for name, variables in (("one", {"ODD": odd, "LONG": "x" * 30_000}), ("two", {})):
        laptop.run("status", env=laptop.env | variables)
        seen = Path(laptop.json("session", "new", name, env=laptop.env | variables)["path"], ".git/seen")
        until(seen.exists)
        assert (f"ODD={odd}\n" in seen.read_text()) == bool(variables)


def test_new_clones_avoid_a_home_with_a_space_and_old_ones_stay(team, tmp_path, monkeypatch):
    (laptop,) = team("Application Support")
    git(laptop.checkout, "init"), git(laptop.checkout, "commit", "--allow-empty", "-m", "Start")
    laptop.configure(SHELL_ONLY)
    with monkeypatch.context() as release1:
        release1.setattr(Folder, "clones", property(lambda folder: folder.clone_folders()[0]))
        laptop.down()
        old = laptop.new_session("old")["path"]
    laptop.down()
    new = laptop.new_session("new")["path"]
    assert " " in old and " " not in new
    for path in (old, new):
        assert {session["path"] for session in laptop.json("session", "list", cwd=path)} == {old, new}
    laptop.run("session", "recycle", "old"), laptop.run("session", "delete", "new")
    assert not Path(old).exists() and not Path(new).exists()


def test_a_server_is_ended_even_where_reading_environments_raises(laptop, quirky, monkeypatch):
    def environ(process):
        raise SystemError("returned a result with an exception set")

    pid = value(laptop.call("q", "where"))["pid"]
    monkeypatch.setattr(psutil.Process, "environ", environ)
    laptop.disable("q")
    assert not is_alive(pid)


def test_a_tmux_that_takes_no_client_still_shows_a_message(tmp_path):
    wrap(
        "tmux",
        'case "$*" in *display-message*" -c "*) echo usage >&2; exit 1;; *display-message*) echo "$*" > ~/shown;; esac',
    )
    tmux("new-session", "-d")
    with subprocess.Popen(
        ["tmux", "-S", os.environ["HIVE_TMUX_SOCKET"], "-C", "attach"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL
    ):
        until(lambda: tmux("list-clients"))
        trio.run(Tmux().tell_clients, "it waits")
    assert "it waits" in (Path.home() / "shown").read_text()


def test_worktrees_where_bare_repositories_must_be_named(laptop, origin):
    git(laptop.checkout, "config", "--global", "safe.bareRepository", "explicit")
    laptop.configure(SHELL_ONLY + 'clone_strategy = "worktree"')
    for name in ("one", "two"):
        assert Path(laptop.new_session(name)["path"], "README.md").exists()
    laptop.run("session", "delete", "one")


def test_the_branch_is_asked_of_git_where_head_names_none(tmp_path):
    """HEAD names no branch beside a reftable."""
    git(tmp_path, "init", "clone")
    (tmp_path / "clone/.git/HEAD").write_text("ref: refs/heads/.invalid\n")
    wrap("git", 'case "$*" in *symbolic-ref*) echo refs/heads/fix; exit;; esac')
    assert trio.run(Branches().of, tmp_path / "clone") == "fix"
