"""What counts as work that exists nowhere else."""

import os
import random
import subprocess
from pathlib import Path

import pytest

from hived.api.errors import HiveError
from hived.api.sessions import DeleteSession, RecycleSession, RestoreSession
from tests.support.agents import diary, do
from tests.support.git import commit, git
from tests.support.sessions import SHELL_ONLY, add_submodule, push, start
from tests.support.team import until


def commit_twice(path):
    for text in ("one", "two"):
        commit(path, {"app.txt": f"{text}\n" + "same\n" * 9}, f"Try {text}")


def merge(checkout, path, how):
    git(checkout, "fetch", path, "HEAD")
    words = {
        "merge": ["merge", "--no-edit", "FETCH_HEAD"],
        "rebase": ["cherry-pick", "..FETCH_HEAD"],
        "squash": ["merge", "--squash", "FETCH_HEAD"],
    }
    git(checkout, *words[how]), git(checkout, "commit", "--allow-empty", "-m", "Merged")
    git(checkout, "push", "origin", "main")


@pytest.mark.parametrize("how", ["merge", "rebase", "squash"])
def test_work_that_reached_the_base_is_saved_even_if_it_was_changed_since(laptop, origin, how):
    laptop.configure(SHELL_ONLY)
    done, more, _ = (start(laptop, name) for name in ("done", "more", "fresh"))
    (
        commit_twice(done),
        git(more, "pull", "--ff-only", done, "HEAD"),
        commit(more, {"app.txt": " two\n" + "same\n" * 9}, "Indent"),
    )
    (
        push(laptop.checkout, {"other.txt": "one"}),
        merge(laptop.checkout, done, how),
        push(laptop.checkout, {"app.txt": "rewritten"}),
    )
    assert [one["name"] for one in laptop.json("session", "recycle", "--merged")] == ["done"]
    assert "Indent" in laptop.run("session", "delete", "more", "fresh", code=1).stderr
    assert [one["name"] for one in laptop.sessions() if one["state"] == "active"] == ["more"]


def test_the_picture_of_the_remote_is_fresh_or_says_that_it_is_not(laptop, origin):
    laptop.configure(SHELL_ONLY)
    made = laptop.new_session("fix")
    commit_twice(Path(made["path"])), git(made["path"], "push")
    away = origin.rename(origin.with_name("away"))
    assert "could not look" in laptop.refused("session", "recycle", "fix")
    git(away.rename(origin), "branch", "-D", made["branch"])
    assert "2 commits on no remote" in laptop.refused("session", "recycle", "fix")
    git(made["path"], "push"), laptop.run("session", "recycle", "fix")

    git(origin, "branch", "-m", made["branch"], "trunk"), git(origin, "symbolic-ref", "HEAD", "refs/heads/trunk")
    assert (start(laptop, "next") / "app.txt").exists()
    laptop.run("session", "recycle", "next")
    assert "there is no branch" in laptop.refused("session", "new", "x", "--base", made["branch"])


def test_a_working_agent_is_not_ended_without_a_word(laptop, origin):
    laptop.new_session("fix", prompt=do(["await", "never"]))
    until(lambda: diary("message"))
    assert "claude is still working" in laptop.run("session", "recycle", "fix", code=1).stderr
    assert "is still working" in laptop.run("session", "land", "fix", "--yes", code=1).stderr
    assert "stopped claude" in laptop.run("session", "recycle", "fix", "--force").stdout


# Each line leaves the word $W somewhere in the repository that it runs in.
WORK = [
    "echo $W >> README.md",
    "mkdir -p 'a b/é' && echo $W > 'a b/é/new\nline'",
    "echo $W > staged && git add staged && rm staged",
    "echo $W > c && git add c && git commit -qm C",
    "git switch -qc side$W && echo $W > s && git add s && git commit -qm S && git checkout -q -",
    "git checkout -q --detach && echo $W > d && git add d && git commit -qm D",
    "echo $W >> README.md && git stash -q",
    "git update-index --skip-worktree README.md && echo $W >> README.md",
    "git init -q inner && echo $W > inner/file",
    "ln -s $W link",
]
HARMLESS = [
    "true",
    "mkdir __pycache__; touch __pycache__/x",
    "git branch -f same",
    "git tag -f mine",
    "git fetch -q",
    "touch README.md",
]


def holds(folder, word):
    """Whether a word is in any file, link or object of a folder."""
    objects = "find . -name objects -exec git --git-dir={}/.. --work-tree=. cat-file --batch-all-objects --batch ';'"
    found = subprocess.run(
        f"grep -rh {word} .; find . -type l -exec readlink {{}} +; {objects}",
        shell=True,
        cwd=folder,
        capture_output=True,
    )
    return word.encode() in found.stdout


@pytest.mark.parametrize("seed", range(12))
def test_in_any_repository_work_is_refused_rescued_and_never_passed_on(laptop, origin, seed):
    choose, word = random.Random(seed), f"precious{seed}"
    strategy, library = ("full", "worktree")[seed % 2], ("none", "filled", "empty")[seed % 3]
    laptop.configure(SHELL_ONLY + f'clone_strategy = "{strategy}"')
    if library != "none":
        add_submodule(laptop.checkout, origin)
    if library == "empty":
        git(laptop.checkout, "submodule", "deinit", "vendor")
    for has_work in (False, True, True, True):
        path = start(laptop, "s")
        assert (path / "vendor/README.md").exists() == (library == "filled")
        assert strategy == "worktree" or not holds(path, word)
        folder = path / choose.choice(["", "vendor", "vendor"] if library != "none" else [""])
        is_empty = folder != path and library == "empty"
        lines = [] if is_empty else choose.sample(HARMLESS, 2)
        lines += [choose.choice([WORK[1], WORK[-1]] if is_empty else WORK)] if has_work else []
        word = f"precious{choose.getrandbits(32)}"
        subprocess.run(["sh", "-ec", "\n".join(lines)], cwd=folder, env=os.environ | {"W": word}, check=True)
        if has_work:
            with pytest.raises(HiveError, match="the session s has"):
                laptop.do(RecycleSession(session="s"))
        ended = laptop.do(RecycleSession(session="s", force=has_work))
        assert ended["rescued"] == has_work, lines
        if has_work:
            restored = Path(laptop.do(RestoreSession(session=ended["id"]))["path"])
            assert holds(restored, word) or holds(laptop.folder.path / "bare", word), lines
            with pytest.raises(HiveError, match=r"the session s has \d"):
                laptop.do(DeleteSession(session=ended["id"]))
            laptop.do(DeleteSession(session=ended["id"], force=True))


def test_a_commit_in_a_submodule_that_was_emptied_is_work(laptop, origin):
    laptop.configure(SHELL_ONLY), add_submodule(laptop.checkout, origin)
    path = start(laptop, "s")
    commit(path / "vendor", {"patch.c": "one"}, "Patch the library"), git(path, "submodule", "deinit", "-f", "vendor")
    assert "Patch the library" in laptop.refused("session", "delete", "s")
