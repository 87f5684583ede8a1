"""The registry of commands. Each is written once, and reached from every front end alike."""

import inspect
import typing
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from hived.api.errors import HiveError, nearest, sole_error

Handler = Callable[..., Awaitable[object]]
H = TypeVar("H", bound=Handler)

_MARK = "hive_command"


class Origin(msgspec.Struct, kw_only=True):
    """What a client says about where it runs. The daemon makes a `Caller` of it."""

    project: str | None = None
    session: str | None = None
    credential: str | None = None
    path: str | None = None
    """The PATH of a person's terminal."""
    is_gateway: bool = False


@dataclass(frozen=True)
class CallingAgent:
    """An agent as a caller. One that hive did not start has no id, and counts as a lead."""

    id: str = ""
    name: str = "an agent"
    depth: int = 0
    read_only: bool = False
    profile: str | None = None
    harness: str | None = None
    is_locked: bool = False
    """To its project, as a spawned worker is."""


@dataclass(frozen=True)
class Caller:
    project: Path | None = None
    """The checkout that the command was given in, or that its session came from. A hub has none."""
    session: str | None = None
    clone: Path | None = None
    agent: CallingAgent | None = None
    """None for a person."""

    @property
    def folder(self) -> Path | None:
        """Where the caller works."""
        return self.clone or self.project

    def require_project(self) -> Path:
        if self.project is None:
            raise HiveError("this needs a checkout", "run it in a folder where `hive link` was run")
        return self.project


class Who(Enum):
    """Who may give a command. This is a guard rail: an agent with a shell runs as its user."""

    ANYONE = auto()
    WRITERS = auto()
    """People, and agents that are not read-only."""
    PEOPLE = auto()


def command(name: str, who: Who = Who.PEOPLE, *, tool: str | None = None) -> Callable[[H], H]:
    """Mark a feature's method as a command. Its keyword-only parameters are the command's arguments.

    With `tool`, the gateway offers it to agents under that name, described by its docstring.
    """

    def mark(method: H) -> H:
        setattr(method, _MARK, (name, who, tool))
        return method

    return mark


@dataclass
class Command:
    handler: Handler
    name: str
    who: Who
    tool: str | None

    @cached_property
    def shape(self) -> type[msgspec.Struct]:
        hints = typing.get_type_hints(self.handler, include_extras=True)
        fields = [
            (name, hints[name], msgspec.NODEFAULT if given.default is given.empty else given.default)
            for name, given in inspect.signature(self.handler).parameters.items()
            if given.kind is given.KEYWORD_ONLY
        ]
        return msgspec.defstruct("Arguments", fields, kw_only=True, forbid_unknown_fields=True)

    def allows(self, caller: Caller) -> bool:
        agent = caller.agent
        return not agent or self.who is Who.ANYONE or (self.who is Who.WRITERS and not agent.read_only)

    async def __call__(self, caller: Caller, arguments: Mapping[str, Any]) -> object:
        if not self.allows(caller):
            kind = "an agent" if self.who is Who.PEOPLE else "a read-only agent"
            raise HiveError(
                f"{kind} cannot use `{self.name.replace('.', ' ')}`", "ask your user to do it in their own terminal"
            )
        try:
            checked = msgspec.convert(arguments, self.shape, builtin_types=(bytes,))
        except msgspec.ValidationError as error:
            cause = str(error).replace("Expected `str` matching regex '\\\\S'", "it is empty").replace("`$.", "`")
            raise HiveError(f"bad arguments for {self.name}: {cause}", "correct them and try again") from error
        try:
            return await self.handler(caller, **msgspec.structs.asdict(checked))
        except ExceptionGroup as group:
            raise sole_error(group) from group


class Registry:
    def __init__(self) -> None:
        self.tools: dict[str, Command] = {}
        self._commands: dict[str, Command] = {}

    def add(self, *features: object) -> None:
        for feature in features:
            for attribute, method in vars(type(feature)).items():
                if hasattr(method, _MARK):
                    found = Command(getattr(feature, attribute), *getattr(method, _MARK))
                    self._commands[found.name] = found
                    if found.tool:
                        self.tools[found.tool] = found

    async def call(self, name: str, caller: Caller, arguments: Mapping[str, Any]) -> object:
        if name not in self._commands:
            restart = "if hive was upgraded, replace its daemon with `hive up`"
            raise HiveError(f"there is no command {name}", nearest(name, self._commands, restart))
        return await self._commands[name](caller, arguments)
