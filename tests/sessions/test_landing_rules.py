"""The rules of a landing, on repositories that are not plain."""

import subprocess
from pathlib import Path

import pytest

from hived.api.sessions import RestoreSession
from tests.support.git import commit, git, write
from tests.support.sandbox import PROGRAMS
from tests.support.sessions import SHELL_ONLY, add_submodule, files_on, land, push, script, start, subjects

ROT13 = "tr a-z n-za-m"


@pytest.fixture(autouse=True)
def shell_only(laptop, origin):
    laptop.configure(SHELL_ONLY)


def needs(program):
    return pytest.mark.skipif(program not in PROGRAMS, reason=f"needs {program}")


def hide_secrets(checkout):
    git(checkout, "config", "filter.hide.clean", ROT13), git(checkout, "config", "filter.hide.smudge", ROT13)
    push(checkout, {".gitattributes": "*.key filter=hide\n"})


def test_an_edit_made_in_a_merge_commit_lands(laptop, origin):
    commit(path := start(laptop, "fix"), {"a.txt": "one"})
    push(laptop.checkout, {"b.txt": "two"})
    git(path, "pull", "--no-rebase", "--no-commit", "origin", "main"), commit(path, {"in-merge.txt": "3"}, "Merge")
    push(laptop.checkout, {"c.txt": "four"})
    land(laptop, "fix")
    assert {"a.txt", "b.txt", "c.txt", "in-merge.txt"} < set(files_on(origin)) and "Merge" in subjects(origin)


def test_a_squash_keeps_bodies_and_trailers(laptop, origin):
    commit(path := start(laptop, "fix"), {"a.txt": "one"}, "First\n\n#1 is why.\n\nRefs: ACME-1")
    commit(path, {"b.txt": "two"}, "Second\n\nRefs: ACME-1\nFixes: #2")
    land(laptop, "fix", "--squash", "--message", "Both")
    message = "Both\n\n* First\n\n#1 is why.\n\n* Second\n\nRefs: ACME-1\nFixes: #2"
    assert git(origin, "log", "-1", "--format=%B") == message


@pytest.mark.parametrize("make", [write, commit])
def test_conflict_markers_stop_it_unless_the_base_had_them(laptop, origin, make):
    marked = "<<<<<<< HEAD\na\n=======\nb\n>>>>>>> theirs\n"
    push(laptop.checkout, {"fixture.txt": marked})
    make(path := start(laptop, "fix"), {"a.txt": marked, "fixture.txt": f"{marked}more\n"})
    assert "conflict markers in a.txt\n" in land(laptop, "fix", code=1)
    write(path, {"a.txt": "a\n"}), land(laptop, "fix")
    assert git(origin, "show", "main:a.txt") == "a"


@pytest.mark.parametrize("strategy", ["full", "worktree"])
def test_it_has_the_checkouts_filters_and_excludes_even_those_set_up_later(laptop, origin, strategy):
    laptop.configure(SHELL_ONLY + f'clone_strategy = "{strategy}"')
    path = start(laptop, "fix")
    write(laptop.checkout / ".git", {"more": f'[filter "hide"]\nclean = {ROT13}\nsmudge = {ROT13}\n'})
    write(laptop.checkout / ".git/info", {"attributes": "*.key filter=hide\n", "exclude": "notes.txt\n"})
    git(laptop.checkout, "config", "include.path", "more")
    write(path, {"a.key": "secret", "notes.txt": "private"}), land(laptop, "fix")
    assert git(origin, "show", "main:a.key") == "frperg" and "notes.txt" not in files_on(origin)


@pytest.mark.parametrize("fault", ["missing", "failing", "bypassed", "unlisted"])
def test_nothing_is_pushed_without_its_filter(laptop, origin, fault):
    hide_secrets(laptop.checkout), push(laptop.checkout, {"a.key": "old"})
    write(path := start(laptop, "fix"), {"a.key": "secret"})
    if fault == "missing":
        for folder in (laptop.checkout, path):
            git(folder, "config", "--remove-section", "filter.hide")
    elif fault == "failing":
        git(laptop.checkout, "config", "filter.hide.clean", "false")
    elif fault == "bypassed":
        git(laptop.checkout, "config", "filter.hide.clean", "sed -e /^hidden/b -e s/^/hidden/")
        git(laptop.checkout, "config", "filter.hide.smudge", "sed s/^hidden//")
        git(path, "-c", "filter.hide.clean=cat", "commit", "-am", "In the clear")
    else:
        write(path, {".gitattributes": ""})
    assert "filter" in land(laptop, "fix", code=1) and git(origin, "show", "main:a.key") == "byq"


@needs("git-crypt")
@pytest.mark.parametrize("strategy", ["full", "worktree"])
def test_git_crypt(laptop, origin, strategy):
    laptop.configure(SHELL_ONLY + f'clone_strategy = "{strategy}"')
    git(laptop.checkout, "crypt", "init")
    push(laptop.checkout, {".gitattributes": "*.key filter=git-crypt diff=git-crypt\n", "old.key": "first"})
    path = start(laptop, "fix")
    assert (path / "old.key").read_text() == "first"
    write(path, {"new.key": "second"}), push(laptop.checkout, {"b.txt": ""}), land(laptop, "fix")
    assert subprocess.check_output(["git", "-C", origin, "show", "main:new.key"]).startswith(b"\0GITCRYPT")
    git(laptop.checkout, "pull", "origin", "main")
    assert (laptop.checkout / "new.key").read_text() == "second"


@needs("git-crypt")
@pytest.mark.parametrize("secret", ["short", "long" * 20])
def test_a_file_that_the_base_has_since_put_under_git_crypt_is_not_pushed_in_the_clear(laptop, origin, secret):
    git(laptop.checkout, "crypt", "init"), write(start(laptop, "fix"), {"new.key": secret})
    push(laptop.checkout, {".gitattributes": "*.key filter=git-crypt\n"})
    assert "before its filter" in land(laptop, "fix", code=1) and "filter" in land(laptop, "fix", code=1)
    assert "new.key" not in files_on(origin)


@pytest.mark.parametrize(("nonce", "smudge"), [("fixed", "sed 1d"), ("$$", "sed '0,/^nonce/d'")])
@pytest.mark.parametrize("secret", ["one line\n", "two\nlines\n"])
def test_a_filter_that_mangles_plain_text_does_not_pass_it_for_its_own(laptop, origin, nonce, smudge, secret):
    git(laptop.checkout, "config", "filter.hide.clean", f"echo nonce {nonce}; {ROT13}")
    git(laptop.checkout, "config", "filter.hide.smudge", f"{smudge} | {ROT13}")
    push(laptop.checkout, {".gitattributes": "*.key filter=hide\n"})
    write(path := start(laptop, "fix"), {"a.key": secret})
    for words in (("add", "a.key"), ("commit", "-m", "In the clear"), ("rm", "--force", "a.key")):
        git(path, "-c", "filter.hide.clean=cat", *words)
    write(path, {"b.txt": ""})
    assert "before its filter" in land(laptop, "fix", code=1) and "In the clear" not in subjects(origin)


@needs("git-lfs")
@pytest.mark.parametrize("strategy", ["full", "worktree"])
def test_git_lfs(laptop, origin, tmp_path, strategy):
    laptop.configure(SHELL_ONLY + f'clone_strategy = "{strategy}"')
    git(laptop.checkout, "remote", "set-url", "origin", origin.as_uri())
    git(laptop.checkout, "lfs", "install", "--local")
    push(laptop.checkout, {".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n", "old.bin": "first"})
    path = start(laptop, "fix")
    assert (path / "old.bin").read_text() == "first"
    write(path, {"new.bin": "second"}), land(laptop, "fix")
    assert git(origin, "show", "main:new.bin").startswith("version ")
    git(laptop.checkout, "pull", "origin", "main")
    assert (laptop.checkout / "new.bin").read_text() == "second"


@pytest.mark.parametrize("hook", ["pre-commit", "commit-msg", "pre-push"])
@pytest.mark.parametrize("is_committed", [False, True])
def test_the_checkouts_hooks_decide_even_if_the_agent_skipped_them(laptop, origin, hook, is_committed):
    (commit if is_committed else write)(start(laptop, "fix"), {"a.txt": "one"})
    script(laptop.checkout / ".git/hooks" / hook, "echo Not today >&2; exit 1")
    assert "Not today" in land(laptop, "fix", code=1) and len(subjects(origin)) == 1


@pytest.mark.parametrize("base", ["main", "local"])
def test_no_hook_that_the_session_wrote_is_run(laptop, base):
    script(laptop.checkout / "hooks/pre-commit", "touch ~/mine"), git(laptop.checkout, "add", "hooks")
    push(laptop.checkout, {"a.txt": ""}), git(laptop.checkout, "switch", "-C", base)
    git(laptop.checkout, "config", "core.hooksPath", "hooks"), (path := start(laptop, "fix", base=base))
    for hook in ("pre-commit", "pre-push", "post-merge", "post-checkout"):
        script(path / "hooks" / hook, "touch ~/theirs"), script(path / ".git/hooks" / hook, "touch ~/theirs")
    git(path, "config", "core.hooksPath", "hooks"), land(laptop, "fix")
    assert (Path.home() / "mine").exists() and not (Path.home() / "theirs").exists()


def test_a_sparse_checkout_gives_a_sparse_session_that_deletes_nothing(laptop, origin):
    push(laptop.checkout, {"web/a.txt": "", "api/b.txt": ""}), git(laptop.checkout, "sparse-checkout", "set", "web")
    path = start(laptop, "fix")
    assert not (path / "api").exists()
    write(path, {"web/c.txt": "", "docs/d.txt": ""}), land(laptop, "fix")
    assert {"api/b.txt", "web/c.txt", "docs/d.txt"} < set(files_on(origin))


def test_checks_do_not_see_ignored_files_and_those_are_rescued(laptop, origin):
    write(path := start(laptop, "fix"), {"a.txt": "one", ".env": "results", "__pycache__/a.pyc": ""})
    assert "exited 1" in land(laptop, "fix", "--check", "test -f .env", code=1) and (path / ".env").exists()
    assert "rescue copy:\n  .env\n" in laptop.refused("session", "land", "fix")
    ended = land(laptop, "fix")["session"]
    assert (Path(laptop.do(RestoreSession(session=ended["id"]))["path"]) / ".env").read_text() == "results"


def test_what_set_up_and_checks_made_needs_no_rescue(laptop):
    push(laptop.checkout, {".gitignore": "build\ncoverage\n"})
    laptop.configure(SHELL_ONLY + 'commands = ["mkdir build && touch build/app"]')
    write(start(laptop, "fix"), {"a.txt": "one"})
    assert not land(laptop, "fix", "--check", "test -f build/app && touch coverage")["session"]["rescued"]


def test_a_merge_of_a_worker_runs_the_checks(laptop):
    laptop.configure("checks = ['test -f wanted.txt']")
    laptop.run("agent", "spawn", "--name", "w", "--own-session"), laptop.run("agent", "wait", "w")
    write(path := Path(laptop.sessions()[0]["path"]), {"a.txt": "one"})
    assert "exited 1" in laptop.run("agent", "merge", "w", code=1).stderr
    write(path, {"wanted.txt": ""}), laptop.run("agent", "merge", "w")
    assert Path(laptop.checkout / "a.txt").exists()


@pytest.mark.parametrize("strategy", ["full", "worktree"])
def test_a_remote_that_git_cannot_copy_file_by_file_is_cloned_all_the_same(laptop, origin, strategy):
    laptop.configure(SHELL_ONLY + f'clone_strategy = "{strategy}"')
    (origin / "objects/tmp_objdir-incoming").symlink_to("gone")
    assert (start(laptop, "fix") / "README.md").exists()


def test_a_landed_session_whose_folder_is_gone_is_recycled_and_has_no_path(laptop, origin):
    laptop.configure(SHELL_ONLY + 'clone_strategy = "worktree"')
    write(start(laptop, "fix"), {"a": ""}), land(laptop, "fix"), start(laptop, "next")
    assert "is recycled" in land(laptop, "fix", code=1) and "is recycled" in laptop.refused("session", "path", "fix")


@pytest.mark.parametrize("words", [(), ("--base", "here")])
def test_a_submodules_commit_that_nobody_can_fetch_goes_nowhere(laptop, origin, words):
    add_submodule(laptop.checkout, origin), git(laptop.checkout, "branch", "here")
    commit((path := start(laptop, "fix")) / "vendor", {"new.txt": ""})
    assert "submodule vendor is on no remote" in land(laptop, "fix", *words, code=1)
    git(path / "vendor", "push", "origin", "HEAD:refs/heads/new"), land(laptop, "fix", *words)


def test_a_link_that_gitmodules_lacks_leaves_the_real_submodules_filled(laptop, origin):
    add_submodule(laptop.checkout, origin), git(laptop.checkout, "clone", origin, "stray")
    git(laptop.checkout, "add", "stray"), git(laptop.checkout, "commit", "-m", "Stray")
    git(laptop.checkout, "push", "origin", "main")
    assert (start(laptop, "fix") / "vendor/.git").exists()


def test_a_commit_that_was_left_on_a_detached_head_goes_into_a_rescue_copy(laptop, origin):
    git(path := start(laptop, "fix"), "switch", "--detach"), commit(path, {"lost.txt": "one"})
    lost = git(path, "rev-parse", "HEAD")
    git(path, "switch", "-"), write(path, {"a.txt": ""})
    assert lost[:10] in str(land(laptop, "fix")["notes"])
    assert git(laptop.do(RestoreSession(session="fix"))["path"], "show", f"{lost}:lost.txt") == "one"
