"""The harnesses that hive knows, and telling one from a command."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from hived.api.environment import Environment
from hived.clients.agents.claude import Claude
from hived.clients.agents.codex import Codex
from hived.clients.agents.harness import Harness

_ALL: tuple[Harness, ...] = (Claude(), Codex())
HARNESSES = {harness.client.name: harness for harness in _ALL}


def harness_of(program: str, environment: Environment) -> str | None:
    """The harness that a program is, under its own name or a link's."""
    real = os.path.realpath(environment.which(program) or program)
    for name in HARNESSES:
        if Path(program).name.lower() == name or ((path := environment.which(name)) and os.path.realpath(path) == real):
            return name
    return None


def mentioned(words: Sequence[str], environment: Environment) -> set[str]:
    """The harnesses that a command may come to run, through `env`, `npx` or a shell."""
    pattern = rf"(?:^|[\s/;&|('\"`])({'|'.join(HARNESSES)})(?:-code)?(?:\.\w+|@\S*)?(?=$|[\s;&|)'\"`])"
    return set(re.findall(pattern, " ".join(words).lower())) | set(filter(None, [harness_of(words[0], environment)]))
