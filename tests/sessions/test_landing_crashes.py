"""The daemon is killed at each step of a landing, and its next start finishes or undoes it."""

from pathlib import Path

import pytest

from tests.support.git import commit, git, write
from tests.support.sessions import SHELL_ONLY, files_on, land, push, start, subjects, wrap
from tests.support.team import until

pytestmark = pytest.mark.processes

UNDONE = ["add --all", "commit --quiet", "merge --quiet", "rebase --quiet", "checkout --quiet -B", "version"]
FINISHED = ["push --no-follow-tags", "update-ref HEAD", "stash list"]


@pytest.mark.parametrize("step", UNDONE + FINISHED)
def test_a_kill_after_any_step(laptop, origin, step):
    laptop.configure(SHELL_ONLY)
    todo = laptop.json("todo", "add", "Finish")["id"]
    commit(path := start(laptop, "fix", todo=todo), {"a.txt": "one"}, "First")
    write(path, {"b.txt": "two", ".env": "mine"}), push(laptop.checkout, {"c.txt": "three"})
    # A check runs `git version`, after it has made a file and changed another.
    check = "touch report.xml; test -d ~/killed || echo more >> a.txt; git version"
    pid = laptop.status()["pid"]
    kill = f'$REAL "$@"; kill -9 {pid}; exit 1'
    is_landing = f"test -e {path}/.git/FETCH_HEAD"
    (path / ".git/FETCH_HEAD").unlink(missing_ok=True)
    wrap("git", f'case " $* " in *" {step} "*) {is_landing} && mkdir ~/killed && {{ {kill}; }};; esac')
    laptop.run("session", "land", "fix", "--yes", "--check", check if step == "version" else "true", code=1)
    assert (Path.home() / "killed").exists()
    until(lambda: laptop.run("up", code=None).returncode == 0 and laptop.status()["pid"] != pid)
    if step in UNDONE:
        assert subjects(origin)[0] == "Move on" and git(path, "branch", "--show-current").startswith("fix-")
        assert [(path / name).read_text() for name in ("a.txt", "b.txt", ".env")] == ["one", "two", "mine"]
        land(laptop, "fix")
    until(lambda: laptop.json("session", "list", "--all")[0]["state"] == "recycled")
    assert subjects(origin)[:-1] == ["Finish", "First", "Move on"] and "report.xml" not in files_on(origin)
    landed = laptop.run("log", "--kind", "session.landed", "--json").stdout
    assert landed.count("session.landed") == 1 and git(origin, "rev-parse", "main") in landed
    assert laptop.json("todo", "show", todo)["status"] == "done"
    until(lambda: laptop.run("session", "restore", "fix", code=None).returncode == 0)
    assert (Path(laptop.json("session", "list")[0]["path"]) / ".env").read_text() == "mine"
