"""One command inside `srt`."""

import json
import platform
import re
import shlex
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import NamedTuple

from hived.api.environment import VARIABLE_NAME, Environment
from hived.api.errors import HiveError

_ON_LINUX = {"bwrap": "bubblewrap", "socat": "socat", "rg": "ripgrep"}
_INSTALL = "run `npm install -g @anthropic-ai/sandbox-runtime`, with Node 22 or newer"
_FILTERED = ("x86_64", "aarch64", "arm64")
"""Elsewhere srt cannot block Unix sockets, and runs all the same."""
_SCRIPT = "HIVE_SANDBOXED"
_STARTED = "hive: the sandbox is up"
_UNCONFINED = "srt did not apply hive's settings, as versions before 0.0.79 do not"
_DEBUG = re.compile(r"\[SandboxDebug\] (No matching (config )?rule, denying: (?P<host>\S+))?")
FILE_DENIAL = re.compile(r"Read-only file system|EROFS|Operation not permitted|EPERM", re.IGNORECASE)


class CommandLine(NamedTuple):
    """What to start."""

    words: Sequence[str]
    cwd: Path
    env: Mapping[str, str]


def find_srt(environment: Environment) -> str:
    lacking = [
        package for program, package in _ON_LINUX.items() if sys.platform == "linux" and not environment.which(program)
    ]
    srt = environment.which("srt")
    if platform.machine() not in _FILTERED:
        raise HiveError(
            f"it needs a sandbox, which srt cannot give on {platform.machine()}", "run it on another machine"
        )
    if not srt or lacking:
        hints = ([_INSTALL] if not srt else []) + (
            [f"install {', '.join(lacking)} with your package manager"] if lacking else []
        )
        raise HiveError(
            f"it needs a sandbox, and {lacking[0] if srt else 'srt'} is not installed", ", and ".join(hints)
        )
    return srt


@contextmanager
def confined(
    srt: str, settings: object, inside: CommandLine, outside: Mapping[str, str], hidden: Path
) -> Iterator[CommandLine]:
    """`outside` is srt's own environment, which the definition has no say in.

    An old srt goes on with its defaults if it cannot read the settings, so nothing starts while `hidden` can be read.

    The command travels in a variable, where `ps` does not show its secrets. srt starts in an empty folder, since it
    puts placeholders into the one that it starts in.
    """
    plain = {name: value for name, value in inside.env.items() if re.fullmatch(VARIABLE_NAME, name)}
    odd = [f"{name}={value}" for name, value in inside.env.items() if name not in plain]
    script = [
        f"if test -r {shlex.quote(str(hidden))}; then echo {shlex.quote(_UNCONFINED)} >&2; exit 1; fi",
        f"echo '{_STARTED}' >&2",
        f"unset {_SCRIPT} SRT_DEBUG NO_PROXY no_proxy",  # its own loopback is empty, so even that goes by the proxy
        shlex.join(["export", "NODE_USE_ENV_PROXY=1", *map("=".join, plain.items())]),
        shlex.join(["cd", str(inside.cwd)]),
        shlex.join(["exec", *(["env", *odd] if odd else []), *inside.words]),
    ]
    with tempfile.TemporaryDirectory(prefix="hive-srt-", dir="/tmp") as folder:  # short, for its sockets
        (path := Path(folder, "settings.json")).write_text(json.dumps(settings))
        env = {**outside, "TMPDIR": folder, "SRT_DEBUG": "1", _SCRIPT: " && ".join(script)}
        yield CommandLine([srt, "--settings", str(path), "-c", f'eval "${_SCRIPT}"'], Path(folder), env)


def cache_variables(cache: Path) -> dict[str, str]:
    """Variables that send what tools keep to a folder that the sandbox may write."""
    folders = {"TMPDIR": "tmp", "XDG_CACHE_HOME": "cache", "npm_config_cache": "npm"}
    for name in folders.values():
        if not (cache / name).is_symlink():
            (cache / name).mkdir(parents=True, exist_ok=True)
    return {variable: str(cache / name) for variable, name in folders.items()}


class Confinement(NamedTuple):
    """The sandbox of one session's clone. It is plain data, so that another process can enter it."""

    srt: str
    settings: object
    hidden: str
    caches: Mapping[str, str]

    def around(self, line: CommandLine) -> AbstractContextManager[CommandLine]:
        return confined(self.srt, self.settings, line._replace(env=self.caches), line.env, Path(self.hidden))

    def output(self) -> "SrtOutput":
        return SrtOutput("`hosts` under [sandbox] in .hive/config.toml")


class SrtOutput:
    """Takes srt's own lines out of stderr, but for what it refuses. It tells that only among its debugging."""

    def __init__(self, remedy: str = "`hive mcp sandbox --host`") -> None:
        self._remedy = remedy
        self._is_up = False
        self._rest = ""
        self._refused: set[str] = set()

    def read(self, text: str) -> str:
        *lines, self._rest = (self._rest + text).split("\n")
        if len(self._rest) > 1 << 16:
            lines, self._rest = [*lines, self._rest], ""
        return "\n".join(filter(None, map(self._line, lines)))

    def explain(self, fault: HiveError) -> HiveError:
        if self._is_up:
            return fault
        hint = f"{_INSTALL}; on Linux, bubblewrap must be allowed user namespaces"
        return HiveError(f"its sandbox did not start: {fault.message}", hint)

    def _line(self, line: str) -> str:
        if line == _STARTED:
            self._is_up = True
        elif not (debug := _DEBUG.match(line)):
            return line if self._is_up or not re.match(r"[ \]}]", line) else ""
        elif debug["host"] and debug["host"] not in self._refused:
            self._refused.add(debug["host"])
            return f"hive: the sandbox refused a connection to {debug['host']}; {self._remedy} allows one"
        return ""
