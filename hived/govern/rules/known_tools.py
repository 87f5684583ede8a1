"""The tools that this device knows of, and the rules and locks that name none of them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from hive_protocol.globs import is_glob, name_matches
from hive_protocol.projections import trust
from hive_protocol.projections.catalog import Definition
from hive_protocol.projections.policy import Policy
from hive_protocol.projections.trust import STRICTNESS
from hived.api.caller import Caller
from hived.api.command import DECLARED
from hived.api.errors import HiveWarning, nearest
from hived.api.policy import OWN_SERVER
from hived.api.status import FindingReport, flagged, passed
from hived.base.rpc import Json, as_object
from hived.core.log.writer import Writer
from hived.govern.enforcing.policies import Policies
from hived.govern.servers.approved_tools import ApprovedTools
from hived.govern.servers.servers import Servers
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

    def unknown_in(self, name: str, policy: Policy) -> list[HiveWarning]:
        """A glob may be meant for tools that are yet to come, so only a plain name counts."""
        found = []
        for number, rule in enumerate(policy.rules, 1):
            faults = [self._unknown_server(id) for id in rule.server if not is_glob(id)]
            ids = [id for id in self.ids() if name_matches(rule.server or "*", id)]
            faults += [self._unknown_tool(ids, tool) for tool in rule.tool if rule.server or not is_glob(tool)]
            found += [_naming(f"rule {number} of the policy {name}", fault) for fault in faults if fault]
        return found

    def unmarked_for(self, policy: Policy) -> list[str]:
        """The servers that a rule about destructive tools cannot reach."""
        scopes = [rule.server or "*" for rule in policy.rules if rule.destructive]
        return [
            f"{id} does not mark its tools, so no `destructive` rule matches them; name them in a rule"
            for id in self.ids()
            if any(name_matches(scope, id) for scope in scopes)
            and (tools := self.of(id))
            and not any(tool.get("annotations") for tool in tools.values())
        ]

    async def check(self, caller: Caller) -> list[FindingReport]:
        locks = [rule for rule in trust.rules(self._replica.state) if rule.source == "lock"]
        faults = [text for one in self._policies.in_force() for text in self.unknown_in(one.name, one.policy)]
        faults += [
            _naming("a lock", fault)
            for lock in locks
            if not is_glob(lock.server)
            and (fault := self._unknown_server(lock.server) or self._unknown_tool([lock.server], lock.tool))
        ]
        guarded = {
            id for id in self.ids() for lock in locks if lock.level != "allow" and name_matches([lock.server], id)
        }
        guarded |= {
            id
            for id in self.ids()
            for rule in self._policies.rules()
            if rule.level != "allow" and name_matches(rule.server, id)
        }
        findings = [flagged("policy", fault.message, fault.hint) for fault in faults] + await self._twins(
            caller, guarded
        )
        return findings or [passed("policy", "every rule and lock names a known tool")]

    async def _twins(self, caller: Caller, guarded: set[str]) -> list[FindingReport]:
        def is_looser(twin: str, id: str) -> bool:
            rulebook, situation = self._policies.rulebook(), self._policies.situation(caller)
            names = {
                *(self.of(id) or ()),
                *(rule.tool for rule in trust.rules(self._replica.state) if name_matches([rule.server], id)),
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

    def _unknown_server(self, id: str) -> HiveWarning | None:
        if name_matches(self.ids(), id):
            return None
        return HiveWarning(
            "unknown-server", f"the server {id}, which is not installed", nearest(id, self.ids(), "see `hive mcp list`")
        )

    def _unknown_tool(self, ids: Sequence[str], tool: str) -> HiveWarning | None:
        known = [self.of(id) for id in ids]
        names = [name for tools in known for name in tools or ()]
        if not ids or None in known or any(name_matches([tool], name) for name in names):
            return None
        return HiveWarning(
            "unknown-tool",
            f"the tool {tool}, which no server that it is about offers",
            nearest(tool, names, "see `hive mcp tools`"),
        )


def _naming(subject: str, unknown: HiveWarning) -> HiveWarning:
    return unknown._replace(message=f"{subject} names {unknown.message}")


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
