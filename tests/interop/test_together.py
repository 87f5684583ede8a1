"""The real Claude Code and Codex, working as a team."""

import itertools
import json
import re
import time
from pathlib import Path

import pytest

from hived.api.crew import ReadAgentOutput
from hived.api.todos import ListTodos
from tests.interop.agents import both, finishes, shell
from tests.interop.model import script
from tests.support.agents import spawn
from tests.support.git import write
from tests.support.sessions import SHELL_ONLY, start
from tests.support.team import until
from tests.support.todos import add

CONFIG = '[agents]\nallow = ["claude", "codex"]\n'


@pytest.fixture(autouse=True)
def configured(model, laptop, desktop, pair):
    with (Path.home() / ".codex/config.toml").open("a") as config:
        config.write(f'projects."{desktop.checkout}".trust_level = "trusted"\n')
    laptop.configure(CONFIG), desktop.configure(CONFIG + SHELL_ONLY)
    yield
    for device in (laptop, desktop):  # pytest shows this if the test failed
        for agent in device.agents():
            if agent["tmux_target"]:
                print(device.do(ReadAgentOutput(agent=agent["agent_id"])))


def test_two_devices_drain_a_queue_of_dependent_todos_and_none_is_done_twice(team, laptop, desktop, model):
    ids, worked = [], []
    for layer in range(4):
        ids.append([add(laptop, f"Step {layer}.{n}", blocked_by=ids[-1] if ids else []) for n in range(3)])
    team.converged()

    def work(results):
        """Act as a model would: take a todo, work on it, look for mail, and finish it unless the claim was lost."""
        last = results[-1].replace("\\", "") if results else ""
        taken = [re.findall(r'"id": ?"(\w+)",\s?"title": ?"Step', one.replace("\\", "")) for one in results]
        id = next((found[0] for found in reversed(taken) if found), None)
        if re.search('"status": ?"doing"', last):
            time.sleep(0.5)
            return ["mcp__hive__inbox", {}]
        if (
            len(results) > 1
            and re.search('"status": ?"doing"', results[-2].replace("\\", ""))
            and "lost-claim" not in last
        ):
            worked.append(id)
            return ["mcp__hive__todo_update", {"id": id, "status": "done"}]
        time.sleep(0.1)
        return ["mcp__hive__todo_next", {}] if laptop.do(ListTodos()) else "The queue is empty."

    model.cues = {"Drain the queue": work}
    spawn(laptop, name="w", harness="claude", prompt="Drain the queue")
    spawn(desktop, name="w", harness="codex", prompt="Drain the queue")
    finishes(laptop, "The queue is empty."), finishes(desktop, "The queue is empty."), team.converged()
    done = list(laptop.events(kinds=["todo.completed"]))
    assert sorted(worked) == sorted(itertools.chain(*ids)) == sorted(event.data["todo"] for event in done)
    assert [set(worked[at : at + 3]) for at in range(0, 12, 3)] == list(map(set, ids))
    assert {event.author for event in done} == {"laptop", "desktop"}


@both
def test_a_reviewer_runs_the_checks_and_reports_to_its_lead(laptop, model, harness):
    laptop.configure(f'{CONFIG}[council]\nchecks = ["echo $((6 * 7)) passed | tee report.log"]')
    laptop.run("lead", "--prompt", script("Leading."))
    model.cues = {"You have mail": ["Noted."]}
    steps = script(["mcp__hive__run_checks", {}], ["mcp__hive__agent_send", {"agent": "lead", "text": "Fine"}], "Sent.")
    spawn(laptop, name="w", harness=harness, read_only=True, prompt=steps, placement="window")
    finishes(laptop, "Sent.")
    until(lambda: model.saw("You have mail"), 60)
    assert model.saw("42 passed")


@both
def test_it_is_told_once_that_another_session_has_changed_a_file(team, laptop, desktop, model, harness):
    write(start(desktop, "theirs"), {"api.py": ""}), desktop.sessions(), desktop.idle(), team.converged()
    steps = script(shell(harness, "echo 1 > api.py"), shell(harness, "echo 2 >> api.py"), "Edited.")
    allowing = ["--allowedTools=Bash"] if harness == "claude" else ["-s", "workspace-write"]
    spawn(laptop, name="w", harness=harness, own_session=True, prompt=steps, extra_args=allowing)
    finishes(laptop, "Edited.")
    last = max(map(json.dumps, model.requests), key=len)
    assert last.count("another session of the team has also changed") == 1
    assert laptop.json("agent", "merge", "w")["files"] == ["api.py"]
    assert (laptop.checkout / "api.py").read_text() == "1\n2\n"
