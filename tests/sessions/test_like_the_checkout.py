"""A session is like the checkout that it came from, in the person's own tmux."""

from pathlib import Path

import pytest

from hived.api.crew import SpawnWorker
from tests.support.agents import diary, end_tmux, reaches, tmux
from tests.support.git import git, write
from tests.support.sessions import SHELL_ONLY, push, start, wrap
from tests.support.team import until


@pytest.mark.parametrize("strategy", ["full", "worktree"])
def test_it_has_the_checkouts_identity_and_signs(laptop, origin, tmp_path, strategy):
    laptop.configure(SHELL_ONLY + f'clone_strategy = "{strategy}"')
    wrap(
        "signer",
        "cat > /dev/null; printf '\\n[GNUPG:] SIG_CREATED \\n' >&2; "
        "printf -- '-----BEGIN PGP SIGNATURE-----\\n%s\\n' $3; exit",
    )
    write(tmp_path, {"work.cfg": '[user]\nemail = work@example.com\nname = "A \\"B\\" #1"\n'})
    git(tmp_path, "config", "--global", f"includeIf.gitdir:{laptop.checkout}/.path", tmp_path / "work.cfg")
    for pair in (("commit.gpgSign", "true"), ("gpg.program", "signer"), ("user.signingKey", "WORKKEY")):
        git(laptop.checkout, "config", *pair)
    write(start(laptop, "fix"), {"a.txt": "one"})
    laptop.run("session", "land", "fix", "--squash", "--yes")
    assert all(
        words in git(origin, "cat-file", "commit", "main") for words in ('A "B" #1 <work@example.com>', "WORKKEY")
    )
    git(laptop.checkout, "config", "--unset", "commit.gpgSign")
    assert "gpgsign" not in git(start(laptop, "next"), "config", "--list")


def test_files_are_copied_as_they_are(laptop, origin):
    write(laptop.checkout, {"tools/run": "#!/bin/sh", "tools/.hidden": "x", "secrets/env": "KEY=1"})
    (tools := laptop.checkout / "tools").joinpath("run").chmod(0o700)
    (tools / "empty").mkdir()
    for link, target in {
        "tools/alias": "run",
        "tools/all": ".",
        "tools/broken": "nowhere",
        ".env": "secrets/env",
    }.items():
        (laptop.checkout / link).symlink_to(target)
    laptop.configure(SHELL_ONLY + 'copy = ["tools", ".env"]')
    path = start(laptop, "fix")

    def listing(folder):
        return {one.name: (one.lstat().st_mode, one.is_symlink() and one.readlink()) for one in folder.iterdir()}

    assert listing(path / "tools") == listing(tools) and (path / ".env").read_text() == "KEY=1"
    laptop.run("session", "delete", "fix")


def test_in_a_monorepo_it_opens_in_the_same_folder(laptop, origin):
    push(laptop.checkout, {"apps/web/src/main.js": "one"})
    write(web := laptop.checkout / "apps/web", {".env": "KEY=1"})
    laptop.run("link", cwd=web)
    write(web, {".hive/config.toml": SHELL_ONLY + 'copy = [".env"]\ncommands = ["test -f .env -a -d src"]'})
    laptop.run("approve", "config", "--yes", cwd=web)
    path = Path(laptop.json("session", "new", "fix", cwd=web / "src")["path"])
    until(lambda: tmux("list-panes", "-a", "-F", "#{pane_current_path}") == [str(path / "apps/web/src")])
    laptop.apply('[[rules]]\nwrite = "src/**"\nlevel = "deny"')
    assert laptop.json("policy", "explain", "--write", "src/main.js", cwd=path / "apps/web")["level"] == "deny"
    write(path, {"apps/web/src/main.js": "two"})
    laptop.run("session", "land", "fix", "--yes", "--check", "grep two src/main.js")


def test_a_harness_or_profile_takes_the_first_window(laptop, origin):
    laptop.configure('[agents.profiles.careful]\nharness = "claude"\nmodel = "big"')
    assert "did you mean careful" in laptop.refused("session", "new", "fix", "--harness", "carful")
    laptop.run("session", "new", "fix", "--harness", "careful")
    assert (
        tmux("list-windows", "-a", "-F", "#W") == ["careful", "shell"]
        and "big" in until(lambda: diary("start"))[0]["words"]
    )


@pytest.mark.parametrize(
    "options",
    [
        "set -g base-index 1\nsetw -g pane-base-index 1\nset -g renumber-windows on\nset -g default-command 'exec sh'",
        "set -g destroy-unattached on\nsetw -g remain-on-exit on\nsetw -g synchronize-panes on",
        "set-hook -g after-new-session 'split-window'\nset-hook -g after-new-window 'split-window'",
        "set -g no-such-option on\nnew-session -d -s mine",
    ],
)
def test_it_survives_the_users_tmux_options(laptop, origin, options):
    write(Path.home(), {".tmux.conf": options})
    laptop.new_session("fix"), laptop.do(SpawnWorker(name="w", session="fix"))
    for agent in ("fix", "fix/w"):
        reaches(laptop, agent, "ready"), laptop.run("agent", "send", agent, f"For {agent}")
    until(lambda: diary("message") == ["[hive] For fix", "[hive] For fix/w"])
    laptop.run("agent", "wait", "fix", "fix/w"), laptop.run("session", "delete", "fix")
    assert "fix" not in tmux("list-sessions", "-F", "#S")


def test_an_option_that_it_cannot_survive_is_named(laptop, origin):
    write(Path.home(), {".tmux.conf": "set -s exit-unattached on"})
    assert "exit-unattached" in laptop.refused("session", "new", "fix")


def test_a_session_that_a_plugin_restored_is_taken_over_and_a_namesake_is_not(laptop, origin):
    paths = {"fix": start(laptop, "fix"), "other": start(laptop, "other") and laptop.checkout}
    end_tmux()
    for name, path in paths.items():
        tmux("new-session", "-d", "-s", name, "-n", "claude", "-c", path, ";", "new-window", "-n", "shell", "-c", path)
    laptop.run("session", "attach", "fix"), reaches(laptop, "fix", "ready")
    assert sorted(tmux("list-windows", "-t", "=fix", "-F", "#W")) == ["claude", "shell"]
    laptop.run("session", "delete", "fix", "other")
    assert tmux("list-sessions", "-F", "#S") == ["other"]
