"""A rule's `when`, on CEL's own runtime. That is imported when the first is met."""

import functools
import importlib
import re
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

import msgspec

from hived.api.errors import nearest
from hived.base.rpc import Json
from hived.policy.actions import FileUse, Situation
from hived.policy.globs import path_matches

VARIABLES = ("args", "server", "tool", "member", "project", "branch")
_FUNCTIONS = (
    "path_matches",
    "matches",
    "contains",
    "startsWith",
    "endsWith",
    "lowerAscii",
    "upperAscii",
    "trim",
    "size",
    "has",
    "exists",
    "all",
)
_STRING = re.compile(r"""(?s)\b[rR]("[^"]*"|'[^']*')|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'""" + "|//[^\n]*")


class ConditionError(Exception):
    """A condition does not compile, or it failed on these values."""


class ConditionInput:
    """The values of one call, for any number of conditions."""

    def __init__(self, values: Json, situation: Situation) -> None:
        self._values = values
        self._situation = situation
        self._activation: Any = None
        self._met_doubt = False
        self._doubt_matches = False

    def holds(self, text: str) -> bool | None:
        """None if that depends on how a path is taken."""
        expression, self._met_doubt, self._doubt_matches = compiled(text), False, False
        _current.set(self)
        first = self._evaluate(expression)
        self._doubt_matches = True
        return None if self._met_doubt and self._evaluate(expression) != first else first

    def holds_none(self, texts: tuple[str, ...]) -> bool:
        """Whether each is surely false. Most calls meet no condition, and this finds that in one evaluation."""
        with suppress(ConditionError):
            return self.holds(_either(texts)) is False and not self._met_doubt
        return False

    def path_matches(self, path: str, globs: Any) -> bool:
        wanted = (
            [globs] if isinstance(globs, str) else [glob if isinstance(glob, str) else glob.value() for glob in globs]
        )
        found = path_matches(wanted, FileUse("read", path), self._situation)
        self._met_doubt |= found is None
        return self._doubt_matches if found is None else found

    def _activate(self) -> Any:
        if rb"\u0000" in msgspec.json.encode(self._values).replace(rb"\\", b""):
            raise ValueError("CEL would see only what comes before a NUL")
        return _environment().Activation(self._values)

    def _evaluate(self, expression: Any) -> bool:
        try:
            self._activation = self._activation or self._activate()
            value = expression.eval(self._activation).value()
        except Exception as error:  # such as a NUL, or half a surrogate pair
            raise ConditionError("the arguments cannot be read") from error
        if not isinstance(value, bool):
            # Its own message may quote an argument.
            missing = re.search(r"(?:Key not found in map|no_such_key)\W+(\w{1,64})", str(value))
            raise ConditionError(
                f"there is no argument {missing[1]}"
                if missing and missing[1]
                else "an argument has another type or size than it expects"
            )
        return value


_current: ContextVar[ConditionInput] = ContextVar("condition input")


@functools.lru_cache(1 << 12)
def names_used(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"(?<![\w.])\w+", _STRING.sub(" ", text))).intersection(VARIABLES)


@functools.lru_cache(1 << 12)
def compiled(text: str) -> Any:
    try:
        expression = _environment().compile(text)
    except ImportError as error:
        raise ConditionError("CEL has no build for this Python; install hive on Python 3.14 or older") from error
    except (RuntimeError, TypeError, ValueError) as error:
        cause = re.sub(
            r"^\w+: (ERROR: <input>:-?\d+:-?\d+: )?| \(in container ''\)| \[\w+\]$", "", str(error).partition("\n")[0]
        )
        if unknown := re.match("undeclared reference to '(.*)'", cause):
            cause = f"{unknown[1]} is unknown; " + nearest(
                unknown[1], VARIABLES + _FUNCTIONS, f"use {', '.join(VARIABLES)}"
            )
        raise ConditionError(cause) from error
    if (kind := expression.return_type().name()) not in ("BOOL", "DYN"):
        raise ConditionError(f"it gives {kind.lower()}, not true or false")
    return expression


@functools.lru_cache(1 << 10)
def _either(texts: tuple[str, ...]) -> str:
    """In CEL, `||` is false only if both sides are: an error on one side stays an error."""
    whole = " || ".join(f"({text}\n)" for text in texts)
    try:
        for text in (*texts, whole):
            compiled(text)
    except ConditionError:
        return "true"
    return whole


def check(text: str) -> None:
    """Compile a condition, and try each of its regular expressions, which CEL would only compile on a call."""
    compiled(text)
    for call in re.finditer(r"(?<![\w])matches\(\s*", text):
        literal = _STRING.match(text, call.end())
        if literal and text[literal.end() :].lstrip().startswith(")"):
            try:
                is_sound = isinstance(compiled(f'"".matches({literal[0]})').eval().value(), bool)
            except RuntimeError:
                is_sound = False
            if not is_sound:
                raise ConditionError(f"{literal[0]} is not a regular expression that RE2 reads")


@functools.cache
def _environment() -> Any:
    cel = importlib.import_module("cel_expr_python.cel")
    strings = importlib.import_module("cel_expr_python.ext.ext_strings")
    text = cel.Type.STRING
    overloads = [
        cel.Overload(
            name, cel.Type.BOOL, [text, globs], impl=lambda path, globs: _current.get().path_matches(path, globs)
        )
        for name, globs in (("path_matches_one", text), ("path_matches_any", cel.Type.List(text)))
    ]
    variables = dict.fromkeys(VARIABLES, text) | {"args": cel.Type.Map(text, cel.Type.DYN)}
    return cel.NewEnv(
        variables=variables, extensions=[strings.ExtStrings()], functions=[cel.FunctionDecl("path_matches", overloads)]
    )
