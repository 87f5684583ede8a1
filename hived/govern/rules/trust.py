"""The commands that set and list trust in tools."""

import dataclasses
import shlex
from collections.abc import Callable, Sequence

from hive_protocol.draft import Draft
from hive_protocol.globs import is_glob, name_matches
from hive_protocol.projections import trust
from hive_protocol.projections.catalog import in_session
from hive_protocol.projections.trust import EVERY_TOOL, STRICTNESS, Level
from hive_protocol.registers import View
from hived.api.caller import Caller
from hived.api.command import Outcome
from hived.api.errors import HiveError, nearest
from hived.api.policy import OWN_SERVER, ListTrust, SetTrust, TrustReport
from hived.core.log.log import now_ms
from hived.core.log.writer import Writer
from hived.govern.rules.known_tools import KnownTools
from hived.govern.rules.listing import rule_reports
from hived.govern.servers.catalog import installed
from hived.govern.servers.servers import Servers

TOOL_CHARACTERS = 256


class TrustCommands:
    def __init__(
        self, writer: Writer, servers: Servers, tools: KnownTools, scope: Callable[[str | None], str | None]
    ) -> None:
        self._servers = servers
        self._personal = servers.personal
        self._tools = tools
        self._scope = scope
        self._writer = writer
        self._replica = writer.replica

    @SetTrust.handler
    async def set_trust(self, caller: Caller, request: SetTrust) -> Outcome:
        server, level, own = request.server, request.level, self._servers.own
        tools = list(dict.fromkeys([request.tool, *request.more_tools]))
        is_lifting_own = not level and any(rule.tool in tools for rule in own.rules(server))
        for tool in () if is_lifting_own else tools:
            require_tool_name(tool)
        session = self._scope(request.session)
        doubts = [doubt for tool in tools if level for doubt in self._doubts(server, tool)]
        if server in own.servers or (is_lifting_own and not (request.lock or session)):
            outcome = await self._set_here(caller, request, tools)
        else:
            outcome = await self._writer.append(lambda draft: self._set(draft, caller, request, tools, session))
        outcome["notes"][:0] = doubts
        for tool in tools:
            ruling = self._tools.ruling(dataclasses.replace(caller, session=session), server, tool)
            if STRICTNESS.index(ruling.level) > STRICTNESS.index(level):
                cause = ruling.cause(self._replica.membership.name_of)
                outcome["notes"].append(f"{tool} is still {ruling.level}, because {cause}")
        return outcome

    async def _set_here(self, caller: Caller, request: SetTrust, tools: Sequence[str]) -> Outcome:
        server, level = request.server, request.level
        if request.lock or request.session:
            raise HiveError(
                f"{server} is a personal server", "leave out --session and --lock, which the team would see"
            )
        async with self._personal.edit() as personal:
            self._require_permitted(self._replica.state, caller, request, tools, None)
            before = set(personal.rules(server))
            for tool in tools:
                for table in (personal.trust, personal.patterns):
                    table.get(server, {}).pop(tool, None)
                if level:
                    table = personal.patterns if trust.is_pattern(server, tool) else personal.trust
                    table.setdefault(server, {})[tool] = level
        is_personal = server in personal.servers
        note = (
            f"{server} is personal, so this stays on this device" if is_personal else "that was this device's own limit"
        )
        return Outcome(changed=before != set(personal.rules(server)), notes=[note])

    def _set(
        self, draft: Draft, caller: Caller, request: SetTrust, tools: Sequence[str], session: str | None
    ) -> Outcome:
        server, level, lock = request.server, request.level, request.lock
        self._require_permitted(draft, caller, request, tools, session)
        earlier = {trust.level_set(draft, server, tool, session, lock=lock) for tool in tools}
        if (level or None in earlier) and server != OWN_SERVER and not is_glob(server):
            installed(draft, server)
        for tool in tools:
            # It is written even if nothing changes here: it may settle a conflict, or win a later merge.
            draft.append(trust.changing(draft, server, tool, session, level, lock=lock))
            if level and not lock:
                self._require_unlocked(draft, server, tool, session, level)
        notes = _exceptions(draft, server, session, level) if level and EVERY_TOOL in tools else []
        return Outcome(changed=earlier != {level}, notes=notes)

    def _require_permitted(
        self, view: View, caller: Caller, request: SetTrust, tools: Sequence[str], session: str | None
    ) -> None:
        def is_wider(tool: str) -> bool:
            rules = trust.rules_near(view, request.server, tool, [session]) + self._servers.own.rules(request.server)
            now = trust.deciding(rules, request.server, tool)
            return now is not None and STRICTNESS.index(request.level) < STRICTNESS.index(now.level)

        if request.lock:
            self._writer.require_admin("set or lift a lock")
        if caller.agent and (request.lock or request.level in ("allow", None) or any(map(is_wider, tools))):
            raise HiveError("an agent can only narrow trust", "ask your user to do it in their own terminal")

    def _require_unlocked(self, view: View, server: str, tool: str, session: str | None, level: Level) -> None:
        rule = trust.ruling(view, server, tool, session)
        if rule and rule.write and rule.source == "lock" and rule.level != level:
            cause = f"{self._replica.membership.name_of(rule.write.author)} {rule.write.event.describe()}"
            lift = shlex.join(["hive", "trust", "unset", rule.server, rule.tool, "--lock"])
            raise HiveError(
                f"{server} {tool}{in_session(session)} cannot be {level}: {cause}", f"an admin can run `{lift}`"
            )

    def _doubts(self, server: str, tool: str) -> list[str]:
        """A name that no server offers may be a later version's, but is more often a slip."""
        ids = [id for id in self._tools.ids() if name_matches([server], id)] if is_glob(server) else [server]
        if not ids:
            return [f"no server matches {server}, so this has no effect yet: see `hive mcp list`"]
        known = [name for id in ids for name in self._tools.of(id) or ()]
        if tool in known or (is_glob(tool) and any(name_matches([tool], name) for name in known)):
            return []
        if (own := tool.removeprefix(f"{server}__")) != tool:
            raise HiveError(f"{tool} is the gateway's name for a tool", f"give the server's own: {own}")
        hint = nearest(tool, known, f"see `hive mcp tools {ids[0]}`")
        return [f"{server} offers no tool {tool}: {hint}"] if known else []

    @ListTrust.handler
    async def list_trust(self, caller: Caller, request: ListTrust) -> list[TrustReport]:
        own = self._servers.own
        here = [rule for server in {**own.trust, **own.patterns} for rule in own.rules(server)]
        return rule_reports(self._replica.state, self._replica.membership, now_ms(), here)


def require_tool_name(tool: str) -> None:
    if len(tool) > TOOL_CHARACTERS:
        raise HiveError(f"a tool's name may be at most {TOOL_CHARACTERS} characters", "see `hive mcp tools`")
    if not tool.strip():
        raise HiveError(f"{tool!r} is not a tool's name", "name a tool, or give a glob such as 'git_*'")


def _exceptions(view: View, server: str, session: str | None, default: Level) -> list[str]:
    """A note on the tools that a new default does not reach."""
    tools = sorted({rule.tool for rule in trust.rules(view) if rule.server == server})
    levels = {tool: trust.level(view, server, tool, session) for tool in tools}
    looser = [f"{tool} ({one})" for tool, one in levels.items() if STRICTNESS.index(one) < STRICTNESS.index(default)]
    return [f"these exceptions remain: {', '.join(looser)}"] if looser else []
