"""The doctor's look at clients: whatever lets a call around the team's rules, or the person's own."""

from contextlib import suppress
from pathlib import Path

from hive_protocol.projections.calls import ClientCover
from hived.api.caller import Caller
from hived.api.clients import AgentGuard, ShowGuard
from hived.api.errors import HiveError
from hived.api.status import FindingReport, flagged, passed
from hived.clients.files import ClientFile, direct_entries
from hived.clients.formats import CONNECTABLE, all_files
from hived.clients.manifests.shapes import parse_document, read_config
from hived.govern.connecting.connecting import ClientRegistration
from hived.govern.connecting.cover import AgentCover
from hived.govern.connecting.limits import ClientLimits
from hived.govern.connecting.tracking import committed
from hived.govern.enforcing.policies import Policies


class ClientChecks:
    def __init__(
        self, policies: Policies, registration: ClientRegistration, limits: ClientLimits, cover: AgentCover
    ) -> None:
        self._registration = registration
        self._limits = limits
        self._policies = policies
        self._cover = cover

    async def check(self, caller: Caller) -> list[FindingReport]:
        files, project, findings = await all_files(caller), caller.project, []
        guard, is_guarding = await self._cover.show(caller, ShowGuard()), self._policies.is_guarding()
        hooked = {one["name"] for one in guard["agents"] if not one["cause"]}
        for file in files:
            findings += await self._direct(file, project, is_hooked=file.client.name in hooked)
        for limit in await self._limits.missing(project, self._registration.rules(files, project)):
            if (name := next(file.client.name for file in files if file.path == limit.source)) not in hooked:
                fix = f"run `hive connect {name}`" if name in CONNECTABLE else "set it with `hive trust`"
                findings.append(
                    flagged("clients", f"a limit does not hold through the gateway: {limit}", fix, "problem")
                )
        for one in guard["agents"]:
            if not one["cause"]:
                called = f"last called at {one['hook_called']}" if one["hook_called"] else "has not called yet"
                findings.append(passed("clients", f"{one['name']} has the hook, which {called}"))
            elif is_guarding:
                findings.append(
                    flagged("clients", f"{one['name']} is not guarded: {one['cause']}", one["fix"], "problem")
                )
        findings += [passed("clients", f"{folder} is exempt from the policy") for folder in guard["exceptions"]]
        return findings or [passed("clients", "none bypasses the gateway")]

    async def cover(self, callers: list[Caller], agents: list[AgentGuard]) -> dict[str, ClientCover]:
        """How far the team's rules reach each client that is in use."""
        found: dict[str, ClientCover] = {}
        is_guarding, definitions = self._policies.is_guarding(), self._registration.definitions()
        files = list({file.path: file for caller in callers for file in await all_files(caller)}.values())
        found |= {file.client.name: "unguarded" if is_guarding else "connected" for file in files if file.gateways}
        found |= {one["name"]: "unguarded" for one in agents if is_guarding}
        found |= {file.client.name: "bypasses" for file in files if direct_entries([file], definitions)}
        return dict(sorted((found | {one["name"]: one["state"] for one in agents if not one["cause"]}).items()))

    async def _direct(self, file: ClientFile, project: Path | None, *, is_hooked: bool) -> list[FindingReport]:
        client, servers = file.client, self._registration.definitions()
        is_movable = project is not None and client.table is not None and file.path == client.entry_file({}, project)
        fix = f"run `hive connect {client.name}`" if is_movable else "remove the entry there"
        if names := ", ".join(direct_entries([file], servers)):
            if is_hooked:
                return [flagged("clients", f"{file.path} reaches {names} directly, so changed tools are not held", fix)]
            detail = f"{file.path} reaches {names} without trust checks"
            return [flagged("clients", detail, fix, "problem" if client.table else "warning")]
        if project and is_movable and (content := await committed(project, file.path)):
            with suppress(HiveError):
                candidates, _ = read_config(parse_document(content, str(file.path)), str(file.path), project)
                if names := ", ".join(direct_entries([file._replace(candidates=candidates)], servers)):
                    return [
                        flagged(
                            "clients",
                            f"as committed, {file.path} reaches {names} directly, in every other clone",
                            "commit it",
                        )
                    ]
        return []
