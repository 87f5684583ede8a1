"""The commands that set and list trust in tools."""

import dataclasses
from collections.abc import Callable

from hive_protocol.draft import Draft
from hive_protocol.membership import Membership
from hive_protocol.projections import trust
from hive_protocol.projections.trust import EVERY_TOOL, STRICTNESS, Level, TrustChanged, TrustLocked
from hive_protocol.registers import View
from hived.api.caller import Caller
from hived.api.command import Outcome
from hived.api.errors import HiveError, nearest
from hived.api.policy import OWN_SERVER, ListTrust, SetTrust, TrustReport
from hived.core.log.writer import Writer
from hived.govern.rules.known_tools import KnownTools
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
        server, level, lock = request.server, request.level, request.lock
        tools = list(dict.fromkeys([request.tool, *request.more_tools]))
        personal = self._servers.own
        carried = personal.trust.get(server, {}).keys() & tools
        for tool in tools if level or not carried else ():
            require_tool_name(tool)
        session = self._scope(request.session)
        doubts = [doubt for tool in tools if level for doubt in self._doubts(server, tool)]

        def require_permitted(view: View) -> None:
            if lock:
                self._writer.require_admin("set or lift a lock")
            if caller.agent and (
                lock
                or level in ("allow", None)
                or any(self._is_wider(view, server, tool, session, level) for tool in tools)
            ):
                raise HiveError("an agent can only narrow trust", "ask your user to do it in their own terminal")

        is_personal = server in self._servers.own.servers
        if is_personal or (carried and level is None and not (lock or session)):
            if lock or session:
                raise HiveError(
                    f"{server} is a personal server", "leave out --session and --lock, which the team would see"
                )
            async with self._personal.edit() as personal:
                require_permitted(self._replica.state)
                levels = personal.trust.setdefault(server, {})
                changed = {levels.pop(tool, None) for tool in tools} != {level}
                levels |= dict.fromkeys(tools, level) if level else {}
            here = (
                f"{server} is personal, so this stays on this device"
                if is_personal
                else "that was this device's own limit"
            )
            return Outcome(changed=changed, notes=[*doubts, here])

        def set_trust(draft: Draft) -> Outcome:
            require_permitted(draft)
            events = [(TrustLocked if lock else TrustChanged)(server, tool, session, level) for tool in tools]
            earlier = [trust.setting(draft, event.table, server, event.tool, session) for event in events]
            if (level or not all(earlier)) and server != OWN_SERVER:
                installed(draft, server)
            for event in events:
                # Written even if nothing changes here: it may settle a conflict, or win a later merge.
                draft.append(event)
            changed = {before.event.level if before else None for before in earlier} != {level}
            return Outcome(
                changed=changed, notes=doubts + [note for event in events for note in self._notes(draft, event)]
            )

        outcome = await self._writer.append(set_trust)
        for tool in tools if level else ():
            ruling = self._tools.ruling(dataclasses.replace(caller, session=session), server, tool)
            if (ruling.policy or not ruling.write) and STRICTNESS.index(ruling.level) > STRICTNESS.index(level):
                outcome["notes"].append(
                    f"{tool} is still {ruling.level}, because {ruling.cause(self._replica.membership.name_of)}"
                )
        return outcome

    def _doubts(self, server: str, tool: str) -> list[str]:
        """A name that the server does not offer may be a later version's, but is more often a slip."""
        known = self._tools.of(server) or {}
        if tool == EVERY_TOOL or tool in known:
            return []
        if (own := tool.removeprefix(f"{server}__")) != tool:
            raise HiveError(f"{tool} is the gateway's name for a tool", f"give the server's own: {own}")
        hint = nearest(tool, known, f"see `hive mcp tools {server}`")
        return [f"{server} offers no tool {tool}, so this has no effect yet: {hint}"] if known else []

    def _is_wider(self, view: View, server: str, tool: str, session: str | None, level: Level | None) -> bool:
        own = self._servers.rulebook(server).personal
        now = max(
            trust.level(view, server, tool, session),
            own.get(tool) or own.get(EVERY_TOOL, "allow"),
            key=STRICTNESS.index,
        )
        return STRICTNESS.index(level) < STRICTNESS.index(now)

    def _notes(self, view: View, event: trust.TrustSetting) -> list[str]:
        """Say where the level that applies differs from the one that was just set."""
        notes, ruling = [], trust.ruling(view, event.server, event.tool, event.session)
        if ruling and ruling.event.level != (event.level or "allow"):
            cause = f"{self._replica.membership.name_of(ruling.author)} {ruling.event.describe()}"
            if ruling.event.admin_only and event.level and not event.admin_only:
                lift = f"hive trust unset {event.server} '{ruling.event.tool}' --lock"
                raise HiveError(f"{event.target()} cannot be {event.level}: {cause}", f"an admin can run `{lift}`")
            notes.append(f"it is still {ruling.event.level}, because {cause}")
        if event.tool == EVERY_TOOL and event.level:
            tools = {write.event.tool for write in trust.settings(view) if write.event.server == event.server}
            levels = {tool: trust.level(view, event.server, tool, event.session) for tool in sorted(tools)}
            looser = [
                f"{tool} ({level})" for tool, level in levels.items() if STRICTNESS.index(level) < event.precedence()
            ]
            if looser:
                notes.append(f"these exceptions remain: {', '.join(looser)}")
        return notes

    @ListTrust.handler
    async def list_trust(self, caller: Caller, request: ListTrust) -> list[TrustReport]:
        own = self._servers.own
        return report(self._replica.state, self._replica.membership) + [
            TrustReport(server=server, tool=tool, session=None, level=level, locked=False, author="this device")
            for server, levels in own.trust.items()
            for tool, level in levels.items()
        ]


def require_tool_name(tool: str) -> None:
    if len(tool) > TOOL_CHARACTERS:
        raise HiveError(f"a tool's name may be at most {TOOL_CHARACTERS} characters", "see `hive mcp tools`")
    if not tool.strip() or (EVERY_TOOL in tool and tool != EVERY_TOOL):
        raise HiveError(f"{tool!r} is not a tool's name", "name one tool, or '*' for all; there are no patterns")


def report(view: View, membership: Membership) -> list[TrustReport]:
    """One row for each tool and scope. Where it has a lock as well as a setting, the stricter shows."""
    rows: dict[object, TrustReport] = {}
    for write in trust.settings(view):
        event, key = write.event, write.event.key(write.author)
        if event.level and (key not in rows or STRICTNESS.index(rows[key]["level"]) <= event.precedence()):
            rows[key] = TrustReport(
                server=event.server,
                tool=event.tool,
                session=event.session,
                level=event.level,
                locked=event.admin_only,
                author=membership.name_of(write.author),
            )
    return list(rows.values())
