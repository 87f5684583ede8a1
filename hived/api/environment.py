"""The variables that hive uses on someone's behalf. They are only ever in memory."""

import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

Variables = Mapping[str, str]
VARIABLE_NAME = r"[A-Za-z_][A-Za-z0-9_]*"


class Layer(NamedTuple):
    source: str
    """Where these come from, in words."""
    variables: Variables


class Environment:
    """One caller's. Each name comes from the first layer that has it.

    It is fixed when the caller connects, so that a command in another terminal cannot move a running agent from
    staging to production. Only what it cannot do without is taken from a later terminal.
    """

    def __init__(self, layers: Sequence[Layer], fallback_path: str, later: Callable[[], Layer | None]) -> None:
        self._layers = list(layers)
        self._fallback_path = fallback_path
        self._later = later

    def find(self, name: str, *, is_needed: bool = False) -> tuple[str, str] | None:
        """A value that is not empty, with its source."""
        for layer in self._layers:
            if value := layer.variables.get(name):
                return value, layer.source
        if is_needed and (later := self._later()) and (value := later.variables.get(name)):
            self._layers.append(Layer(later.source, {name: value}))
            return value, later.source
        return None

    def get(self, name: str) -> str:
        return (self.find(name) or ("",))[0]

    def path(self) -> str:
        """Every layer's, in turn. A relative entry is left out, since it would let a checkout supply a program."""
        paths = [*(layer.variables.get("PATH", "") for layer in self._layers), self._fallback_path]
        return os.pathsep.join(dict.fromkeys(f for path in paths for f in path.split(os.pathsep) if f.startswith("/")))

    def which(self, program: str) -> str | None:
        return shutil.which(program, path=self.path())

    def variables(self) -> dict[str, str]:
        """All of them, for a program that runs as the person would run it."""
        merged = {name: value for layer in reversed(self._layers) for name, value in layer.variables.items()}
        return merged | {"PATH": self.path()}


def is_in_ci(variables: Variables) -> bool:
    return variables.get("CI", "").lower() not in ("", "0", "false")
