"""What an agent runs, and the rules for it that hold whoever asks."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from hived.api.environment import Environment
from hived.api.errors import HiveError
from hived.api.status import FindingReport, flagged, passed
from hived.clients.agents.known import LAUNCHERS, harness_of, mentioned
from hived.core.config.schema import Agents, Profile


class RefusedError(HiveError):
    """A refusal that is recorded, under a reason that quotes nothing."""

    def __init__(self, reason: str, message: str, hint: str) -> None:
        super().__init__(message, hint)
        self.reason = reason


class Program(Struct, frozen=True, omit_defaults=True):
    words: tuple[str, ...]
    harness: str | None = None
    read_only: bool = False
    profile: str | None = None
    brief: str = ""

    @property
    def title(self) -> str:
        return self.harness or Path(self.words[0]).name[:64] or "agent"


def named(agents: Agents, name: str) -> Profile:
    """A profile, a harness, or else a command."""
    return agents.profiles.get(name) or (Profile(name.lower()) if name.lower() in LAUNCHERS else Profile(command=name))


def resolve(agents: Agents, profile: Profile, name: str | None, cwd: Path, environment: Environment) -> Program:
    """`name` is kept if it is a profile's."""
    if profile.harness and profile.harness.lower() not in LAUNCHERS and not profile.command:
        hint = f"use {' or '.join(LAUNCHERS)}, or give a command"
        raise RefusedError("unknown harness", f"{profile.harness} is not a harness that hive knows", hint)
    default = named(agents, agents.default)
    command = (
        profile.command or (profile.harness or "").lower() or default.command or default.harness or Agents().default
    )
    program, *arguments = [*_split(command), *profile.extra_args]
    program = str(cwd / Path(program).expanduser()) if "/" in program else program
    if profile.model and profile.model.startswith("-"):
        raise RefusedError("bad model", f"{profile.model} is not a model's name", "leave out the dash")
    if profile.read_only:
        _require_confinable(command, program, profile.extra_args)
    words = (program, *arguments, *(["--model", profile.model] if profile.model else []))
    if any("\0" in word for word in words):
        raise RefusedError("bad command", "a command cannot hold NUL", "take it out")
    declared = (profile.harness or "").lower()
    return Program(
        words,
        harness_of(program, environment) or (declared if declared in LAUNCHERS else None),
        profile.read_only,
        name if name in agents.profiles else None,
        profile.brief,
    )


def require_installed(program: Program, environment: Environment) -> None:
    if not environment.which(program.words[0]):
        raise RefusedError(
            "missing program",
            f"the agent program {program.words[0]} was not found",
            "install it, or name another in .hive/config.toml",
        )


def examine(agents: Agents, name: str, project: Path, environment: Environment) -> FindingReport:
    try:
        require_installed(program := resolve(agents, named(agents, name), name, project, environment), environment)
    except HiveError as error:
        return flagged("agents", f"{name}: {error.message}", error.hint)
    return passed("agents", f"{name} is {environment.which(program.words[0])}")


def require_allowed(agents: Agents, program: Program, environment: Environment) -> None:
    words = program.words[:1] if program.harness else program.words
    if barred := (mentioned(words, environment) | {program.harness or ""}) - {
        "",
        *(name.lower() for name in agents.allow),
    }:
        raise RefusedError(
            "harness not allowed",
            f"{min(barred)} is not among this project's agents: {', '.join(agents.allow) or 'none'}",
            "the user can add it to agents.allow in .hive/config.toml, and run `hive approve config`",
        )


def require_guardable(program: Program, environment: Environment) -> None:
    """Refuse a program that would run without the hook, while a policy rules agents' own tools."""
    if program.harness:
        if word := next(filter(re.compile(LAUNCHERS[program.harness].unguarding).fullmatch, program.words[1:]), None):
            raise RefusedError("unguarded", f"{word} turns off the hook that holds the team's policy", "leave it out")
    elif wrapped := mentioned(program.words, environment):
        raise RefusedError(
            "unguarded",
            f"hive cannot give {min(wrapped)} the hook that holds the team's policy, as {program.title} starts it",
            f'if that passes its arguments on, give the profile `harness = "{min(wrapped)}"` beside its command',
        )


def _split(command: str) -> list[str]:
    try:
        if words := shlex.split(command):
            return words
        raise ValueError("it is empty")
    except ValueError as error:
        raise RefusedError("bad command", f"the command cannot be read: {error}", "quote it as for a shell") from error


def _require_confinable(command: str, program: str, arguments: Sequence[str]) -> None:
    if command.strip() not in LAUNCHERS:
        raise RefusedError(
            "not confinable",
            f"a read-only agent must be a bare {' or '.join(LAUNCHERS)}",
            "name a harness, not a command",
        )
    if not LAUNCHERS[program].is_effort(arguments):
        raise RefusedError(
            "not confinable",
            "a read-only agent takes no arguments but its effort",
            f"use `{LAUNCHERS[program].effort_example}`",
        )
