"""How each server is doing on this device."""

from hive_protocol.projections.catalog import Definition
from hived import reports
from hived.commands import Caller, Who, command
from hived.features.servers import launches
from hived.features.servers.servers import Server, Servers
from hived.features.servers.upstream.server_log import ServerLog
from hived.features.servers.upstream.supervisor import Supervisor

_BEST_FIRST = ("connected", "starting", "needs-login", "failed")
_TROUBLED = ("needs-approval", "needs-login", "failed")


class ServerHealth:
    def __init__(self, servers: Servers, supervisor: Supervisor) -> None:
        self._servers = servers
        self._supervisor = supervisor
        self._device = supervisor.device

    @command("mcp.list", Who.ANYONE)
    async def list_servers(self, caller: Caller) -> list[reports.ServerReport]:
        return [self.describe(server, caller) for server in self._servers.all()]

    @command("mcp.show", Who.ANYONE)
    async def show(self, caller: Caller, *, id: str) -> reports.ServerReport:
        return self.describe(self._servers.get(id), caller)

    @command("mcp.logs", Who.ANYONE)
    async def logs(self, caller: Caller, *, id: str, last: int = 200) -> list[str]:
        server = self._servers.get(id)
        return ServerLog(self._device.folder.path, server.id, self._device.secrets.mask).tail(max(last, 1))

    def summary(self, caller: Caller) -> reports.HealthReport:
        servers = [self.describe(server, caller) for server in self._servers.all()]
        enabled = [server for server in servers if server["enabled"]]
        problems = {s["id"]: s["reason"] or s["status"] for s in enabled if s["status"] in _TROUBLED}
        return reports.HealthReport(
            health="none"
            if not enabled
            else "ok"
            if not problems
            else "down"
            if len(problems) == len(enabled)
            else "degraded",
            servers=len(servers),
            enabled=len(enabled),
            problems=problems,
        )

    def describe(self, server: Server, caller: Caller) -> reports.ServerReport:
        is_on = self._servers.is_on(server, caller.session)
        report = describe(server.id, server.definition, is_on, self._servers.installer(server))
        report["local"] = server.author is None
        if override := self._servers.personal.value.overrides.get(server.id):
            report["override"] = reports.OverrideReport(command=override.words, env=override.env)
        if is_on:
            report["status"], report["reason"] = self._status(server, caller)
        elif server.id in self._servers.personal.value.off:
            report["reason"] = "on this device only"
        return report

    def _status(self, server: Server, caller: Caller) -> tuple[str, str | None]:
        if not self._servers.is_approved(server):
            return "needs-approval", f"run `hive approve server:{server.id}`"
        instances = self._supervisor.instances(server.id)
        if instances := [one for one in instances if one.folder == caller.folder] or instances:
            best = min(instances, key=lambda one: _BEST_FIRST.index(one.status))
            return best.status, best.fault.sentence() if best.fault else None
        if lacking := launches.missing(server.id, self._servers.runnable(server), self._device.secrets):
            return "failed", launches.unset(server.id, lacking).sentence()
        return "idle", None


def describe(id: str, definition: Definition, enabled: bool, installed_by: str) -> reports.ServerReport:
    """A server as the log alone has it."""
    return reports.ServerReport(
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
    )
