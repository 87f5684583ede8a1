"""The hook that `hive connect` writes, run as a harness runs it."""

import io
import json
import os
import signal
import socket
from pathlib import Path

import pytest

from hived.api.approvals import HOLD_S
from hived.hook import ANSWERED, BLOCKED, main
from tests.support.agents import diary, do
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
def test_it_starts_a_daemon_that_is_down_and_blocks_when_one_dies(laptop):
    laptop.apply(POLICY)
    held = (hook := Hook(laptop)).start("Bash", command="npm publish")
    until(laptop.approvals), laptop.kill()
    assert "hive up" in refusal(held)
    hook.env |= {"HIVE_HOME": "/nowhere", "PATH": "/nowhere", "HOME": "/nowhere", "PYTHONHOME": "/nowhere"}
    assert "It loses work" in hook.bash("git reset --hard") and hook.bash("ls") == ""


@pytest.mark.parametrize("harm", [lambda path: path.write_text(""), Path.unlink], ids=["emptied", "deleted"])
def test_a_damaged_script_blocks_until_hive_up_mends_it(laptop, harm):
    laptop.apply(POLICY), (hook := Hook(laptop)), laptop.idle()
    harm(laptop.home / "hook.sh"), (laptop.checkout / ".hive/workspace").unlink()
    assert "hive up" in hook.bash("ls")
    laptop.run("up")
    assert hook.bash("ls") == "" and hook.bash("git reset --hard") and (laptop.checkout / ".hive/workspace").exists()


@pytest.mark.parametrize("harness", ["claude", "cursor"])
def test_someone_who_has_uninstalled_hive_is_told_how_to_free_their_agents(laptop, harness):
    laptop.apply(POLICY), (hook := Hook(laptop, harness)), laptop.down()
    (laptop.home / "hook.sh").write_text("exec /gone/python")
    os.system(hook.bash("ls").splitlines()[-1].rpartition(": ")[2])
    assert hook.bash("ls") == ""


def test_a_call_past_the_limit_is_blocked_with_the_limit(laptop):
    laptop.apply(POLICY)
    assert "30 MiB" in Hook(laptop).refusal("Write", file_path="a", content="a" * (31 << 20))


@pytest.mark.parametrize(("has_rules", "code"), [(True, BLOCKED), (False, ANSWERED)])
def test_a_silent_daemon_blocks_only_while_there_are_rules(tmp_path, monkeypatch, has_rules, code):
    monkeypatch.setattr("hived.hook.GUARDED_PATIENCE_S", 0.05), monkeypatch.setattr("hived.hook.PATIENCE_S", 0.05)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"{}")))
    monkeypatch.chdir(tmp_path)
    (tmp_path / ("other" if has_rules else "unguarded")).touch()
    with socket.socket(socket.AF_UNIX) as silent:
        silent.bind("silent")
        silent.listen()
        assert main(str(tmp_path), "claude", "", "user", ".", "silent") == code


def test_an_agent_cannot_turn_the_guard_off(laptop):
    hook, own = (
        Hook(laptop),
        [
            *FILES.values(),
            ".codex/config.toml",
            str(Path.home() / ".claude/settings.json"),
            str(laptop.home / "hook.sh"),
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


def test_agents_that_hive_starts_are_guarded_or_not_started(laptop, origin):
    laptop.apply(POLICY)
    laptop.run("session", "new", "s", "--prompt", do(["guarded", "git reset --hard"], ["guarded", "echo fine"]))
    until(lambda: len(diary("result")) == 2)
    assert "It loses work" in diary("result")[0] and diary("result")[1] == "fine"
    assert "turns off the hook" in laptop.run("agent", "spawn", "--", "--bare", code=1).stderr
    assert "cannot give claude the hook" in laptop.run("agent", "spawn", "--command", "env claude", code=1).stderr


def test_doctor_says_what_codex_still_needs(laptop):
    laptop.apply(POLICY)
    assert "trust the hook" in laptop.run("connect", "codex").stdout
    assert "codex is not guarded: it skips hive's hook" in laptop.run("doctor", code=1).stdout
