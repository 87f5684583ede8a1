"""Deciding one call that a harness is about to make."""

import json
import re
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import trio

from hive_protocol.projections.calls import Decision, ToolCalled
from hived.api.caller import Caller
from hived.api.errors import HiveError
from hived.api.policy import OWN_SERVER
from hived.base.rpc import Json
from hived.base.wording import printable
from hived.clients import tool_names
from hived.clients.agents.harness import Harness
from hived.clients.files import GATEWAY, direct_entries, read_client_files
from hived.core.core import Core
from hived.govern.enforcing.enforcer import RefusedCallError
from hived.govern.enforcing.feature import EnforcingFeature
from hived.govern.enforcing.recorder import recordable
from hived.govern.guard.advising import Adviser
from hived.govern.rules.known_tools import KnownTools
from hived.govern.servers.servers import Servers
from hived.policy.actions import Action, Attempt, Fetch, FileUse, Limit, ShellLine, Situation, ToolUse
from hived.policy.deciding import NO_OPINION, Rulebook, decide, parts_of, strictest

OWN_TOOLS = "harness"
"""The server under which the audit lists an agent's own tools."""


class HookCall(NamedTuple):
    harness: Harness
    tool: str
    arguments: Json
    thread: str
    cwd: Path | None


class Guard:
    def __init__(
        self,
        core: Core,
        enforcing: EnforcingFeature,
        servers: Servers,
        tools: KnownTools,
        limits: Sequence[Limit],
        adviser: Adviser,
    ) -> None:
        self._policies = enforcing.policies
        self._enforcer = enforcing.enforcer
        self._recorder = enforcing.recorder
        self._terminals = core.device.terminals
        self._servers = servers
        self._tools = tools
        self._limits = limits
        self._adviser = adviser

    async def check(self, caller: Caller, call: HookCall) -> list[str]:
        """Raises HiveError to stop the call. Returns what the agent should know."""
        started_s, situation = time.monotonic(), await self._policies.situation_now(caller, cwd=call.cwd)
        server, tool, ruling = OWN_TOOLS, "mcp" if call.tool.startswith("mcp__") else call.tool, NO_OPINION

        async def audit(decision: Decision) -> None:
            took_ms = round((time.monotonic() - started_s) * 1000)
            event = ToolCalled(server, recordable(tool) or "?", decision, took_ms, client=call.harness.client.name)
            self._recorder.record(await self._recorder.level(caller.project), caller, event, ruling)

        try:
            actions = await self._actions(caller, call)
            parts = await trio.to_thread.run_sync(
                lambda: [part for one in actions for part in parts_of(one, situation)]
            )
            attempt = Attempt(caller, call.thread, parts, situation)
            for limit in self._limits:
                await limit(attempt)
            match parts:
                case [ToolUse() as use] if use.server == OWN_SERVER:
                    return []  # the gateway decides
                case [ToolUse() as use]:
                    server, tool = use.server, use.tool
                    ruling = decide(self._servers.rulebook(server), use, situation)
                case _ if parts and self._policies.is_guarding():
                    self._enforcer.require_current_rules()
                    rulebook = Rulebook(self._policies.in_force())
                    ruling = await trio.to_thread.run_sync(
                        lambda: strictest([decide(rulebook, part, situation) for part in parts])
                    )
            subject = f"{server} {tool}" if isinstance(ruling.part, ToolUse) else str(ruling.part)
            self._enforcer.refuse_if_denied(subject, ruling)
            if ruling.level == "ask":
                who = f"{caller.agent.name if caller.agent else 'an agent'} ({call.harness.client.name})"
                await self._enforcer.ask(
                    subject, f"{who} asks about {subject}", _shown(who, actions, situation), ruling
                )
                await audit("approved")
            elif server != OWN_TOOLS:
                await audit("allowed")  # the gateway will not see it
        except HiveError as error:
            await audit(error.decision if isinstance(error, RefusedCallError) else "denied")
            raise
        return await self._adviser.news(attempt)

    async def _actions(self, caller: Caller, call: HookCall) -> Sequence[Action]:
        if not call.tool.startswith("mcp__"):
            return call.harness.read_call(call.tool, call.arguments)
        if call.tool.startswith(own := f"mcp__{GATEWAY}__"):
            return [ToolUse(OWN_SERVER, call.tool.removeprefix(own), None, call.arguments)]
        variables = self._terminals.of_caller(caller).variables()
        files = await trio.to_thread.run_sync(read_client_files, [call.harness.client], caller.folder, variables)
        if any(_tool_of(name, call.tool) for file in files for name in file.gateways):
            return []
        if barring := self._policies.barring_personal():
            raise HiveError(
                f"{call.tool} is not one of the gateway's tools, and the policy {barring} allows no others",
                f"use a tool of the server {GATEWAY}, or ask the user to install this server for the team",
            )
        servers = {server.id: server.definition for server in self._servers.all() if server.author}
        ids = {id: id for id in servers} | direct_entries(files, servers)
        for name in sorted(ids, key=len, reverse=True):
            if given := _tool_of(name, call.tool):
                if caller.session and caller.clone != caller.project:
                    raise HiveError(
                        f"{call.tool} would reach the team's server {ids[name]} without the gateway",
                        f"use {own}{tool_names.offered(ids[name], given)}",
                    )
                known = (one for one in self._tools.of(ids[name]) or () if _folded(one) == _folded(given))
                return [
                    self._tools.use(ids[name], min(known, key=lambda one: one != given, default=given), call.arguments)
                ]
        return []


def _folded(name: str) -> str:
    """Harnesses differ in which characters they replace."""
    return re.sub("[^A-Za-z0-9]", "_", name)


def _tool_of(server: str, called: str) -> str:
    """Empty if the tool is not that server's."""
    prefix = f"mcp__{_folded(server)}__"
    return called[len(prefix) :] if _folded(called).startswith(prefix) else ""


def _shown(who: str, actions: Sequence[Action], situation: Situation) -> str:
    def line(action: Action) -> str:
        match action:
            case ShellLine():
                return f"run {action.text}"
            case FileUse():
                return f"{action.verb} {situation.cwd / action.path}"
            case Fetch():
                return f"fetch {action.url}"
            case ToolUse():
                arguments = json.dumps(action.arguments, indent=2, ensure_ascii=False)
                return f"call {action.server} {action.tool} with {arguments}"
        return f"do something that hive cannot tell, as {action.why}"

    return printable("\n".join([f"In {situation.cwd}, {who} wants to", *map(line, actions)]))
