import os
import re
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from tests.support.agents import diary, do, end_tmux, reaches, tmux
from tests.support.git import commit, git
from tests.support.mcp import Gateway, value
from tests.support.sessions import SHELL_ONLY
from tests.support.team import is_alive, until

pytestmark = pytest.mark.usefixtures("origin")


def windows():
    return tmux("list-windows", "-a", "-F", "#{session_name}:#{window_name}")


def test_a_session_is_a_clone_on_its_own_branch_with_an_agent_and_a_shell(laptop, origin):
    made = laptop.json("session", "new", "fix-auth", "--prompt", "!rm -rf x")
    assert re.fullmatch("[a-z0-9]{6}", made["id"]) and (made["state"], made["remote"]) == ("active", str(origin))
    assert git(made["path"], "branch", "--show-current") == f"fix-auth-{made['id']}"
    assert windows() == ["fix-auth:claude", "fix-auth:shell"]
    assert until(lambda: diary("message")) == ["[hive] !rm -rf x"]
    assert "--strict-mcp-config" not in diary("start")[0]["words"]
    reaches(laptop, "claude", "ready")
    until(lambda: "fix-auth" in (laptop.checkout / ".hive/sessions.toml").read_text())
    laptop.run("session", "delete", "fix-auth")
    assert not windows() and not Path(made["path"]).exists() and not is_alive(diary("start")[0]["pid"])


def test_rules_furnish_a_session_and_recycling_leaves_nothing_of_it(laptop):
    (laptop.checkout / ".env").write_text("KEY=1")
    laptop.configure(SHELL_ONLY + 'copy = [".env"]\ncommands = ["echo $HIVE_PORT > .git/port"]\nmax_recycled = 1')
    first, other = laptop.new_session("first"), laptop.new_session("other")
    path = Path(first["path"])
    assert (path / ".env").exists() and int((path / ".git/port").read_text()) == first["port"] != other["port"]
    git(path, "branch", "side")
    for name in ("first", "other"):
        laptop.run("session", "recycle", name)
    assert not (path / ".env").exists() and not Path(other["path"]).exists()
    laptop.configure(SHELL_ONLY)
    second = laptop.new_session("second")
    assert second["path"] == first["path"] and second["id"] != first["id"]
    assert git(path, "for-each-ref", "--format=%(refname:short)", "refs/heads") == second["branch"]


@pytest.mark.parametrize("strategy", ["full", "worktree"])
def test_no_work_is_lost(laptop, strategy):
    laptop.configure(SHELL_ONLY + f'clone_strategy = "{strategy}"')
    path = Path(laptop.new_session("fix")["path"])
    git(path, "checkout", "-b", "side")
    commit(path, {"side.txt": "kept"}, "Retry logic")
    git(path, "checkout", "-")
    (path / "README.md").write_text("stashed")
    git(path, "stash")
    (path / "notes.txt").write_text("untracked")
    laptop.sessions()  # which records the branch that it is on
    said = laptop.refused("session", "recycle", "fix")
    assert all(words in said for words in ("notes.txt", "1 stash", "Retry logic on branch side"))
    assert laptop.json("session", "recycle", "fix", "--force")["rescued"]
    laptop.run("session", "prune")
    path = Path(laptop.json("session", "restore", "fix")["path"])
    git(path, "stash", "pop")
    assert [(path / name).read_text() for name in ("README.md", "notes.txt")] == ["stashed", "untracked"]
    assert git(path, "show", "side:side.txt") == "kept"


def test_a_missing_folder_is_corruption_and_being_offline_is_not(laptop, origin):
    laptop.configure(SHELL_ONLY)
    shutil.rmtree(laptop.new_session("lost")["path"])
    laptop.new_session("kept")
    origin.rename(origin.with_name("away"))
    assert {one["name"]: one["state"] for one in laptop.sessions()} == {"lost": "corrupted", "kept": "active"}
    assert "can only be deleted" in laptop.refused("session", "attach", "lost")
    laptop.run("session", "delete", "lost")
    laptop.run("session", "recycle", "kept")
    assert "could not be reached" in laptop.new_session("again")["notes"][0]


@pytest.mark.processes
def test_attach_rebuilds_tmux_after_a_reboot_and_the_agent_resumes(laptop):
    laptop.new_session("fix", prompt="Remember this.")
    until(lambda: diary("message"))
    reaches(laptop, "claude", "ready")
    laptop.kill()
    end_tmux()
    reaches(laptop, "claude", "not-found")
    assert "attach -t fix" in laptop.run("session", "attach", "fix").stdout
    reaches(laptop, "claude", "ready")
    assert len({start["thread"] for start in diary("start")}) == 1 < len(diary("start"))


def test_any_name_is_safe_and_means_one_session(laptop):
    laptop.configure(SHELL_ONLY)
    names = ["Fix Auth", "fix-auth", "fix", "a.b:c", 'it\'s "#{pid}" $(id);', "-rf", "größe", "修复"]
    made = [laptop.new_session(name) for name in names]
    assert len({one["tmux_session"] for one in made}) == len(windows()) == len(names)
    laptop.run("session", "delete", "fix")
    assert "there is no session fix" in laptop.refused("session", "delete", "fix")
    laptop.run("session", "rename", "--", "-rf", "tidy")
    assert "tidy:shell" in windows() and len(windows()) == len(names) - 1


def test_concurrent_sessions_never_share_a_recycled_clone(laptop):
    laptop.configure(SHELL_ONLY)
    spare = laptop.new_session("old")["path"]
    laptop.run("session", "recycle", "old")
    with ThreadPoolExecutor(5) as pool:
        paths = {made["path"] for made in pool.map(laptop.new_session, "abcde")}
    assert len(paths) == 5 and spare in paths


def test_a_failure_is_named_and_leaves_nothing(laptop):
    assert "git clone failed" in laptop.refused("session", "new", "x", "--remote", "nowhere")
    assert "no branch gone" in laptop.refused("session", "new", "x", "--base", "gone")
    laptop.configure('[[rules]]\nwindows = [{ name = "a", agent = "no-such-agent" }]')
    assert "no-such-agent was not found" in laptop.refused("session", "new", "x")
    laptop.configure('[[rules]]\ncommands = ["echo broken; exit 7"]')
    assert "status 7: broken" in laptop.refused("session", "new", "x")
    assert not windows() and not os.listdir(laptop.folder.clones)  # noqa: PTH208


@pytest.mark.processes
def test_a_crash_midway_is_cleared_away(laptop):
    pid = Path.home() / "pid"
    laptop.configure(f'[[rules]]\ncommands = ["echo $$ > {pid}; exec sleep 600"]')
    making = laptop.start("session", "new", "x")
    until(lambda: pid.exists() and pid.read_text())
    laptop.kill()
    assert making.wait() == 1 and laptop.sessions() == []
    assert not list(laptop.folder.clones.iterdir()) and not is_alive(int(pid.read_text()))


def test_a_password_is_never_waited_for_nor_shown(laptop):
    class Locked(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(401)
            self.send_header("WWW-Authenticate", "Basic")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Locked) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            for user in ("", "me:hunter2@"):
                url = f"http://{user}127.0.0.1:{server.server_port}/x.git"
                said = laptop.refused("session", "new", "x", "--remote", url)
                assert "cannot type a password" in said and "hunter2" not in said
        finally:
            server.shutdown()


def test_teammates_see_sessions_and_cannot_touch_them(team, laptop, desktop, origin):
    git(laptop.checkout, "config", "--global", f"url.{origin}.insteadOf", "https://me:hunter2@example.com/acme.git")
    laptop.new_session("fix", remote="https://me:hunter2@example.com/acme.git", prompt=do(["dialog"]))
    until(lambda: [agent["state"] for agent in desktop.agents()] == ["needs-approval"])
    (seen,) = desktop.sessions()
    assert (seen["owner"], seen["remote"], seen["stale"]) == ("laptop", "https://example.com/acme.git", False)
    assert "runs on laptop" in desktop.refused("session", "delete", "fix")
    assert "runs on laptop" in desktop.refused("agent", "send", "claude", "yes")
    assert not re.search("hunter2|proceed", desktop.run("log", "--all", "--json").stdout)
    laptop.down()
    until(lambda: desktop.sessions()[0]["stale"])


def test_any_terminal_tool_is_an_agent(laptop):
    tool = "sh -c 'printf \\\"Go on? (y/n)\\\"; read a; echo; echo fine; read a'"
    laptop.configure(f'[[rules]]\nwindows = [{{ name = "aider", agent = "{tool}" }}]')
    laptop.new_session("fix")
    for state in ("needs-approval", "ready"):
        reaches(laptop, "aider", state)
        tmux("send-keys", "-t", "=fix:", "Enter")
    reaches(laptop, "aider", "exited")


def test_a_session_is_a_scope(laptop, quirky):
    laptop.configure(SHELL_ONLY)
    path, chat = laptop.new_session("fix")["path"], laptop.new_session("chat", here=True)
    laptop.set_trust("q", "echo", "deny", session="fix")
    laptop.set_trust("q", "crash", "deny")
    laptop.set_trust("q", "crash", "allow", session="fix")
    laptop.disable("q", session="chat")
    inside = Gateway(laptop, cwd=path)
    assert not {"q__echo", "q__crash"} & set(inside.tools()) and value(inside.call("q__where"))["cwd"] == path
    assert "q__echo" in Gateway(laptop).tools() and "q__echo" not in Gateway(laptop, "--session", "chat").tools()
    laptop.run("session", "delete", "chat")
    assert chat["path"] == str(laptop.checkout) and (laptop.checkout / "README.md").exists()


def test_edits_that_git_status_hides_are_work_too(laptop, tmp_path):
    (laptop.checkout / ".env").write_text("KEY=1")
    laptop.configure(SHELL_ONLY + 'copy = [".env"]')
    path = Path(laptop.new_session("fix")["path"])
    git(path, "update-index", "--skip-worktree", "README.md")
    git(path, "update-index", "--assume-unchanged", ".gitignore")
    git(path, "worktree", "add", tmp_path / "extra")
    for name in (".env", "README.md", ".gitignore"):
        (path / name).write_text(".env")
    assert "(.gitignore, README.md, .env)" in laptop.refused("session", "delete", "fix")
    laptop.run("session", "delete", "fix", "--force")
    laptop.run("session", "restore", "fix")
    assert git(tmp_path / "extra", "branch", "--show-current") == "extra"
