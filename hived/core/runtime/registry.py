"""The handler of each command. Whatever front end a request came from, it is checked and run here."""

import functools
import inspect
import types
import typing
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any, TypedDict

import msgspec

from hived.api.caller import Caller
from hived.api.command import DECLARED, Command, Constraint, Who
from hived.api.errors import HiveError, nearest, sole_error

Handler = Callable[[Caller, Any], Awaitable[object]]


class Origin(msgspec.Struct, kw_only=True):
    """What a client says about where it runs. The daemon makes a `Caller` of it."""

    project: str | None = None
    session: str | None = None
    credential: str | None = None
    env: dict[str, str] | None = None
    """These are the client's environment variables. An agent that hive started sends none."""
    is_terminal: bool = False
    is_gateway: bool = False
    is_hook: bool = False
    """A hook links no checkout."""


Identify = Callable[[Origin], Awaitable[Caller]]


class Registry:
    def __init__(self, owners: Iterable[object]) -> None:
        """`owners` are the objects whose methods are marked with `Command.handler`."""
        self._handlers: dict[str, tuple[type[Command[Any]], Handler]] = {}
        for owner in owners:
            for attribute, method in vars(type(owner)).items():
                if command := getattr(method, "handles", None):
                    if command.NAME in self._handlers:
                        raise TypeError(f"the command {command.NAME} has two handlers")
                    self._handlers[command.NAME] = command, getattr(owner, attribute)

    def commands(self) -> list[type[Command[Any]]]:
        return [command for command, _ in self._handlers.values()]

    async def call(self, name: str, caller: Caller, arguments: Mapping[str, Any]) -> object:
        if name not in self._handlers:
            restart = "if hive was upgraded, replace its daemon with `hive up`"
            raise HiveError(f"there is no command {name}", nearest(name, self._handlers, restart))
        command, handler = self._handlers[name]
        if not command.allows(caller):
            kind = {Who.WRITERS: "a read-only agent", Who.READERS: "an agent that can write"}.get(
                command.WHO, "an agent"
            )
            raise HiveError(
                f"{kind} cannot use `{name.replace('.', ' ')}`", "ask your user to do it in their own terminal"
            )
        try:
            checked = msgspec.convert(arguments, arguments_of(name), builtin_types=(bytes,))
        except msgspec.ValidationError as error:
            cause = str(error).replace("Expected `str` matching regex '\\\\S'", "it is empty").replace("`$.", "`")
            raise HiveError(f"bad arguments for {name}: {cause}", "correct them and try again") from error
        try:
            return await handler(caller, command(**msgspec.structs.asdict(checked)))
        except ExceptionGroup as group:
            raise sole_error(group) from group


@functools.cache
def arguments_of(command_name: str) -> type[msgspec.Struct]:
    """A command's fields as a type that msgspec can check and describe."""
    command = DECLARED[command_name]
    fields = [
        (name, _checkable(hint), vars(command).get(name, msgspec.NODEFAULT))
        for name, hint in inspect.get_annotations(command).items()
    ]
    return msgspec.defstruct("Arguments", fields, kw_only=True, forbid_unknown_fields=True)


def _checkable(hint: Any) -> Any:
    """Turn each `Constraint` in a type into msgspec's own."""
    if isinstance(hint, Constraint):
        return msgspec.Meta(**hint.limits)
    if typing.is_typeddict(hint):
        define: Any = TypedDict
        return define(hint.__name__, {key: _checkable(inner) for key, inner in hint.__annotations__.items()})
    origin, arguments = typing.get_origin(hint), tuple(map(_checkable, typing.get_args(hint)))
    if origin in (types.UnionType, typing.Union):
        return functools.reduce(lambda one, other: one | other, arguments)
    return origin[arguments[0] if len(arguments) == 1 else arguments] if origin else hint
