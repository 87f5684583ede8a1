"""How each server is doing on this device."""

from hive_protocol.projections.catalog import Definition
from hived.api.caller import Caller
from hived.api.errors import HiveError
from hived.api.servers import (
    HealthReport,
    ListServers,
    OverrideReport,
    ReadServerLog,
    SandboxReport,
    ServerReport,
    ShowServer,
)
from hived.api.status import FindingReport, flagged, passed
from hived.core.device.device import Device
from hived.govern.servers.packages.runners import is_pinned
from hived.govern.servers.sandbox.sandboxes import Sandboxes
from hived.govern.servers.servers import Server, Servers
from hived.govern.servers.upstream.server_log import ServerLog
from hived.govern.servers.upstream.supervisor import Supervisor

_BEST_FIRST = ("connected", "starting", "needs-login", "failed")
_TROUBLED = ("needs-approval", "needs-login", "failed")


class ServerHealth:
    def __init__(self, servers: Servers, supervisor: Supervisor, device: Device) -> None:
        self._servers = servers
        self._supervisor = supervisor
        self._folder = device.folder
        self._secrets = device.secrets
        self._terminals = device.terminals
        self._sandboxes = Sandboxes(device)

    @ListServers.handler
    async def list_servers(self, caller: Caller, request: ListServers) -> list[ServerReport]:
        return [self.describe(server, caller) for server in self._servers.all()]

    @ShowServer.handler
    async def show(self, caller: Caller, request: ShowServer) -> ServerReport:
        return self.describe(self._servers.get(request.id), caller)

    @ReadServerLog.handler
    async def logs(self, caller: Caller, request: ReadServerLog) -> list[str]:
        server = self._servers.get(request.id)
        return ServerLog(self._folder.path, server.id, self._secrets.mask).tail(max(request.last, 1))

    def summary(self, caller: Caller) -> HealthReport:
        servers = [self.describe(server, caller) for server in self._servers.all()]
        enabled = [server for server in servers if server["enabled"] and server["status"] != "forbidden"]
        problems = {s["id"]: s["reason"] or s["status"] for s in enabled if s["status"] in _TROUBLED}
        is_down = bool(enabled) and len(problems) == len(enabled)
        for instance in self._supervisor.instances():
            if instance.status == "failed" and instance.fault and instance.folder.is_dir():
                problems.setdefault(instance.id, f"in {instance.folder}, {instance.fault.sentence()}")
        return HealthReport(
            health=("down" if is_down else "degraded") if problems else "ok" if enabled else "none",
            servers=len(servers),
            enabled=len(enabled),
            problems=problems,
        )

    def describe(self, server: Server, caller: Caller) -> ServerReport:
        is_on, own = self._servers.is_on_for(server, caller), self._servers.own
        report = describe(server.id, server.definition, is_on, self._servers.installer(server))
        report["local"] = server.author is None
        report["variables"] = self._servers.values(server, caller).sources()
        if override := own.overrides.get(server.id):
            report["override"] = OverrideReport(command=override.words, env=override.env)
        report["masks_secrets"] = self._servers.masks_secrets(server.id)
        if is_on:
            report["status"], report["reason"] = self._status(server, caller)
            if server.upgrade and not report["reason"]:
                report["reason"] = (
                    f"the team has changed it, and the change waits for `hive approve server:{server.id}`"
                )
        elif server.id in own.off:
            report["reason"] = "on this device only"
        elif self._servers.is_proposal(server):
            report["reason"] = f"it waits for an admin to run `hive mcp enable {server.id}`"
        return report

    def _status(self, server: Server, caller: Caller) -> tuple[str, str | None]:
        if prohibition := self._servers.prohibition_for(server, caller):
            return "forbidden", prohibition.sentence()
        if not self._servers.is_approved(server):
            return "needs-approval", f"run `hive approve server:{server.id}`"
        instances = self._supervisor.instances(server.id)
        if (
            instances := [
                one for one in instances if one.folder == caller.folder and one.scope.session == caller.session
            ]
            or instances
        ):
            best = min(instances, key=lambda one: _BEST_FIRST.index(one.status))
            return best.status, best.fault.sentence() if best.fault else best.delay()
        if error := self._servers.values(server, caller).missing():
            return "failed", error.sentence()
        return "idle", None

    async def check(self, caller: Caller) -> list[FindingReport]:
        found = [
            self._examine(self._servers.get(id), caller, reason)
            for id, reason in self.summary(caller)["problems"].items()
        ]
        if any(one.definition.sandbox and self._servers.is_on_for(one, caller) for one in self._servers.all()):
            try:
                await self._sandboxes.prove(self._terminals.of_caller(caller))
            except HiveError as error:
                found.append(flagged("sandbox", f"a server cannot start: {error.message}", error.hint, "problem"))
        return (found or [passed("servers", "no enabled server lacks anything")]) + [
            flagged("pins", f"{server.id} runs whichever version is published", f"run `hive mcp pin {server.id}`")
            for server in self._servers.all()
            if self._servers.is_on_for(server, caller) and is_pinned(server.latest.definition) is False
        ]

    def _examine(self, server: Server, caller: Caller, reason: str) -> FindingReport:
        id = server.id
        if not self._servers.is_approved(server):
            return flagged("servers", f"{id} waits for your approval", reason)
        if error := self._servers.values(server, caller).missing():
            return flagged("secrets", f"{id}: {error.message}", error.hint, "problem")
        return flagged("servers", f"{id}: {reason}", f"see `hive mcp logs {id}`", "problem")


def describe(id: str, definition: Definition, enabled: bool, installed_by: str) -> ServerReport:
    """A server as the log alone has it."""
    sandbox = definition.sandbox
    return ServerReport(
        id=id,
        transport=definition.transport,
        command=definition.command,
        args=list(definition.args),
        url=definition.url,
        env=definition.env,
        headers=definition.headers,
        cwd=definition.cwd,
        auth_token_env=definition.auth_token_env,
        autoload=definition.autoload,
        allowed_in_runtimes=list(definition.allowed_in_runtimes),
        target=definition.target(),
        enabled=enabled,
        status="idle" if enabled else "disabled",
        reason=None,
        installed_by=installed_by,
        local=False,
        override=None,
        variables={},
        pinned=is_pinned(definition),
        sandbox=SandboxReport(write=list(sandbox.write), read=list(sandbox.read), hosts=list(sandbox.hosts))
        if sandbox
        else None,
        masks_secrets=True,
    )
