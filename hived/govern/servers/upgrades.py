"""`hive mcp pin`, `outdated` and `upgrade`."""

from pathlib import Path

import trio
from msgspec.structs import replace

from hive_protocol.projections.catalog import Definition
from hived.api.caller import Caller
from hived.api.errors import HiveError
from hived.api.servers import ListOutdated, OutdatedServer, PinServer, ServerChange, UpgradeServer
from hived.core.core import Core
from hived.govern.servers.approved_tools import ApprovedTools
from hived.govern.servers.changing import ChangePlan, ServerChanges
from hived.govern.servers.launches import ServerValues
from hived.govern.servers.listed_tools import ListedTools
from hived.govern.servers.packages.registries import RegistryClient, installer_settings
from hived.govern.servers.packages.runners import Package, RunnerLine, is_pinned, runner_line
from hived.govern.servers.servers import Server, Servers
from hived.govern.servers.upstream.supervisor import Supervisor

SHOWN_S = 600


class Upgrades:
    def __init__(
        self,
        core: Core,
        servers: Servers,
        supervisor: Supervisor,
        approved_tools: ApprovedTools,
        changes: ServerChanges,
    ) -> None:
        self._device = core.device
        self._servers = servers
        self._supervisor = supervisor
        self._approved_tools = approved_tools
        self._changes = changes
        self._shown: dict[tuple[str, str | None], tuple[float, ChangePlan]] = {}
        """This is what was shown for each server and version. A yes is to that, whatever has been published since."""

    @PinServer.handler
    async def pin(self, caller: Caller, request: PinServer) -> ServerChange:
        server = self._changes.changeable(request.id)
        if is_pinned(server.definition) is None:
            raise HiveError(f"{server.id} fetches no package, so it has no version to pin", "see `hive mcp show`")
        plan = await self._plan(caller, server, None, request.yes)
        is_news = self._changes.adopts(server) or (
            plan.offer and self._approved_tools.offer_difference(server.id, plan.offer)
        )
        return await self._changes.carry_out(caller, plan, yes=request.yes or not is_news)

    @UpgradeServer.handler
    async def upgrade(self, caller: Caller, request: UpgradeServer) -> ServerChange:
        version = (request.version or "latest").strip()
        plan = await self._plan(caller, self._changes.changeable(request.id), version, request.yes)
        return await self._changes.carry_out(caller, plan, yes=request.yes)

    @ListOutdated.handler
    async def outdated(self, caller: Caller, request: ListOutdated) -> list[OutdatedServer]:
        found = []

        async def look_up(server: Server, runner: RunnerLine, package: Package) -> None:
            current = package.version if runner.is_exact(package.version) else None
            report = OutdatedServer(id=server.id, package=package.name, current=current, latest=None, problem=None)
            try:
                registry = await self._registry(server, caller)
                report["latest"] = (await registry.release(package._replace(version="latest"), freezes=False)).version
            except HiveError as error:
                report["problem"] = self._device.secrets.mask(error.sentence())
            if report["latest"] != current or not current:
                found.append(report)

        async with trio.open_nursery() as nursery:
            for server in (server.latest for server in self._servers.all()):
                if (runner := runner_line(server.definition)) and runner.runner != "docker":
                    for package in runner.packages()[:1]:
                        nursery.start_soon(look_up, server, runner, package)
        return sorted(found, key=lambda report: report["id"])

    async def _registry(self, server: Server, caller: Caller) -> RegistryClient:
        """A definition decides which program is run and with which variables, so it takes an approved one."""
        typed = self._servers.own.typed
        if not (self._servers.is_approved(server) or typed.get(server.id) == server.definition):
            raise HiveError(f"{server.id} is not approved on this device", f"see it with `hive mcp enable {server.id}`")
        device, definition = self._device, server.definition
        # The look-up gets the installer's settings and the runner's options, and no secret that is the server's.
        count = len(runner.arguments) if (runner := runner_line(definition)) else 0
        bare = replace(
            definition, args=definition.args[: len(definition.args) - count], env=installer_settings(definition)
        )
        values = ServerValues(server.id, bare, device.secrets, device.terminals.of_caller(caller))
        return RegistryClient(await values.launch(Path.home()).with_secrets(device.secrets), device.processes)

    async def _plan(self, caller: Caller, server: Server, version: str | None, yes: bool) -> ChangePlan:
        """Plan a change to some version, or else to the one that the definition means today."""
        shown_s, plan = self._shown.pop((server.id, version), (0, None))
        if not (yes and plan and plan.server == server and trio.current_time() - shown_s < SHOWN_S):
            definition, notes = await self._resolve(caller, server, version)
            offer = await self._try_out(caller, server, definition) if definition != server.definition else None
            notes += (
                ["that version was not tried, as this device does not run the server"] if version and not offer else []
            )
            plan = ChangePlan(server, definition, offer, notes)
            self._shown[server.id, version] = trio.current_time(), plan
        return plan

    async def _resolve(self, caller: Caller, server: Server, version: str | None) -> tuple[Definition, list[str]]:
        runner = runner_line(server.definition)
        if not runner or len(packages := runner.packages()) < len(runner.specs):
            raise HiveError(
                f"hive finds no package of a registry in the command of {server.id}",
                "write it as `npx`, `uvx`, `pipx run` or `docker run` and the package; a git source needs its commit",
            )
        old = list(packages)
        if version:
            packages[0] = packages[0]._replace(version=version.removeprefix("v") if version[1:2].isdigit() else version)
        freezing, is_frozen = None, runner.runner == "docker" or runner.is_frozen
        if runner.is_pinned and packages == old and is_frozen:
            return server.definition, []
        if not (runner.runner == "docker" and runner.is_exact(packages[0].version)):
            registry = await self._registry(server, caller)
            releases = [await registry.release(package) for package in packages]
            packages = [Package(one.name, release.version) for one, release in zip(packages, releases, strict=True)]
            freezing = releases[0].freezing
        if packages == old and (is_frozen or not freezing):
            return server.definition, []
        command, *args = runner.pinned(packages, freezing)
        is_loose = not freezing and runner.runner != "docker"
        notes = (
            ["its own version is fixed, but its registry gives no way to freeze its dependencies"] if is_loose else []
        )
        # pipx takes further packages only when it installs with pip, and older ones know no flag for that.
        env = server.definition.env | ({"PIPX_DEFAULT_BACKEND": "pip"} if runner.runner == "pipx" and freezing else {})
        definition = replace(server.definition, command=command, args=tuple(args), env=env)
        if (pinned := runner_line(definition)) and (loose := pinned.loose_extras()):
            raise HiveError(f"`--with {loose[0]}` has no exact version", "write it as NAME==VERSION")
        return definition, notes

    async def _try_out(self, caller: Caller, server: Server, definition: Definition) -> ListedTools | None:
        """Only a server that has run here has tools to compare with."""
        overrides = self._servers.own.overrides
        override, candidate = overrides.get(server.id), Server(server.id, definition, server.author)
        has_run = self._servers.is_approved(server) and self._approved_tools.of(server.id) is not None
        if not has_run or (override and override.words) or self._servers.prohibition_for(candidate, caller):
            return None
        return await self._supervisor.try_out(candidate, caller) if self._servers.is_on_for(server, caller) else None
