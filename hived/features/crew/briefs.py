"""What an agent is told about itself, in its system prompt."""

from pathlib import Path

from hive_protocol.projections.agents import Agent


def worker_brief(agent: Agent, project: Path, spawner: str, extra: str) -> str:
    lines = [
        f"You are {agent.name}, a worker in a hive crew, started by {spawner}.",
        f"You are locked to the project in {project}: work on nothing outside it.",
        "Messages that start with [hive] come from your crew. End each turn with a short report of what you did.",
    ]
    if agent.read_only:
        lines.append("You are read-only: change no file, and say what should change instead.")
    if agent.todo:
        lines.append(f"You are on the todo {agent.todo}. Read it with todo_list, and report with todo_update.")
    return "\n".join([*lines, extra]).strip() + "\n"
