"""Deciding one call that a harness is about to make."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import trio

from hive_protocol.projections.calls import ToolCalled
from hived.api.caller import Caller
from hived.api.errors import HiveError
from hived.api.policy import OWN_SERVER
from hived.base.rpc import Json
from hived.base.wording import printable
from hived.clients.agents.harness import Harness
from hived.govern.enforcing.enforcer import CheckedCall, RefusedCallError
from hived.govern.enforcing.feature import EnforcingFeature
from hived.govern.enforcing.recorder import recordable
from hived.govern.guard.advising import Adviser
from hived.govern.guard.direct_entries import DirectEntries
from hived.govern.servers.servers import Servers
from hived.policy.actions import Action, Attempt, Fetch, FileUse, Limit, ShellLine, Situation, ToolUse
from hived.policy.deciding import NO_OPINION, Rulebook, Ruling, decide, parts_of, strictest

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
        enforcing: EnforcingFeature,
        servers: Servers,
        entries: DirectEntries,
        limits: Sequence[Limit],
        adviser: Adviser,
    ) -> None:
        self._policies = enforcing.policies
        self._enforcer = enforcing.enforcer
        self._servers = servers
        self._entries = entries
        self._limits = limits
        self._adviser = adviser

    async def check(self, caller: Caller, call: HookCall) -> list[str]:
        """Raises HiveError to stop the call. Returns what the agent should know."""
        client, is_mcp = call.harness.client, call.tool.startswith("mcp__")
        actions: Sequence[Action] = []
        attempt, obstacle = None, None
        try:
            if not is_mcp:
                actions = call.harness.hooks.read_call(call.tool, call.arguments)
            elif use := await self._entries.use_of(caller, client, call.tool, call.arguments):
                actions = [use]
        except HiveError as error:
            obstacle = error

        async def judge() -> Ruling:
            nonlocal attempt
            if obstacle:
                raise RefusedCallError(obstacle)
            attempt = await self._attempt(caller, call, actions)
            return await self._ruling(attempt)

        def question(ruling: Ruling) -> tuple[str, str]:
            assert attempt
            who = f"{caller.agent.name if caller.agent else 'an agent'} ({client.name})"
            return f"{who} asks about {ruling.part}", _shown(who, actions, attempt.situation)

        # The gateway will not see a direct call, so this is its only record.
        direct = next((one for one in actions if isinstance(one, ToolUse) and one.server != OWN_SERVER), None)
        server, tool = (direct.server, direct.tool) if direct else (OWN_TOOLS, "mcp" if is_mcp else call.tool)
        event = ToolCalled(server, recordable(tool) or "?", "allowed", 0, client=client.name)
        async with self._enforcer.admitted(CheckedCall(caller, event, judge, question, records_allowed=bool(direct))):
            assert attempt
            return await self._adviser.news(attempt)

    async def _attempt(self, caller: Caller, call: HookCall, actions: Sequence[Action]) -> Attempt:
        situation = await self._policies.situation_now(caller, cwd=call.cwd)
        parts = await trio.to_thread.run_sync(lambda: [part for one in actions for part in parts_of(one, situation)])
        return Attempt(caller, call.thread, parts, situation)

    async def _ruling(self, attempt: Attempt) -> Ruling:
        try:
            for limit in self._limits:
                await limit(attempt)
        except HiveError as error:
            raise RefusedCallError(error) from error
        match attempt.parts:
            case [ToolUse() as use] if use.server == OWN_SERVER:
                return NO_OPINION  # The gateway decides.
            case [ToolUse() as use]:
                return decide(self._servers.rulebook(use.server), use, attempt.situation)
            case parts if parts and self._policies.is_guarding():
                rulebook = Rulebook(self._policies.in_force())
                return await trio.to_thread.run_sync(
                    lambda: strictest([decide(rulebook, part, attempt.situation) for part in parts])
                )
        return NO_OPINION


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
