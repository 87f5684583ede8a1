import json
from pathlib import Path

import pytest

from hived.api.crew import ReadAgentOutput, SpawnWorker
from hived.client import HiveError
from tests.support.agents import diary, do, reaches, tmux
from tests.support.git import commit, git
from tests.support.mcp import Gateway, text, value
from tests.support.team import is_alive, until


def spawn(teammate, **inputs):
    return teammate.do(SpawnWorker(**inputs))


def results_of(teammate, *steps, **inputs):
    """What a new worker gets for each step."""
    before = len(diary("result"))
    spawn(teammate, prompt=do(*steps), **inputs)
    until(lambda: len(diary("result")) == before + len(steps))
    return diary("result")[before:]


def test_a_lead_spawns_a_briefed_worker_beside_it_and_is_woken(laptop):
    todo = laptop.json("todo", "add", "Fix the login")["id"]
    worker = {"prompt": do(["await", "go"]), "todo_id": todo, "model": "small", "layout": "main-vertical"}
    laptop.run("lead", "--prompt", do(["call", "agent_spawn", worker], ["call", "agent_wait", {"wake": True}]))
    until(lambda: len(diary("result")) == 2)
    receipt, (lead, started) = json.loads(diary("result")[0]), diary("start")
    assert (receipt["name"], receipt["layout"], receipt["depth"]) == ("worker-1", "main-vertical", 1)
    assert tmux("list-panes", "-a", "-F", "#{session_name}:#{window_name}") == ["hive-acme:lead"] * 2
    assert todo in started["brief"] and str(laptop.checkout) in started["brief"] and "small" in started["words"]
    assert "--strict-mcp-config" in started["words"] and "--strict-mcp-config" not in lead["words"]
    (Path.home() / "go").touch()
    until(lambda: "worker-1 is ready" in diary("message")[-1])


def test_a_message_arrives_whole_and_never_as_a_command(laptop):
    assert spawn(laptop, name="w")["ready"]
    assert laptop.json("agent", "send", "w", "/clear\x1b[201~\nand " + "more " * 9000)["delivered"]
    assert laptop.json("agent", "wait")["states"] == {"w": "ready"}
    assert diary("message") == [("[hive] /clear[201~\nand " + "more " * 9000).strip()]
    assert "more more" in laptop.run("agent", "output", "w").stdout
    assert "more more" not in laptop.run("log", "--all", "--json").stdout


def test_nothing_is_typed_into_a_dialog_a_draft_or_an_unknown_program(laptop):
    spawn(laptop, name="asking", prompt=do(["dialog"]))
    reaches(laptop, "asking", "needs-approval")
    tmux("send-keys", "-t", spawn(laptop, name="drafting")["tmux_target"], "half a thought")
    until(lambda: "half" in laptop.do(ReadAgentOutput(agent="drafting")))
    receipt = spawn(laptop, name="plain", command="cat", placement="window")
    assert "never types" in receipt["note"] and "You are plain" in Path(receipt["brief_path"]).read_text()
    for name, why in {"asking": "a dialog", "drafting": "a draft", "plain": "cannot classify"}.items():
        assert why in laptop.refused("agent", "send", name, "yes")
    assert not diary("answer") and laptop.last("agent.refused").data["reason"] == "unclassified pane"


def test_a_message_to_a_working_agent_waits_for_it(laptop):
    spawn(laptop, name="w", prompt=do(["await", "go"]))
    assert laptop.json("agent", "send", "w", "next")["queued"]
    assert "still working" in laptop.run("agent", "wait", "w", "--timeout", "0", code=1).stderr
    (Path.home() / "go").touch()
    laptop.run("agent", "wait", "w")
    assert diary("message")[1:] == ["[hive] next"]


def test_read_only_survives_resume_and_close_ends_the_process(laptop):
    spawn(laptop, name="w", read_only=True, extra_args=["--effort", "high"], prompt=do(["exit"]))
    reaches(laptop, "w", "exited")
    laptop.down()
    assert laptop.json("agent", "resume", "w")["read_only"]
    first, second = diary("start")
    assert second["thread"] == first["thread"] and "--tools=Read,Grep,Glob,Bash" in second["words"]
    assert laptop.json("agent", "close", "w")["state"] == "closed" and not is_alive(second["pid"])
    kinds = [event.kind for event in laptop.events(kinds=["agent.*ed"]) if event.kind != "agent.changed"]
    assert kinds == ["agent.spawned", "agent.resumed", "agent.closed"]


def test_spawns_are_refused_with_their_cause(laptop):
    laptop.configure("[agents]\nmax_live = 1")
    for inputs, cause in [
        ({"harness": "codex"}, "not among this project's agents"),
        ({"harness": "claude", "command": "env A=1 codex"}, "not among this project's agents"),
        ({"harness": "gemini"}, "not a harness"),
        ({"command": "no-such-agent"}, "was not found"),
        ({"read_only": True, "command": "sh -c claude"}, "bare claude or codex"),
        ({"read_only": True, "extra_args": ["--dangerously-skip-permissions"]}, "no arguments but its effort"),
        ({"cwd": "nowhere"}, "not a folder"),
        ({"todo_id": "abc"}, "no todo"),
        ({"project_id": "other"}, "exactly one linked project"),
    ]:
        with pytest.raises(HiveError, match=cause):
            spawn(laptop, **inputs)
    spawn(laptop, command="cat")
    assert "max_live" in laptop.refused("agent", "spawn") and len(laptop.agents()) == 1


def test_a_worker_is_bound_by_its_depth_its_project_and_being_an_agent(team, laptop, desktop, tmp_path):
    desktop.enable("git", yes=True)
    team.converged()
    (other := tmp_path / "other").mkdir()
    laptop.run("link", cwd=other)
    assert spawn(laptop, project_id="other", command="cat")["landed_in_project"] == str(other)
    said = results_of(
        laptop,
        ["call", "agent_spawn", {}],
        ["call", "agent_spawn", {"project_id": "other"}],
        ["call", "agent_spawn", {"depth": 0}],
        ["sh", "hive trust allow git git_reset; hive invite; hive approve --yes server:git"],
    )
    assert "depth limit" in said[0] and "locked to your project" in said[1] and "unknown field" in said[2]
    assert said[3].count("error: an agent can") == 3


def test_a_read_only_agent_cannot_write_through_others(laptop, quirky):
    laptop.configure("[spawn]\nmax_depth = 2")
    spawn(laptop, name="writer")
    said = results_of(
        laptop,
        ["call", "agent_send", {"agent": "writer", "text": "write it"}],
        ["call", "agent_spawn", {"read_only": False}],
        ["call", "q__echo", {}],
        ["call", "q__where", {}],
        read_only=True,
    )
    assert "cannot instruct writer" in said[0] and json.loads(said[1])["read_only"]
    assert "read-only" in said[2] and "cwd" in said[3]


def test_todos_merge_field_by_field(team, laptop, desktop):
    gateway = Gateway(laptop)
    id = value(gateway.call("todo_create", title="Fix login"))["id"]
    with team.partitioned():
        gateway.call("todo_update", id=id, title="Fix the login", comment="On it")
        desktop.run("todo", "update", id, "--assignee", "desktop", "--comment", "Mine")
        desktop.run("todo", "done", id)
    team.converged()
    (todo,) = desktop.json("todo", "list", "--all")
    assert (todo["title"], todo["assignee"], todo["status"]) == ("Fix the login", "desktop", "done")
    assert {comment["text"] for comment in todo["comments"]} == {"On it", "Mine"}
    laptop.run("todo", "update", id, "--archive")
    assert "archived" in text(gateway.call("agent_spawn", todo_id=id))


def test_todos_stay_in_their_repository(laptop, origin, tmp_path):
    git(tmp_path, "init", other := tmp_path / "other")
    commit(other, {"other.txt": ""})
    laptop.run("link", cwd=other)
    laptop.run("todo", "add", "Elsewhere", cwd=other)
    assert "it is empty" in laptop.refused("todo", "add", " ") and laptop.json("todo", "list") == []
