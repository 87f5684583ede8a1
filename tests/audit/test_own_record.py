"""Each device's private record, what the team learns from it, and trying a policy on it."""

import json
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.support.hooks import Hook
from tests.support.receiver import receiver
from tests.support.team import until

POLICY = 'audit = "all"\n[[rules]]\nrun = "mkdir *"\nlevel = "deny"\n[[rules]]\nrun = "touch *"\nlevel = "ask"\n'
TOKEN = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"


def transcript(name, folder, *turns):
    """Add turns of `(id, command, output tokens)` to one of Claude Code's transcripts."""
    (path := Path.home() / f".claude/projects/p/{name}.jsonl").parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        for id, command, tokens in turns:
            call = {"type": "tool_use", "id": f"call-{id}", "name": "Bash", "input": {"command": command}}
            message = {"id": id, "model": "claude-sonnet-4-5", "content": [call], "usage": {"output_tokens": tokens}}
            where = {"timestamp": datetime.now(UTC).isoformat(), "sessionId": name, "cwd": str(folder)}
            print(json.dumps({"type": "assistant", "message": message} | where), file=file)
    return path


def test_the_team_learns_who_ran_which_program_and_never_the_words(team, laptop, desktop):
    laptop.apply(POLICY), team.converged()
    hook = Hook(desktop)
    hook.bash(f"TOKEN={TOKEN} terraform apply -var name=hush1"), hook.bash("mkdir hush2"), hook.bash("./hush3 x")
    hook.refusal("Write", file_path="hush4", content="contents")
    held = hook.start("Bash", command="touch hush5")
    until(desktop.waiting), desktop.idle()
    shared = [path.read_bytes() for path in (desktop.checkout / ".hive").rglob("*") if path.is_file()]
    desktop.reject(*desktop.waiting()), held.wait(), held.stdout.close(), held.stderr.close(), team.converged()
    (call,) = laptop.json("audit", "--run", "terraform *", "--calls")
    assert (call["member"], call["program"], call["client"]) == ("desktop", "terraform apply", "claude")
    for pattern in ("terraform apply -var*", "terraform apply prod", "./hush3"):
        assert "--local" in laptop.refused("audit", "--run", pattern)
    assert laptop.json("audit", "--run", "terraform apply") and laptop.json("audit", "--run", "git push*") == []
    shared += [path.read_bytes() for path in laptop.folder.path.glob("*.db*")]
    assert not any(b"hush" in one or TOKEN.encode() in one for one in shared)
    own = desktop.run("audit", "--local", "--json").stdout
    assert all(f"hush{n}" in own for n in range(1, 6)) and TOKEN not in own and "contents" not in own
    assert [call["text"] for call in desktop.json("audit", "--local", "--run", "mkdir *")] == ["mkdir hush2"]
    assert [call["text"] for call in desktop.own_calls(run="mkdir *")] == ["mkdir hush2"]
    desktop.run("audit", "--local", "--erase")
    assert not desktop.own_calls()
    assert not any(b"hush" in path.read_bytes() for path in desktop.folder.path.glob("record.db*"))


@pytest.mark.processes
def test_a_kill_loses_no_answered_call_and_the_log_catches_up_once(laptop):
    laptop.apply(POLICY)
    hook = Hook(laptop)
    for number in range(3):
        hook.bash(f"terraform plan -out {number}")
    time.sleep(1)
    for _ in range(2):
        laptop.kill()
        assert len(laptop.json("audit", "--local")) == 3 == laptop.json("audit", "--by", "program")[0]["calls"]


def test_a_resumed_conversation_costs_once_and_what_is_not_understood_is_skipped(team, laptop, desktop):
    laptop.apply(POLICY), team.converged(), Hook(desktop)
    transcript("first", desktop.checkout, ("a", "ls", 1000))
    assert desktop.json("audit", "--cost")[0]["tokens"] == 1000
    path = transcript("resumed", desktop.checkout, ("a", "ls", 1000), ("b", "pwd", 500))
    path.write_text('{"type": "assistant", "new": 1}\n' + path.read_text())
    desktop.json("audit", "--cost"), team.converged()
    (row,) = laptop.json("audit", "--cost", "--by", "member")
    assert (row["key"], row["tokens"]) == ("desktop", 1500) and row["usd"] == pytest.approx(0.0225)
    assert "estimate" in laptop.run("audit", "--cost").stdout


def test_a_policy_is_tried_on_transcripts_and_calls_and_only_counts_reach_the_admin(team, laptop, desktop):
    transcript("old", desktop.checkout, ("a", "cp hush1 x", 1), ("b", "ls", 1))
    laptop.apply(POLICY), team.converged()
    Hook(desktop).bash("cp hush2 y")
    for mate in (laptop, desktop):
        (mate.checkout / "new.toml").write_text('[[rules]]\nrun = "cp *"\nlevel = "deny"')
    tried = desktop.json("policy", "try", "new.toml")
    assert tried["calls"] == 3 and {one["line"] for one in tried["stopped"]} == {"cp hush1 x", "cp hush2 y"}
    assert "admin" in desktop.refused("policy", "try", "new.toml", "--team")

    def tally():
        team.converged()
        return (said := laptop.json("policy", "try", "new.toml", "--team"))["rules"][0]["calls"] >= 2 and said

    assert "hush" not in json.dumps(until(tally))
    assert [trial["shared"] for trial in desktop.json("policy", "trials")] == [[2]]


def test_commands_go_only_to_a_forward_that_was_added_for_them(laptop):
    laptop.apply(POLICY)
    with receiver() as everything, receiver() as commands:
        (
            laptop.run("forward", "add", "all", "--webhook", everything.url),
            laptop.run("forward", "add", "own", "--webhook", commands.url, "--commands"),
        )
        Hook(laptop).bash("mkdir hush")
        laptop.run("forward", "flush")
        assert any(b"hush" in one.body for one in commands.taken)
        assert everything.taken and not any(b"hush" in one.body for one in everything.taken)


def test_a_damaged_record_is_named_and_erased_with_the_rest(laptop):
    laptop.down(), laptop.folder.record.write_bytes(b"touch private-name" * 500)
    assert laptop.json("audit", "--local") == [] and laptop.warns("record of calls was damaged")
    assert not laptop.warns("secrets")
    laptop.run("audit", "--local", "--erase")
    assert not laptop.warns("damaged") and not list(laptop.folder.path.glob("unreadable-*"))
