"""Starting a server in its sandbox, after fetching its package in another."""

import hashlib
import shutil
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractContextManager, asynccontextmanager
from pathlib import Path

import trio

from hive_protocol.projections.catalog import Sandbox
from hived.api.environment import Environment
from hived.api.errors import HiveError
from hived.base.sandbox.grants import Grants, is_too_wide, program_folders, resolved, worktree_folders
from hived.base.sandbox.srt import CommandLine, SrtOutput, cache_variables, confined, find_srt
from hived.core.device.device import Device
from hived.govern.servers.launches import ServerLaunch
from hived.govern.servers.packages.installing import install_steps, install_variables, installed_program, npm_complaint
from hived.govern.servers.packages.npm_age import with_own_cutoff
from hived.govern.servers.packages.registries import RegistryClient, installer_settings
from hived.govern.servers.packages.runners import RunnerLine, runner_line

KEPT_PACKAGES = 2
"""The one that runs, and the one that an upgrade tries."""
_PLAIN = ("PATH", "HOME", "LANG", "LC_ALL", "LOGNAME", "TZ", "USER")


class Sandboxes:
    def __init__(self, device: Device) -> None:
        self._folder = device.folder
        self._processes = device.processes
        self._fetching = defaultdict[str, trio.Lock](trio.Lock)

    @asynccontextmanager
    async def around(
        self, id: str, launch: ServerLaunch, sandbox: Sandbox, log: Callable[[str], None]
    ) -> AsyncIterator[CommandLine]:
        srt, words, folder = find_srt(launch.environment), launch.words(), launch.folder.resolve()
        (cache := self._folder.sandboxes / id / "cache").mkdir(parents=True, exist_ok=True)
        hive_home = self._folder.home.path
        own = [] if is_too_wide(folder) or folder == hive_home.parent else [folder]
        named = [folder / path for path in sandbox.write]
        write = [*own, *resolved(named, [*own, *named])]
        read = resolved((folder / path for path in sandbox.read), [*write, *named])
        for top in own:
            git_write, git_read = worktree_folders(top)
            write, read = [*write, *git_write], [*read, *git_read]
        reached = ", ".join(sandbox.hosts) or "no host"
        log(
            f"hive: in a sandbox, it writes {', '.join(map(str, [*write, 'its cache']))}; reaches {reached}; and finds "
            f"the home folder empty{(' but for ' if read else '')}{', '.join(map(str, read))}"
        )
        runner = runner_line(launch.definition)
        if runner and runner.runner == "docker":
            raise HiveError(
                "a sandbox cannot reach Docker", f"its container confines it: run `hive mcp sandbox {id} --off`"
            )
        if runner and not runner.is_local:
            async with self._fetching[id]:
                package = await self._fetch(id, launch, runner, srt, Grants([], read, sandbox.hosts), log)
            words, read = [installed_program(runner, package), *runner.arguments], [*read, package]
        inside = CommandLine(words, launch.cwd(), launch.definition.env)
        with self._confined(srt, launch, Grants([*write, cache], read, sandbox.hosts), inside, cache) as command:
            yield command

    async def prove(self, environment: Environment) -> None:
        """Raise unless a program that is started in a sandbox here is really confined."""
        srt, path = find_srt(environment), environment.path()
        read = program_folders(filter(None, (srt, environment.which("node"))), path, [])
        settings, outside = Grants([], read, []).settings(self._folder), {"PATH": path, "HOME": str(Path.home())}
        with confined(srt, settings, CommandLine(["true"], Path("/"), {}), outside, self._folder.key) as command:
            code, said = await self._processes.run(*command)
        if code:
            said = (output := SrtOutput()).read(f"{said}\n")
            raise output.explain(HiveError(said.strip().rpartition("\n")[2]))

    async def forget(self, id: str) -> None:
        await trio.to_thread.run_sync(shutil.rmtree, self._folder.sandboxes / id, True)

    async def _fetch(
        self, id: str, launch: ServerLaunch, runner: RunnerLine, srt: str, granted: Grants, log: Callable[[str], None]
    ) -> Path:
        """Fetch a package once, with its registry, the server's hosts and read-only folders, and no secret."""
        settings = installer_settings(launch.definition)
        source = sorted(pair for pair in settings.items() if not pair[0].lower().endswith(("username", "password")))
        key = hashlib.sha256(repr((launch.program, runner.options, runner.specs, source)).encode()).hexdigest()[:12]
        package, done = self._folder.sandboxes / id / key, self._folder.sandboxes / id / f"{key}.done"
        if not done.exists():
            log(f"hive: fetching {', '.join(runner.specs)}")
            await trio.to_thread.run_sync(shutil.rmtree, package, True)
            (scratch := package / "scratch").mkdir(parents=True)
            hosts = sorted({*granted.hosts, *await self._registry_hosts(runner, launch)})
            for step in install_steps(await with_own_cutoff(runner, launch, self._processes), launch, package):
                grants = Grants([package], [*granted.read, *(Path.home() / name for name in step.settings)], hosts)
                inside = CommandLine(step.words, package, settings | install_variables(package))
                with self._confined(srt, launch, grants, inside, scratch) as command:
                    code, said = await self._processes.run(*command)
                said = (output := SrtOutput()).read(f"{said}\n")
                log(said)
                if code:
                    cause = npm_complaint(said) or said.strip()[-300:]
                    raise output.explain(HiveError(f"{runner.specs[0]} could not be fetched: {cause}"))
            await trio.to_thread.run_sync(shutil.rmtree, scratch, True)
        done.touch()
        for old in sorted(done.parent.glob("*.done"), key=lambda path: path.stat().st_mtime_ns)[:-KEPT_PACKAGES]:
            old.unlink()
            await trio.to_thread.run_sync(shutil.rmtree, old.with_suffix(""), True)
        return package

    async def _registry_hosts(self, runner: RunnerLine, launch: ServerLaunch) -> set[str]:
        registry = RegistryClient(launch, self._processes)
        releases = [await registry.release(package, freezes=False) for package in runner.packages()]
        return {host for release in releases for host in release.hosts}

    def _confined(
        self, srt: str, launch: ServerLaunch, grants: Grants, inside: CommandLine, cache: Path
    ) -> AbstractContextManager[CommandLine]:
        environment, path = launch.environment, launch.environment.path()
        plain = {name: value for name, value in launch.inherited().items() if name in _PLAIN}
        certificates = {name: value for name, value in launch.network.items() if "proxy" not in name.lower()}
        programs = filter(None, (srt, *map(environment.which, (inside.words[0], "node", "python3"))))
        read = [*grants.read, *program_folders(programs, path, grants.write), *map(Path, certificates.values())]
        settings = grants._replace(read=read).settings(self._folder)
        inside = inside._replace(env={**cache_variables(cache), **inside.env})
        return confined(srt, settings, inside, {**plain, **launch.network}, self._folder.key)
