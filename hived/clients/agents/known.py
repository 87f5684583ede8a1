"""The harnesses that hive knows, and telling one from a command."""

import importlib
import json
import os
import pkgutil
import re
from collections.abc import Sequence
from pathlib import Path

from hived.api.environment import Environment
from hived.clients.agents.harness import Harness, Progress
from hived.clients.agents.screens import ScreenState, read_boxed

HARNESSES: dict[str, Harness] = {
    module.name: importlib.import_module(f"{__package__}.{module.name}").HARNESS
    for module in pkgutil.iter_modules([str(Path(__file__).parent)])
    if module.ispkg
}
"""Each folder beside this file is one program."""
LAUNCHERS = {name: harness.launching for name, harness in HARNESSES.items() if harness.launching}
"""These are the harnesses that hive can start."""


def is_installed(name: str, environment: Environment) -> bool:
    """Blocks. An editor brings its agent without putting it on the PATH, so its settings count too."""
    hooks = HARNESSES[name].hooks
    folder = hooks.user_file(hooks.user_folder, environment.variables())
    return any(map(environment.which, (name, *hooks.programs))) or folder.is_dir()


def harness_of(program: str, environment: Environment) -> str | None:
    """The harness that a program is, under its own name or a link's."""
    real = os.path.realpath(environment.which(program) or program)
    for name in LAUNCHERS:
        if Path(program).name.lower() == name or ((path := environment.which(name)) and os.path.realpath(path) == real):
            return name
    return None


def mentioned(words: Sequence[str], environment: Environment) -> set[str]:
    """The harnesses that a command may come to run, through `env`, `npx` or a shell."""
    pattern = rf"(?:^|[\s/;&|('\"`])({'|'.join(LAUNCHERS)})(?:-code)?(?:\.\w+|@\S*)?(?=$|[\s;&|)'\"`])"
    return set(re.findall(pattern, " ".join(words).lower())) | set(filter(None, [harness_of(words[0], environment)]))


def read_screen(harness: str | None, styled: Sequence[str]) -> ScreenState:
    marks = HARNESSES[harness].screen if harness in HARNESSES else None
    return read_boxed(styled, marks) if marks else "unknown"


def progress_in(harness: str, line: str) -> Progress:
    """What one line of an unattended turn's output tells, if hive understands it."""
    try:
        return LAUNCHERS[harness].read_progress(json.loads(line))
    except (ValueError, LookupError, AttributeError, TypeError):
        return Progress()
