"""The registry of commands. Each is written once, and reached from every front end alike."""

import inspect
import typing
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from hived.errors import HiveError, nearest

Handler = Callable[..., Awaitable[object]]
H = TypeVar("H", bound=Handler)

_NAME = "hive_command"


@dataclass(frozen=True)
class Caller:
    project: Path | None = None
    """The checkout that the command was given in. A hub has none."""


def command(name: str) -> Callable[[H], H]:
    """Mark a feature's method as a command. Its keyword-only parameters are the command's arguments."""

    def mark(method: H) -> H:
        setattr(method, _NAME, name)
        return method

    return mark


class Registry:
    def __init__(self, *features: object) -> None:
        self._handlers: dict[str, Handler] = {
            getattr(method, _NAME): getattr(feature, attribute)
            for feature in features
            for attribute, method in vars(type(feature)).items()
            if hasattr(method, _NAME)
        }
        self._shapes = {name: _arguments(handler) for name, handler in self._handlers.items()}

    async def call(self, name: str, caller: Caller, arguments: Mapping[str, Any]) -> object:
        if name not in self._handlers:
            restart = "if hive was upgraded, restart its daemon with `hive down`"
            raise HiveError(f"there is no command {name}", nearest(name, self._handlers, restart))
        try:
            checked = msgspec.convert(arguments, self._shapes[name], builtin_types=(bytes,))
        except msgspec.ValidationError as error:
            raise HiveError(f"bad arguments for {name}: {error}", "see `hive --help`") from error
        return await self._handlers[name](caller, **msgspec.structs.asdict(checked))


def _arguments(handler: Handler) -> type[msgspec.Struct]:
    hints = typing.get_type_hints(handler, include_extras=True)
    fields = [
        (name, hints[name], msgspec.NODEFAULT if parameter.default is parameter.empty else parameter.default)
        for name, parameter in inspect.signature(handler).parameters.items()
        if parameter.kind is parameter.KEYWORD_ONLY
    ]
    return msgspec.defstruct("Arguments", fields, kw_only=True, forbid_unknown_fields=True)
