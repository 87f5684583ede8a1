"""The hook that `hive connect` writes, run as a harness runs it."""

import io
import json
import os
import signal
import socket
from pathlib import Path

import pytest

from hived.api.approvals import HOLD_S
from hived.hook import ask_daemon
from tests.support.agents import diary, do
from tests.support.git import commit, git
from tests.support.hooks import FILES, Hook, refusal
from tests.support.team import GIT, until

POLICY = """
[[rules]]
run = "git reset --hard"
read = "**/.env"
write = "**/.env"
fetch = "*.example.org"
level = "deny"
reason = "It loses work"

[[rules]]
run = "npm publish"
level = "ask"
"""


def audited(teammate):
    teammate.idle()
    return [event.data for event in teammate.events(kinds=["tool.called"])]


def test_each_kind_of_rule_holds_and_only_refusals_are_audited(laptop):
    laptop.apply(POLICY)
    hook = Hook(laptop)
    denied = [
        ("Bash", {"command": "cd hunter22 && git reset --hard"}),
        ("Read", {"file_path": str(laptop.checkout / "hunter22/.env")}),
        ("Write", {"file_path": ".env", "content": "hunter22"}),
        ("Edit", {"file_path": "app/../.env"}),
        ("Grep", {"pattern": "KEY", "path": ".env"}),
        ("WebFetch", {"url": "https://hunter22.example.org/x"}),
    ]
    assert [call for call in denied if "It loses work" not in hook.refusal(call[0], **call[1])] == []
    assert (
        hook.refusal("Bash", command="git status")
        == hook.refusal("Write", file_path="a")
        == hook.refusal("TodoWrite")
        == ""
    )
    assert [(call["tool"], call["decision"], call["rule"]) for call in audited(laptop)] == [
        (tool, "denied", 1) for tool, _ in denied
    ]
    assert "hunter22" not in laptop.run("log", "--json").stdout


def test_a_patch_is_ruled_by_each_file_that_it_names(laptop):
    laptop.apply(POLICY)
    hook, patch = Hook(laptop, "codex"), "*** Begin Patch\n*** Update File: a.txt\n{}\n*** End Patch"
    assert hook.refusal("apply_patch", command=patch.format("+.env")) == ""
    assert "writing .env" in hook.refusal("apply_patch", command=patch.format("*** Move to: .env"))


@pytest.mark.parametrize("answer", ["approved", "rejected", "expired"])
def test_ask_is_held_for_a_person(team, laptop, answer):
    laptop.apply(POLICY)
    held = Hook(laptop).start("Bash", command="make && npm publish --tag 'a b'")
    (waiting,) = until(laptop.approvals)
    assert "run make && npm publish --tag 'a b'" in waiting["detail"]
    if answer == "expired":
        team.advance(HOLD_S)
    else:
        laptop.approve(waiting["item"], yes=True) if answer == "approved" else laptop.reject(waiting["item"])
    assert bool(refusal(held)) == (answer != "approved")
    assert [(call["decision"], call["rule"]) for call in audited(laptop)] == [(answer, 2)]


def test_a_held_call_is_decided_again_once_it_is_approved(laptop):
    laptop.apply(POLICY)
    held = Hook(laptop).start("Bash", command="npm publish")
    (waiting,) = until(laptop.approvals)
    laptop.apply(POLICY.replace('"ask"', '"deny"'))
    laptop.approve(waiting["item"], yes=True)
    assert "is denied, because rule 2" in refusal(held)
    assert [call["decision"] for call in audited(laptop)] == ["denied"]


def test_a_held_call_is_withdrawn_when_its_hook_is_killed(laptop):
    laptop.apply(POLICY)
    with Hook(laptop).start("Bash", command="npm publish") as held:
        until(laptop.approvals)
        os.killpg(held.pid, signal.SIGKILL)
    until(lambda: not laptop.approvals())


@pytest.mark.processes
def test_without_an_answer_it_blocks_only_while_there_are_rules(laptop):
    hook = Hook(laptop)
    laptop.kill()
    assert hook.refusal("Bash", command="git reset --hard") == ""
    laptop.apply(POLICY)
    until(laptop.folder.guard_marker.exists)
    held = hook.start("Bash", command="npm publish")
    until(laptop.approvals)
    laptop.kill()
    assert "hive up" in refusal(held) and "hive up" in hook.refusal("Bash", command="ls")
    laptop.status()
    assert hook.refusal("Bash", command="ls") == ""
    laptop.folder.hook_script.unlink()
    assert "hive up" in hook.refusal("Bash", command="ls")


def test_a_daemon_that_is_silent_counts_as_no_answer(tmp_path, monkeypatch):
    monkeypatch.setattr("hived.hook.GUARDED_PATIENCE_S", 0.05)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"{}")))
    monkeypatch.chdir(tmp_path)
    with socket.socket(socket.AF_UNIX) as silent:
        silent.bind("silent")
        silent.listen()
        assert ask_daemon("silent", "silent", "claude", "") == 1


def test_an_agent_cannot_turn_the_guard_off(laptop):
    hook, own = (
        Hook(laptop),
        [
            *FILES.values(),
            ".codex/config.toml",
            str(Path.home() / ".claude/settings.json"),
            str(laptop.folder.hook_script),
        ],
    )
    assert [hook.refusal("Write", file_path=path) for path in own] == [""] * len(own)
    laptop.apply(POLICY)
    assert [path for path in own if "could turn off" not in hook.refusal("Write", file_path=path)] == []
    lines = [
        "rm -r .claude",
        "echo {} > .claude/settings.local.json",
    ]
    assert [line for line in lines if "could turn off" not in hook.refusal("Bash", command=line)] == []
    assert hook.refusal("Bash", command="cat .claude/settings.local.json; hive status; touch .claude/notes.md") == ""


def test_a_tool_reached_around_the_gateway_is_ruled_too(laptop):
    servers = {"my.git": GIT, "mine": {"command": "mine"}}
    (laptop.checkout / ".mcp.json").write_text(json.dumps({"mcpServers": servers}))
    laptop.set_trust("git", "git_reset", "deny")
    hook = Hook(laptop)
    assert "git git_reset is denied" in hook.refusal("mcp__my_git__git_reset")
    assert hook.refusal("mcp__my_git__git_log") == hook.refusal("mcp__mine__x") == ""
    laptop.apply("personal_servers = false")
    assert "allows no others" in hook.refusal("mcp__mine__x") and hook.refusal("mcp__hive__git__git_log") == ""


def test_a_tracked_file_gets_a_hook_that_names_no_path(laptop, origin):
    commit(laptop.checkout, {FILES["codex"]: "{}"})
    laptop.apply(POLICY)
    hook = Hook(laptop, "codex")
    assert str(laptop.home) not in (laptop.checkout / FILES["codex"]).read_text()
    assert (
        "It loses work" in hook.refusal("Bash", command="git reset --hard") and hook.refusal("Bash", command="ls") == ""
    )


def test_agents_that_hive_starts_are_guarded_or_not_started(laptop, origin):
    laptop.apply(POLICY)
    laptop.run("session", "new", "s", "--prompt", do(["guarded", "git reset --hard"], ["guarded", "echo fine"]))
    until(lambda: len(diary("result")) == 2)
    assert "It loses work" in diary("result")[0] and diary("result")[1] == "fine"
    assert "turns off the hook" in laptop.run("agent", "spawn", "--", "--bare", code=1).stderr
    assert "cannot give claude the hook" in laptop.run("agent", "spawn", "--command", "env claude", code=1).stderr


def test_a_sessions_clone_gets_the_hook_for_a_harness_started_by_hand(laptop, origin):
    Hook(laptop)
    clone = Path(laptop.json("session", "new", "s")["path"])
    until((clone / FILES["claude"]).exists)
    assert git(clone, "status", "--porcelain") == ""
    laptop.run("session", "recycle", "s")


def test_doctor_says_what_codex_still_needs(laptop):
    laptop.apply(POLICY)
    assert "trust the hook" in laptop.run("connect", "codex").stdout
    assert "Codex skips hive's hook" in laptop.run("doctor", code=1).stdout
