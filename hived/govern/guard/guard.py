"""Deciding one call that a harness is about to make."""

import json
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import trio

from hive_protocol.projections.calls import OWN_TOOLS, ToolCalled
from hived.api.caller import Caller
from hived.api.errors import HiveError
from hived.base.wording import printable
from hived.clients.agents.hooking import HookInput, Hooks, HookVerdict
from hived.core.places import Places
from hived.govern.enforcing.enforcer import Answerer, CheckedCall, RefusedCallError
from hived.govern.enforcing.feature import EnforcingFeature
from hived.govern.enforcing.recorder import CallDetail, CallFindings, recordable
from hived.govern.guard.advising import Adviser
from hived.govern.guard.direct_entries import DirectEntries, ReadCall
from hived.govern.guard.made_files import MadeFiles
from hived.govern.record.keeping import words_for
from hived.govern.servers.servers import Servers
from hived.policy import globs
from hived.policy.actions import (
    Action,
    Attempt,
    FileUse,
    Limit,
    OtherTool,
    Search,
    ShellCommand,
    ShellLine,
    Situation,
    ToolUse,
)
from hived.policy.deciding import NO_OPINION, Ruling, all_rulings, decide, parts_of, strictest
from hived.policy.risks.finding import RiskFinder


class HookCall(NamedTuple):
    hooks: Hooks
    said: HookInput
    cwd: Path | None
    is_excepted: bool
    """Whether the agent is in a folder that its person has exempted."""
    who_answers: Callable[[], Answerer]
    is_visitor: bool
    """Whether the agent works for another workspace, so that only what it does in this one's repositories counts."""


class Guard:
    def __init__(
        self,
        enforcing: EnforcingFeature,
        servers: Servers,
        entries: DirectEntries,
        limits: Sequence[Limit],
        adviser: Adviser,
        places: Places,
    ) -> None:
        self._policies = enforcing.policies
        self._enforcer = enforcing.enforcer
        self._servers = servers
        self._entries = entries
        self._limits = limits
        self._adviser = adviser
        self._places = places
        self._made = MadeFiles()

    async def check(self, caller: Caller, call: HookCall) -> HookVerdict:
        """Raises HiveError to stop the call."""
        said, client, read, attempt, obstacle = call.said, call.hooks.client.name, ReadCall([]), None, None
        try:
            if reader := call.hooks.tools.get(said.tool):
                read = ReadCall(reader(said.arguments))
            elif not (call.is_excepted or call.is_visitor):
                read = await self._entries.read(caller, call.hooks, said.tool, said.arguments)
        except HiveError as error:
            obstacle = error
        if call.is_excepted or call.is_visitor:
            attempt = await self._attempt(caller, call, read.actions)
            if not call.is_visitor:  # No exempt agent may act as its user, or take the guard off the other folders.
                await self._apply_limits(attempt)
            if not await self._reaches_a_project(attempt):
                return HookVerdict("allow")
        if read.through_gateway and not self._is_stricter_here(caller, read):
            return HookVerdict("allow")  # The gateway decides, and records.
        shown = [read.through_gateway._replace(arguments=said.arguments)] if read.through_gateway else read.actions

        findings = CallFindings(said.tool in call.hooks.tools)

        async def judge() -> Ruling:
            nonlocal attempt
            if obstacle:
                raise RefusedCallError(obstacle)
            attempt = await self._attempt(caller, call, read.actions)
            risks = RiskFinder(own_files=self._made.by(said.thread))
            findings.parts, findings.risks = attempt.parts, risks.found
            findings.branch = attempt.situation.branch or await self._policies.branch_of(call.cwd)
            await self._apply_limits(attempt)
            return strictest([read.own_ruling, await self._ruling(attempt, read, risks)])

        def question(ruling: Ruling) -> tuple[str, str]:
            assert attempt
            who = f"{caller.agent.name if caller.agent else 'an agent'} ({client})"
            return f"{who} asks about {ruling.part}", _shown(who, shown, attempt.situation)

        # The gateway will not see a direct call, so this is its only record.
        direct, is_mcp = read.team_tool, obstacle or any(isinstance(one, ToolUse) for one in shown)
        server, tool = (direct.server, direct.tool) if direct else (OWN_TOOLS, "mcp" if is_mcp else said.tool)
        event = ToolCalled(server, recordable(tool) or "?", "allowed", 0, client=client)
        detail = CallDetail("hook", shown, said.thread, call.cwd, findings)
        checked = CheckedCall(caller, event, judge, question, detail, bool(direct), who_answers=call.who_answers)
        async with self._enforcer.admitted(checked):
            assert attempt
            self._made.note(attempt)
            return HookVerdict("allow", "\n".join(f"hive: {text}" for text in await self._adviser.news(attempt)))

    async def _reaches_a_project(self, attempt: Attempt) -> bool:
        """Whether a call acts in one of the team's repositories, wherever its agent is."""
        texts = {part.folder for part in attempt.parts if isinstance(part, ShellCommand)}
        texts |= {part.path for part in attempt.parts if isinstance(part, FileUse | Search)}
        for text in (one for one in texts if one and len(one) < globs.PATH_CHARACTERS):
            with suppress(OSError, ValueError):
                path = Path(os.path.realpath(globs.as_path(text, attempt.situation.cwd)))
                if (await self._places.of(path)).is_ours:
                    return True
        return False

    def _is_stricter_here(self, caller: Caller, read: ReadCall) -> bool:
        """Whether the program's own settings say more of one of the gateway's tools than the gateway would."""
        if read.own_ruling.level == "allow" or not (use := read.through_gateway):
            return False
        gateways = decide(self._servers.rulebook(use.server), use, self._policies.situation(caller))
        return gateways.level not in ("deny", read.own_ruling.level)

    async def _attempt(self, caller: Caller, call: HookCall, actions: Sequence[Action]) -> Attempt:
        situation = await self._policies.situation_now(caller, cwd=call.cwd)
        policies = self._policies.in_force()
        parts = await trio.to_thread.run_sync(
            lambda: [part for one in actions for part in parts_of(one, situation, policies)]
        )
        return Attempt(caller, call.said.thread, parts or [OtherTool(call.said.tool)], situation)

    async def _apply_limits(self, attempt: Attempt) -> None:
        try:
            for limit in self._limits:
                await limit(attempt)
        except HiveError as error:
            raise RefusedCallError(error) from error

    async def _ruling(self, attempt: Attempt, read: ReadCall, risks: RiskFinder) -> Ruling:
        if use := read.team_tool:
            return decide(self._servers.rulebook(use.server), use, attempt.situation)
        if not (policies := self._policies.in_force()):
            return NO_OPINION
        situation = self._policies.travelling(attempt.situation)
        return strictest(await trio.to_thread.run_sync(all_rulings, policies, attempt.parts, situation, risks))


def _shown(who: str, actions: Sequence[Action], situation: Situation) -> str:
    def line(action: Action) -> str:
        match action:
            case ShellLine():
                return f"run {action.text}"
            case FileUse():
                return f"{action.verb} {situation.cwd / action.path}"
            case ToolUse():
                arguments = json.dumps(action.arguments, indent=2, ensure_ascii=False)
                return f"call {action.server} {action.tool} with {arguments}"
        return words_for(action)

    return printable("\n".join([f"In {situation.cwd}, {who} wants to", *map(line, actions)]))
