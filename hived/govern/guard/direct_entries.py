"""Calls to MCP servers that an agent's program reaches through entries of its own, around the gateway."""

import re

import trio

from hived.api.caller import Caller
from hived.api.errors import HiveError
from hived.api.policy import OWN_SERVER
from hived.base.rpc import Json
from hived.clients import tool_names
from hived.clients.files import GATEWAY, ClientFormat, direct_entries, read_client_files
from hived.core.device.terminals import Terminals
from hived.govern.enforcing.policies import Policies
from hived.govern.rules.known_tools import KnownTools
from hived.govern.servers.servers import Servers
from hived.policy.actions import ToolUse

_THROUGH_GATEWAY = f"mcp__{GATEWAY}__"


class DirectEntries:
    def __init__(self, terminals: Terminals, policies: Policies, servers: Servers, tools: KnownTools) -> None:
        self._terminals = terminals
        self._policies = policies
        self._servers = servers
        self._tools = tools

    async def use_of(self, caller: Caller, client: ClientFormat, called: str, arguments: Json) -> ToolUse | None:
        """The team's tool that a name stands for. Raises HiveError if it may not be reached this way."""
        if called.startswith(_THROUGH_GATEWAY):
            return ToolUse(OWN_SERVER, called.removeprefix(_THROUGH_GATEWAY), None, arguments)
        variables = self._terminals.of_caller(caller).variables()
        files = await trio.to_thread.run_sync(read_client_files, [client], caller.folder, variables)
        if any(_tool_of(name, called) for file in files for name in file.gateways):
            return None
        if barring := self._policies.barring_personal():
            raise HiveError(
                f"{called} is not one of the gateway's tools, and the policy {barring} allows no others",
                f"use a tool of the server {GATEWAY}, or ask the user to install this server for the team",
            )
        servers = {server.id: server.definition for server in self._servers.all() if server.author}
        ids = {id: id for id in servers} | direct_entries(files, servers)
        for name in sorted(ids, key=len, reverse=True):
            if given := _tool_of(name, called):
                if caller.session and caller.clone != caller.project:
                    raise HiveError(
                        f"{called} would reach the team's server {ids[name]} without the gateway",
                        f"use {_THROUGH_GATEWAY}{tool_names.offered(ids[name], given)}",
                    )
                known = (one for one in self._tools.of(ids[name]) or () if _folded(one) == _folded(given))
                return self._tools.use(ids[name], min(known, key=lambda one: one != given, default=given), arguments)
        return None


def _folded(name: str) -> str:
    """Harnesses differ in which characters they replace."""
    return re.sub("[^A-Za-z0-9]", "_", name)


def _tool_of(server: str, called: str) -> str:
    """Empty if the tool is not that server's."""
    prefix = f"mcp__{_folded(server)}__"
    return called[len(prefix) :] if _folded(called).startswith(prefix) else ""
