"""One set-up guards every agent, in every folder."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from hived import client
from tests.support.git import git
from tests.support.hooks import FILES, Hook, command_in, refusal
from tests.support.mcp import Gateway
from tests.support.team import GIT, until
from tests.support.todos import add

POLICY = '[[rules]]\nrun = "touch no"\nread = "**/.env"\nwrite = "locked"\nfetch = "*.example.org"\nlevel = "deny"'
URL = "https://a.example.org/x"
CALLS = {
    "claude": {"Bash": {"command": "touch no"}, "Artifact": {"file_path": ".env"}, "Monitor": {"ws": {"url": URL}}},
    "codex": {"Bash": {"command": "touch no"}, "view_image": {"path": ".env"}},
    "gemini": {"run_shell_command": {"command": "touch no"}, "web_fetch": {"prompt": f"Sum up {URL}."}},
    "copilot": {"bash": {"command": "touch no"}, "create": {"path": "locked"}},
    "opencode": {"bash": {"command": "touch no"}, "read": {"filePath": ".env"}},
    "cursor": {"Shell": {"command": "touch no"}, "Delete": {"file_path": "locked"}},
}
OWN_ENTRIES = {
    "claude": (".claude.json", "mcp__mine__git_reset"),
    "gemini": (".gemini/settings.json", "mcp_mine_git_reset"),
    "copilot": (".copilot/mcp-config.json", "mine-git_reset"),
}


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))


def guard_of(teammate, name="claude"):
    return next(one for one in teammate.guard()["agents"] if one["name"] == name)


def test_three_commands_guard_a_team(team, tmp_path):
    laptop, desktop = team.stranger("laptop"), team.stranger("desktop")
    git(tmp_path, "init", "--bare", "origin.git"), git(laptop.checkout, "init")
    git(laptop.checkout, "remote", "add", "origin", tmp_path / "origin.git")
    said = laptop.run("init", "--yes").stdout
    assert "trust the hook" in said.partition("Left for you")[2] and laptop.status()["mailbox"]
    (tmp_path / "other").mkdir(), desktop.env.update(CLAUDE_CONFIG_DIR=str(tmp_path / "other"))
    joined = desktop.json("join", laptop.json("invite", "--listen", "127.0.0.1:0")["token"], "--yes")
    hook = Hook(desktop, command=command_in(tmp_path / "other/settings.json"))
    assert joined["role"] == "member" and hook.bash("git push --force") and list(desktop.checkout.iterdir()) == []


def test_init_succeeds_without_a_remote(team):
    assert "no mailbox yet" in team.stranger("laptop").run("init", "--yes").stdout


@pytest.mark.parametrize("harness", CALLS)
def test_each_program_is_guarded_outside_any_project_and_the_log_learns_no_name(laptop, tmp_path, harness):
    laptop.apply(POLICY), (private := tmp_path / "my-diary").mkdir(), git(private, "init")
    git(private, "remote", "add", "origin", "https://example.com/my-diary")
    hook = Hook(laptop, harness).at(private)
    assert [tool for tool, given in CALLS[harness].items() if "rule 1" not in hook.refusal(tool, **given)] == []
    assert hook.refusal(next(iter(CALLS[harness])), command="touch yes") == ""
    assert "my-diary" not in laptop.run("log", "--all", "--json").stdout


@pytest.mark.parametrize("harness", OWN_ENTRIES)
def test_a_programs_own_entry_for_a_teams_server_is_ruled(laptop, harness):
    (
        write(Path.home() / OWN_ENTRIES[harness][0], {"mcpServers": {"mine": GIT}}),
        laptop.set_trust("git", "git_reset", "deny"),
    )
    assert "git git_reset is denied" in Hook(laptop, harness).refusal(OWN_ENTRIES[harness][1])


def test_an_exempt_folder_is_free_but_the_teams_repository_in_it_is_not(team, laptop, desktop, tmp_path):
    laptop.apply(POLICY), (hook := Hook(laptop)), laptop.run("setup", "--except", tmp_path)
    assert hook.bash("touch no") and hook.at(tmp_path).bash("touch no") == "" and hook.bash("hive approve")
    assert hook.bash(f"cd {laptop.checkout} && touch no") and hook.bash(f"touch no > {laptop.checkout}/out")
    laptop.members(), team.converged()
    assert desktop.members()[0]["exceptions"] == 1 and str(tmp_path) not in desktop.run("log", "--all", "--json").stdout
    laptop.run("setup", "--include", tmp_path)
    assert hook.bash("touch no")


def test_damaged_choices_exempt_nothing_and_are_named(laptop, tmp_path):
    laptop.apply(POLICY), (hook := Hook(laptop)), laptop.run("setup", "--except", tmp_path)
    (laptop.home / "machine.json").write_text('{"excepted": [')
    assert hook.at(tmp_path).bash("touch no") and laptop.warns("machine.json cannot be read")
    laptop.run("setup", "--yes")
    assert not laptop.warns("machine.json")


def test_a_repository_follows_its_workspace_and_any_other_folder_follows_all(laptop, tmp_path):
    laptop.apply(POLICY), (hook := Hook(laptop)), (other := tmp_path / "other").mkdir()
    client.init(other, home=laptop.home), (other / ".hive/policy.toml").write_text(POLICY.replace("touch", "mkdir"))
    laptop.run("policy", "apply", "--yes", cwd=other)
    stopped = [
        [bool(hook.at(at).bash(f"{verb} no")) for verb in ("touch", "mkdir")]
        for at in (laptop.checkout, other, tmp_path)
    ]
    assert stopped == [[True, False], [False, True], [True, True]]
    assert hook.at(other).bash(f"cd {laptop.checkout} && touch no") and hook.bash(f"ls {laptop.checkout}") == ""
    laptop.freeze(yes=True, timeout=0)
    assert hook.bash("ls") == "" and "frozen" in hook.bash(f"cat {laptop.checkout}/README.md")


def test_the_queue_and_the_servers_are_in_any_clone_and_nowhere_else(team, laptop, desktop, origin, quirky, tmp_path):
    id = add(laptop, "Fix it")
    team.converged(), git(tmp_path, "clone", origin, "fresh"), git(tmp_path, "init", "foreign")
    git(tmp_path / "fresh", "worktree", "add", tmp_path / "tree")
    assert [one["id"] for one in desktop.json("todo", "list", cwd=tmp_path / "tree")] == [id]
    assert "q__echo" in Gateway(laptop, "--anywhere", cwd=tmp_path / "fresh").tools()
    assert Gateway(laptop, "--anywhere", cwd=tmp_path / "foreign").tools() == {}


@pytest.mark.parametrize(
    "url",
    [
        "git@work:acme/app.git",
        "gh:app",
        "ssh://git@git.example.com:22/acme/app",
        "https://git.example.com/acme/renamed",
    ],
)
def test_a_repository_is_the_same_however_its_remote_is_written(laptop, origin, url):
    (Path.home() / ".ssh").mkdir(), (Path.home() / ".ssh/config").write_text("Host work\n HostName git.example.com\n")
    git(laptop.checkout, "config", "url.https://git.example.com/acme/.insteadOf", "gh:")
    git(laptop.checkout, "remote", "set-url", "origin", "https://git.example.com/acme/app")
    (
        laptop.apply(POLICY + '\nproject = "git.example.com/acme/app"'),
        (id := add(laptop, "Fix it")),
        (hook := Hook(laptop)),
    )
    if "renamed" in url:
        git(folder := laptop.checkout, "remote", "set-url", "origin", url)
    else:
        (
            git(Path.home(), "clone", origin, folder := Path.home() / "second"),
            git(folder, "remote", "set-url", "origin", url),
        )
        git(folder, "config", "url.https://git.example.com/acme/.insteadOf", "gh:")
    assert [one["id"] for one in laptop.json("todo", "list", cwd=folder)] == [id] and hook.at(folder).bash("touch no")


def test_a_call_that_two_hooks_bring_is_asked_about_once(laptop):
    laptop.apply(POLICY.replace("deny", "ask"))
    native, borrowed = Hook(laptop, "cursor"), Hook(laptop)
    native.more = borrowed.more = {"cursor_version": "3", "conversation_id": "c", "hook_event_name": "preToolUse"}
    held = native.start("Shell", command="touch no")
    laptop.reject(until(laptop.waiting)[0])
    assert "rejected" in refusal(held) and "rejected" in borrowed.refusal("Shell", command="touch no")
    assert laptop.json("audit", "--by", "member")[0]["calls"] == 1


def test_members_check_names_the_agent_and_the_cause_from_a_transcript(team, laptop, desktop, tmp_path):
    laptop.apply(POLICY), (hook := Hook(laptop))
    assert guard_of(laptop)["state"] == "connected"
    assert hook.bash("ls") == "" and guard_of(laptop)["state"] == "guarded"
    call = {"type": "tool_use", "id": "a", "name": "Bash", "input": {"command": "touch no"}}
    line = {"type": "assistant", "sessionId": "other", "cwd": str(tmp_path), "message": {"content": [call]}}
    line["timestamp"] = (datetime.now(UTC) + timedelta(seconds=5)).isoformat()
    (
        write(transcript := Path.home() / ".claude/projects/a/b.jsonl", line),
        transcript.write_text(transcript.read_text() + "\n"),
    )
    assert guard_of(laptop)["cause"] == "it has made calls without its hook"
    write(tmp_path / ".claude/settings.json", {"disableAllHooks": True}), laptop.members(), team.converged()
    said = desktop.run("members", "check", code=1).stdout
    assert (
        "laptop: claude is not guarded: a project's settings have disableAllHooks" in said and str(tmp_path) not in said
    )


def test_an_agent_that_is_installed_later_is_connected_unless_it_was_disconnected(team, laptop):
    laptop.run("setup", "--yes"), laptop.run("disconnect", "codex"), (Path.home() / ".cursor").mkdir(), team.advance(61)
    until((Path.home() / FILES["cursor"]).exists)
    assert not (Path.home() / FILES["codex"]).exists()


def test_read_denials_are_in_claudes_own_rules_and_follow_the_policy(laptop):
    def denied():
        laptop.idle()
        return json.loads((Path.home() / FILES["claude"]).read_text()).get("permissions", {}).get("deny")

    Hook(laptop), laptop.apply('[[rules]]\nread = ["**/.env", "~/.netrc", "/srv/key", "key"]\nlevel = "deny"')
    assert denied() == ["Read(**/.env)", "Read(~/.netrc)", "Read(//srv/key)", "Read(./key)"]
    laptop.apply('[[rules]]\nread = "demo/.env"\nlevel = "allow"\n[[rules]]\nread = ["**/.env", "key"]\nlevel = "deny"')
    assert denied() == ["Read(./key)"]
    laptop.run("setup", "--except", Path.home())
    assert denied() == [f"Read(/{laptop.checkout}/key)"]


def test_a_projects_own_limits_and_hooks_hold_for_the_gateways_names(laptop):
    hook, own = Hook(laptop), {"matcher": "mcp__git__git_add", "hooks": [{"type": "command", "command": "false"}]}
    write(
        laptop.checkout / ".claude/settings.json",
        {"permissions": {"deny": ["mcp__git__git_reset"]}, "hooks": {"PreToolUse": [own]}},
    )
    assert "settings.json says so" in hook.refusal("mcp__hive__git__git_reset")
    assert (
        "would not see it" in hook.refusal("mcp__hive__git__git_add") and hook.refusal("mcp__hive__git__git_log") == ""
    )
    laptop.run("connect", "claude")
    assert hook.refusal("mcp__hive__git__git_add") == ""
    assert "mcp__hive__git__git_add" in (laptop.checkout / ".claude/settings.local.json").read_text()


def test_an_agents_own_limits_are_carried_over_again_once_private_state_is_lost(laptop):
    write(Path.home() / ".claude/settings.json", {"permissions": {"deny": ["mcp__git__git_reset"]}})
    laptop.run("connect", "claude"), laptop.down(), laptop.folder.private.write_bytes(b"damaged")
    until(lambda: laptop.trust("git", "git_reset") == "deny")


def test_the_managed_hook_finds_each_users_hive_and_blocks_without_one(laptop, tmp_path):
    write(tmp_path / "etc/gemini-cli/settings.json", {"theme": "ours"}), laptop.apply(POLICY)
    assert len(laptop.json("setup", "--managed", tmp_path / "etc", cwd=tmp_path)["files"]) == 8
    assert "ours" in (tmp_path / "etc/gemini-cli/settings.json").read_text()
    hook = Hook(laptop, command=command_in(tmp_path / "etc/codex/hooks.json"))
    assert "rule 1" in hook.bash("touch no") and hook.bash("ls") == ""
    del hook.env["HIVE_HOME"]
    assert "cannot run" in hook.bash("ls")


@pytest.mark.processes
def test_the_hooks_of_release_2_work_until_setup_replaces_them(team, release2):
    laptop = team.stranger("laptop")
    git(laptop.checkout, "init"), write(laptop.checkout / ".mcp.json", {"mcpServers": {"git": GIT}})
    release2.run(laptop, "init"), (laptop.checkout / ".hive/policy.toml").write_text(POLICY)
    for words in (("setup", "--yes"), ("policy", "apply", "--yes")):
        release2.run(laptop, *words, code=None)
    hook = Hook(laptop, command=command_in(laptop.checkout / ".claude/settings.local.json"))
    laptop.run("up")
    assert "rule 1" in hook.bash("touch no") and hook.bash("ls") == ""
    laptop.run("setup", "--yes")
    assert sorted(path.name for path in laptop.checkout.iterdir()) == [".git", ".hive", ".mcp.json"]
    assert json.loads((laptop.checkout / ".mcp.json").read_text()) == {"mcpServers": {}}
    laptop.run("disconnect", "claude")
    assert json.loads((laptop.checkout / ".mcp.json").read_text()) == {"mcpServers": {"git": GIT}}
