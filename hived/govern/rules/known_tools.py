"""The tools that this device knows of, and the rules and locks that name none of them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from hive_protocol.projections import trust
from hive_protocol.projections.catalog import Definition
from hive_protocol.projections.policy import Policy
from hive_protocol.projections.trust import STRICTNESS
from hived.api.caller import Caller
from hived.api.command import DECLARED
from hived.api.errors import nearest
from hived.api.policy import OWN_SERVER
from hived.api.status import FindingReport, flagged, passed
from hived.base.rpc import Json, as_object
from hived.core.log.writer import Writer
from hived.govern.enforcing.policies import Policies
from hived.govern.servers.approved_tools import ApprovedTools
from hived.govern.servers.servers import Servers
from hived.policy import globs
from hived.policy.actions import ToolUse
from hived.policy.deciding import Ruling, decide

_RUNNERS = ("npx", "uvx", "bunx", "pipx", "dnx", "uv", "pnpm", "node", "python", "python3")


class KnownTools:
    def __init__(self, writer: Writer, policies: Policies, servers: Servers, approved_tools: ApprovedTools) -> None:
        self._replica = writer.replica
        self._policies = policies
        self._servers = servers
        self._approved_tools = approved_tools

    def of(self, server: str) -> Mapping[str, Json] | None:
        """None for a server that has not run here."""
        if server == OWN_SERVER and not self._servers.find(server):
            return {
                one.TOOL: {"annotations": {"readOnlyHint": one.ONLY_READS}} for one in DECLARED.values() if one.TOOL
            }
        return self._approved_tools.of(server)

    def use(self, server: str, tool: str, arguments: Json | None = None) -> ToolUse:
        """A tool that is not known has no annotations."""
        return ToolUse(server, tool, as_object((self.of(server) or {}).get(tool, {}).get("annotations")), arguments)

    def ruling(self, caller: Caller, server: str, tool: str) -> Ruling:
        return decide(self._servers.rulebook(server), self.use(server, tool), self._policies.situation(caller))

    def ids(self) -> list[str]:
        return list(dict.fromkeys([*(server.id for server in self._servers.all()), OWN_SERVER]))

    def all(self) -> Iterator[ToolUse]:
        for id in self.ids():
            yield from (self.use(id, name) for name in self.of(id) or ())

    def unknown_in(self, name: str, policy: Policy) -> list[str]:
        """A glob may be meant for tools that are yet to come, so only a plain name counts."""
        found = []
        for number, rule in enumerate(policy.rules, 1):
            faults = [self._unknown_server(id) for id in rule.server if not {"*", "?"} & set(id)]
            ids = [id for id in self.ids() if globs.name_matches(rule.server or "*", id)]
            faults += [self._unknown_tool(ids, tool) for tool in rule.tool if rule.server or not {"*", "?"} & set(tool)]
            found += [f"rule {number} of the policy {name} names {fault}" for fault in faults if fault]
        return found

    def unmarked_for(self, policy: Policy) -> list[str]:
        """The servers that a rule about destructive tools cannot reach."""
        scopes = [rule.server or "*" for rule in policy.rules if rule.destructive]
        return [
            f"{id} does not mark its tools, so no `destructive` rule matches them; name them in a rule"
            for id in self.ids()
            if any(globs.name_matches(scope, id) for scope in scopes)
            and (tools := self.of(id))
            and not any(tool.get("annotations") for tool in tools.values())
        ]

    async def check(self, caller: Caller) -> list[FindingReport]:
        locks = [write.event for write in trust.settings(self._replica.state) if write.event.admin_only]
        faults = [text for one in self._policies.in_force() for text in self.unknown_in(one.name, one.policy)]
        faults += [
            f"a lock names {fault}"
            for lock in locks
            if (fault := self._unknown_server(lock.server) or self._unknown_tool([lock.server], lock.tool))
        ]
        guarded = {lock.server for lock in locks if lock.level != "allow"}
        guarded |= {
            id
            for id in self.ids()
            for rule in self._policies.rules()
            if rule.level != "allow" and globs.name_matches(rule.server, id)
        }
        findings = [flagged("policy", fault) for fault in faults] + await self._twins(caller, guarded)
        return findings or [passed("policy", "every rule and lock names a known tool")]

    async def _twins(self, caller: Caller, guarded: set[str]) -> list[FindingReport]:
        def is_looser(twin: str, id: str) -> bool:
            rulebook, situation = self._policies.rulebook(), self._policies.situation(caller)
            names = {
                *(self.of(id) or ()),
                *(w.event.tool for w in trust.settings(self._replica.state) if w.event.server == id),
                "*",
            }
            pairs = (
                [decide(rulebook, self.use(id, name)._replace(server=one), situation) for one in (twin, id)]
                for name in names
            )
            return any((STRICTNESS.index(a.level), a.varies) < (STRICTNESS.index(b.level), b.varies) for a, b in pairs)

        servers = self._servers.all()
        return [
            flagged(
                "policy",
                f"{twin.id} runs the same thing as {server.id}, without its locks and rules",
                f"remove {twin.id}, or rule it in the same way",
                "problem",
            )
            for server in servers
            if server.id in guarded
            for twin in servers
            if twin is not server
            and _program(self._servers.runnable(twin)) == _program(server.definition)
            and is_looser(twin.id, server.id)
        ]

    def _unknown_server(self, id: str) -> str | None:
        if globs.name_matches(self.ids(), id):
            return None
        return f"the server {id}, which is not installed; {nearest(id, self.ids(), 'see `hive mcp list`')}"

    def _unknown_tool(self, ids: Sequence[str], tool: str) -> str | None:
        known = [self.of(id) for id in ids]
        names = [name for tools in known for name in tools or ()]
        if not ids or None in known or any(globs.name_matches([tool], name) for name in names):
            return None
        return (
            f"the tool {tool}, which no server that it is about offers; {nearest(tool, names, 'see `hive mcp tools`')}"
        )


def _program(definition: Definition) -> str:
    """What it runs or dials, whatever the runner, version and options."""
    if definition.url:
        return definition.url.partition("?")[0].rstrip("/").lower()
    program = Path(definition.command or "").name
    operands = [
        word
        for word in definition.args
        if not word.startswith("-") and word not in ("run", "dlx", "tool") and "=" not in word.replace("==", "")
    ]
    if program in ("docker", "podman"):
        program = next(
            (word for word in operands if "/" in word and not word.startswith(("/", "$", "."))), definition.target()
        )
    elif operands and (program in _RUNNERS or program.startswith("python")):
        program = operands[0]
    return re.sub("(?<=.)(@|==|:).*", "", program).replace("_", "-")
