"""Driving the real Claude Code and Codex."""

import pytest

from hived.api.crew import ReadAgentOutput
from tests.support.agents import reaches
from tests.support.team import until

both = pytest.mark.parametrize("harness", ["claude", "codex"])


def shell(harness, line, **more):
    return ["Bash", {"command": line}] if harness == "claude" else ["exec_command", {"cmd": line, **more}]


def finishes(teammate, words):
    until(lambda: words in teammate.do(ReadAgentOutput(agent="w", lines=200)), 60)
    reaches(teammate, "w", "ready")
