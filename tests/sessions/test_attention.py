"""Who waits for a person."""

from pathlib import Path

import pytest

from hived.api.caller import Caller, CallingAgent
from hived.api.crew import AnswerAgent, GetAgentStatus, PreviewAgent, SpawnWorker
from hived.api.errors import HiveError
from tests.support.agents import diary, do, end_tmux, reaches, tmux
from tests.support.team import until
from tests.support.todos import add, show

pytestmark = pytest.mark.usefixtures("origin")


def waiting(teammate):
    return {kind: names for kind, names in teammate.status()["agents"].items() if names}


def test_prompts_and_finished_work_are_counted_announced_and_visited_in_order(laptop, monkeypatch):
    announced = []

    async def announce(tmux, environment, text):
        announced.append(text)

    monkeypatch.setattr("hived.work.agents.attention.announce", announce)
    laptop.new_session("idle")
    for name, step, state in (
        ("done", ["sh", "echo All; echo fixed"], "ready"),
        ("asks", ["dialog"], "needs-approval"),
    ):
        laptop.new_session(name, prompt=do(step))
        until(lambda name=name: any(name in text for text in announced)), reaches(laptop, name, state)
    assert announced == ["done/claude has finished: hive next", "asks/claude waits at a prompt: hive next"]
    expected = {"prompt": ["asks/claude"], "finished": ["done/claude"]}
    assert waiting(laptop) == expected
    laptop.down()
    assert waiting(laptop) == expected
    assert (
        "1 at a prompt: asks/claude" in laptop.run("status").stdout
        and "done/claude" in laptop.run("agent", "list").stdout
    )
    assert [item["kind"] for item in laptop.inbox()] == ["prompt", "finished"] and laptop.json("next")["name"] == "asks"
    assert laptop.run("agent", "output", "done", "--reply").stdout == "All\nfixed\n"


def test_only_a_person_answers_and_only_the_prompt_that_they_read(laptop):
    laptop.new_session("fix", prompt=do(["dialog"]))
    reaches(laptop, "fix", "needs-approval")
    token = laptop.do(PreviewAgent(agent="fix"))["token"]
    with pytest.raises(HiveError, match="no longer shows"):
        laptop.do(AnswerAgent(agent="fix", key="1", token="another"))
    assert not AnswerAgent.allows(Caller(agent=CallingAgent())) and AnswerAgent.TOOL is None
    laptop.do(AnswerAgent(agent="fix", key="2", token=token))
    assert until(lambda: diary("answer")) == ["2"]


def test_an_agent_is_named_by_its_session(laptop):
    laptop.new_session("a/b"), laptop.new_session("c"), laptop.do(SpawnWorker(name="w", session="c"))
    names = ("a/b", "a/b/claude", "c", "c/w", "w")
    assert [laptop.do(GetAgentStatus(agent=name))["address"] for name in names] == ["a/b/claude"] * 2 + [
        "c/claude",
        "c/w",
        "c/w",
    ]
    assert "a/b/claude" in laptop.run("agent", "status", "claude", code=1).stderr
    assert set(laptop.json("agent", "wait", "a/b", "c")["states"]) == {"a/b/claude", "c/claude"}


def test_after_a_reboot_status_says_what_is_down_and_one_command_resumes_it(laptop):
    (
        laptop.new_session("fix", prompt="Remember this."),
        laptop.do(SpawnWorker(name="w", session="fix")),
        laptop.run("lead"),
    )
    until(lambda: len(diary("start")) == 3 and diary("message")), reaches(laptop, "fix", "ready")
    laptop.down(), end_tmux()
    assert "3 down: fix/claude, fix/w, lead; run `hive resume`" in laptop.run("status").stdout
    assert sorted(laptop.json("resume")["resumed"]) == ["fix/claude", "fix/w", "lead"]
    until(lambda: len(diary("start")) == 6)
    assert "down" not in waiting(laptop) and sum("--resume" in start["words"] for start in diary("start")) == 1


def test_an_agent_that_was_cut_off_is_not_finished_lands_nothing_and_is_told_to_carry_on(laptop):
    laptop.new_session("fix", prompt=do(["sh", "touch half"], ["await", "never"]))
    until(lambda: diary("result")), tmux("kill-server"), reaches(laptop, "fix", "not-found")
    assert [item["kind"] for item in laptop.inbox()] == ["interrupted"]
    assert "cut off" in laptop.run("session", "land", "fix", "--yes", code=1).stderr
    laptop.run("resume")
    until(lambda: "carry on" in diary("message")[-1])
    until(lambda: [item["kind"] for item in laptop.inbox()] == ["finished"])


def test_a_sessions_agent_neither_pushes_to_its_base_nor_completes_its_todo(laptop):
    id = add(laptop, "Fix it")
    pushes = [
        "git push origin HEAD:main",
        "git push --all",
        "git push origin +x:refs/heads/main",
        "git push -q origin HEAD",
    ]
    laptop.new_session(
        "fix", prompt=do(*(["guarded", line] for line in pushes), ["sh", f"hive todo done {id}"]), todo=id
    )
    until(lambda: len(diary("result")) == 5)
    assert ["only by landing" in one for one in diary("result")[:4]] == [True, True, True, False]
    assert show(laptop, id)["stage"] == "needs-you"
    (Path(laptop.sessions()[0]["path"]) / "new").touch(), reaches(laptop, "fix", "ready")
    laptop.run("session", "land", "fix", "--yes", "--check", "false", code=1)
    assert "landing" in [item["kind"] for item in laptop.inbox()] and "failed" in show(laptop, id)["reason"]
