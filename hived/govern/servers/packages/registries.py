"""Asking a runner's own tool what its registry has, so that mirrors and logins work as they do for the runner.

No code of the package runs: npm only downloads, and the Python tools are kept from building.
"""

import json
import re
import shlex
import tempfile
import tomllib
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import trio

from hive_protocol.projections.catalog import Definition
from hived.api.errors import HiveError
from hived.base.processes import Processes
from hived.govern.servers.launches import ServerLaunch
from hived.govern.servers.packages.runners import Option, Package, runner_line

LOOK_UP_S = 120
_NPM_OPTIONS = ("--registry", "--userconfig")
_UV_OPTIONS = (
    *("-p", "--python", "--index", "--default-index", "-i", "--index-url", "--extra-index-url", "--index-strategy"),
    *("-f", "--find-links", "--no-index", "--prerelease", "--keyring-provider", "--allow-insecure-host"),
    *("--native-tls", "--system-certs"),
)
_SETTING = re.compile(
    r"pipx_default_backend|npm_config_(.*:)?registry|(uv|pip)_(default_|extra_)?index(_url|_\w+_(username|password))?",
    re.IGNORECASE,
)
_HOST = re.compile(r"https?://(?:[^/@\s]*@)?([\w.-]+(?::\d+)?)/")


class Release(NamedTuple):
    version: str
    freezing: Option | None
    """The option that keeps its dependencies as they are now."""
    hosts: frozenset[str]
    """Where it comes from."""


class RegistryClient:
    def __init__(self, launch: ServerLaunch, processes: Processes) -> None:
        found = runner_line(launch.definition)
        assert found, "only a runner has a registry"
        self._runner = found
        self._launch = launch
        self._processes = processes

    async def release(self, package: Package, *, freezes: bool = True) -> Release:
        """The one that the runner would take today."""
        if self._runner.runner == "docker":
            raise HiveError(
                f"an image is pinned by its digest, which `docker buildx imagetools inspect {package.name}` shows",
                "give that sha256:… as the version, to `hive mcp upgrade`",
            )
        look_up = {"npx": self._npm, "uvx": self._uv, "pipx": self._pip}[self._runner.runner]
        spec = self._runner.spec(package)
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ") if freezes else None
        with trio.move_on_after(LOOK_UP_S):
            try:
                return await look_up(spec, now)
            except (ValueError, LookupError, TypeError, StopIteration) as error:
                raise HiveError(f"hive cannot read what the installer says of {spec}", "upgrade hive") from error
            except HiveError:
                if now is None:
                    raise
            # A mirror may not say when it got its files, and a dependency may have no wheel.
            return await look_up(spec, None)
        raise HiveError(f"the registry did not answer for {spec} in {LOOK_UP_S} s", "check the network")

    async def _npm(self, spec: str, now: str | None) -> Release:
        words = [tool_beside(self._launch, "npm"), "pack", "--dry-run", "--json", "--ignore-scripts", "--loglevel=http"]
        output, hosts = await self._run([*words, *self._runner.option_words(only=_NPM_OPTIONS), spec], spec)
        packed = json.loads(output)  # npm 12 gives a table by name, where earlier ones give a list.
        first = next(iter(packed.values() if isinstance(packed, dict) else packed))
        return Release(first["version"], ("--before", now) if now else None, hosts)

    async def _uv(self, spec: str, now: str | None) -> Release:
        words = [
            tool_beside(self._launch, "uv"),
            "pip",
            "compile",
            "-v",
            "--no-deps",
            "--no-build",
            "--format=pylock.toml",
        ]
        words += [*self._runner.option_words(only=_UV_OPTIONS), *([f"--exclude-newer={now}"] if now else [])]
        output, hosts = await self._run([*words, "wanted.txt"], spec)
        version = tomllib.loads(output)["packages"][0]["version"]
        return Release(version, ("--exclude-newer", now) if now else None, hosts | _hosts_in(output))

    async def _pip(self, spec: str, now: str | None) -> Release:
        """pip has no cut-off date in the versions that pipx brings, so each dependency gets its own version."""
        runner = self._runner
        words = [*runner.start, *runner.option_words(only=("--python", "-i", "--index-url")), "--spec=pip", "pip"]
        words += ["install", "--dry-run", "--ignore-installed", "--only-binary=:all:", "--report=-", "--quiet"]
        words += ["--log=/dev/stderr", *runner.option_words(only=("-i", "--index-url")), *runner.pip_words()]
        output, hosts = await self._run([*words, *(["--no-deps"] if not now else []), spec], spec)
        wanted, *needed = sorted(json.loads(output)["install"], key=lambda one: not one["requested"])
        hosts |= _hosts_in(wanted["download_info"]["url"])  # the rest of the report is the package's own word
        frozen = sorted(f"{one['metadata']['name']}=={one['metadata']['version']}" for one in needed)
        pip_words = shlex.join([*runner.pip_words(), *frozen])
        return Release(wanted["metadata"]["version"], ("--pip-args", pip_words) if pip_words else None, hosts)

    async def _run(self, words: list[str], spec: str) -> tuple[str, frozenset[str]]:
        """Run a look-up in an empty folder, where no checkout has a say.

        Returns its output, and the hosts that it asked.
        """
        with tempfile.TemporaryDirectory(prefix="hive-") as folder, Path(folder, "said").open("a+b") as said:
            Path(folder, "wanted.txt").write_text(spec)
            code, output = await self._processes.run(words, Path(folder), self._variables(), stderr=said)
            said.seek(0)
            text = said.read().decode(errors="replace")
        if code == 0:
            return output, _hosts_in(text)
        faults = [line for line in text.splitlines() if not re.match(r"DEBUG|npm http|\d{4}-|.*complete log", line)]
        cause = " ".join(" ".join(faults).split())[:300]
        raise HiveError(f"{spec} cannot be looked up: {cause}", "check its name, its version and the network")

    def _variables(self) -> dict[str, str]:
        """A look-up runs outside any sandbox, so it gets only those of the definition's variables that choose a
        registry.
        """
        launch = self._launch
        return launch.inherited() | dict(launch.network) | installer_settings(launch.definition)


def _hosts_in(text: str) -> frozenset[str]:
    return frozenset(_HOST.findall(text))


def installer_settings(definition: Definition) -> dict[str, str]:
    return {name: value for name, value in definition.env.items() if _SETTING.fullmatch(name)}


def tool_beside(launch: ServerLaunch, name: str) -> str:
    """npm for npx, or uv for uvx, from the same installation."""
    beside = Path(launch.program).with_name(name) if launch.program else None
    return str(beside) if beside and beside.exists() else name
