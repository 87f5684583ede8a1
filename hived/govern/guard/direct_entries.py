"""Calls to MCP servers, as an agent's program names them: through the gateway, or through an entry of its own."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import trio

from hived.api.caller import Caller
from hived.api.command import DECLARED
from hived.api.errors import HiveError
from hived.api.policy import OWN_SERVER
from hived.base.rpc import Json
from hived.clients import tool_names
from hived.clients.agents.hooking import Hooks, hook_groups, matches
from hived.clients.files import GATEWAY, ClientFile, direct_entries, read_client_files
from hived.clients.rules import rules_in
from hived.core.device.terminals import Terminals
from hived.govern.connecting.feature import ClientsFeature
from hived.govern.enforcing.policies import Policies
from hived.govern.rules.known_tools import KnownTools
from hived.govern.servers.servers import Servers
from hived.policy.actions import Action, ToolUse
from hived.policy.deciding import NO_OPINION, Ruling
from hived.policy.inputs import guess


class ReadCall(NamedTuple):
    actions: Sequence[Action]
    team_tool: ToolUse | None = None
    """This is set if the call reaches one of the team's servers around the gateway."""
    through_gateway: ToolUse | None = None
    own_ruling: Ruling = NO_OPINION
    """This is what the program's own settings say of a tool, under the name that it had before the gateway."""


class DirectEntries:
    def __init__(
        self, terminals: Terminals, policies: Policies, servers: Servers, tools: KnownTools, clients: ClientsFeature
    ) -> None:
        self._terminals = terminals
        self._policies = policies
        self._servers = servers
        self._tools = tools
        self._registration = clients.registration
        self._limits = clients.carried

    async def read(self, caller: Caller, hooks: Hooks, called: str, arguments: Json) -> ReadCall:
        """Read a call of any tool that is not one of the program's known ones. Raises HiveError if it is barred."""
        variables = self._terminals.of_caller(caller).variables()
        files = await trio.to_thread.run_sync(read_client_files, [hooks.client], caller.folder, variables)
        servers = {server.id: server.definition for server in self._servers.all() if server.author}
        ids = {id: id for id in servers} | direct_entries(files, servers)
        gateways = {GATEWAY, *(name for file in files for name in file.gateways)}
        names = [*gateways, *ids, *(one.name for file in files for one in file.candidates)]
        name, tool = self._split(hooks, called, sorted(names, key=len, reverse=True), gateways, ids)
        if not name:
            return ReadCall(guess(called, arguments))
        if name in gateways:
            return self._of_gateway(caller, hooks, files, called, tool)
        if barring := self._policies.barring_personal():
            raise HiveError(
                f"{called} is not one of the gateway's tools, and the policy {barring} allows no others",
                f"use a tool of the server {GATEWAY}, or ask the user to install this server for the team",
            )
        if name not in ids:
            return ReadCall([ToolUse(name, tool, {}, arguments), *guess(tool, arguments)])
        if caller.session and caller.clone != caller.project:
            raise HiveError(
                f"{called} would reach the team's server {ids[name]} without the gateway",
                f"use {hooks.mcp_prefix(GATEWAY)}{tool_names.offered(ids[name], tool)}",
            )
        use = self._tools.use(ids[name], self._known(ids[name], tool) or tool, arguments)
        return ReadCall([use], team_tool=use)

    def _split(
        self, hooks: Hooks, called: str, names: Sequence[str], gateways: set[str], ids: dict[str, str]
    ) -> tuple[str, str]:
        """The entry and its tool, or nothing if the call is not to a server."""
        lead = hooks.mcp_prefix("SERVER").partition("SERVER")[0]
        for name in names:
            if _folded(called).startswith(_folded(prefix := hooks.mcp_prefix(name))):
                tool = called[len(prefix) :]
                # Where a program does not name the server, only the tool can tell.
                if prefix != lead or (
                    self._offered_by(tool) if name in gateways else self._known(ids.get(name, ""), tool)
                ):
                    return name, tool
        if not lead or not called.startswith(lead):
            return "", called
        return tool_names.split(called.removeprefix(lead)) or ("mcp", called.removeprefix(lead))

    def _known(self, id: str, tool: str) -> str | None:
        known = (one for one in self._tools.of(id) or () if _folded(one) == _folded(tool))
        return min(known, key=lambda one: one != tool, default=None)

    def _offered_by(self, offered: str) -> tuple[str, str] | None:
        """The server and the tool behind one of the gateway's names."""
        if any(offered == command.TOOL for command in DECLARED.values()):
            return OWN_SERVER, offered
        if (plain := tool_names.split(offered)) and self._servers.find(plain[0]):
            return plain
        tools = ((server.id, tool) for server in self._servers.all() for tool in self._tools.of(server.id) or ())
        return next((pair for pair in tools if tool_names.offered(*pair) == offered), None)

    def _of_gateway(self, caller: Caller, hooks: Hooks, files: list[ClientFile], called: str, offered: str) -> ReadCall:
        server, tool = self._offered_by(offered) or (OWN_SERVER, offered)
        if server == OWN_SERVER:
            return ReadCall([], through_gateway=ToolUse(server, tool, None, None))
        groups = [
            (file, group) for file in files for event, group in hook_groups(file.document) if event == hooks.event
        ]
        running = [group.get("hooks") for _, group in groups if matches(group.get("matcher"), called)]
        names = self._registration.names(files, caller.project)
        for old in (hooks.mcp_prefix(name) + tool for (_, name), id in names.items() if id == server):
            for file, group in groups:
                if matches(group.get("matcher"), old) and group.get("hooks") not in running:
                    raise HiveError(
                        f"a hook in {file.path} checks {old}, and would not see it as {called}",
                        f"the user can run `hive connect {hooks.client.name}` here, or add that name to its matcher",
                    )
        use = self._tools.use(server, tool, None)
        level, source = self._limits.level_in(rules_in(files, names), server, tool)
        return ReadCall([], through_gateway=use, own_ruling=Ruling(level, reason=f"{source} says so", part=use))


def _folded(name: str) -> str:
    """Programs differ in which characters they replace."""
    return re.sub("[^A-Za-z0-9]", "_", name)
