"""What an agent is told about itself, in its system prompt."""

from pathlib import Path

from hive_protocol.projections.agents import Agent


def worker_brief(agent: Agent, project: Path, spawner: str, extra: str, has_own_session: bool) -> str:
    lines = [
        f"You are {agent.name}, a worker in a hive crew, started by {spawner}.",
        f"You are locked to the project in {project}: work on nothing outside it.",
        "Messages that start with [hive] come from your crew. End each turn with a short report of what you did.",
    ]
    if agent.read_only:
        lines.append("You are read-only: change no file, and say what should change instead.")
        lines.append(
            "run_checks runs the project's checks." + (f" agent_send reports to {spawner}." if agent.parent else "")
        )
    if has_own_session:
        lines.append(f"You work in a clone of your own, which {spawner} will merge. Do not push.")
    if agent.todo:
        lines.append(f"You are on the todo {agent.todo}. Read it with todo_list, and report with todo_update.")
    return "\n".join([*lines, extra]).strip() + "\n"
