"""Carrying a client's own limits on tools over to hive's trust. This only ever narrows.

A limit in a file that git tracks is the team's, and becomes a setting in the log. Any other stays on this device.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from hive_protocol.draft import Draft
from hive_protocol.globs import name_matches
from hive_protocol.projections import trust
from hive_protocol.projections.trust import EVERY_TOOL, STRICTNESS, Level, TrustChanged
from hive_protocol.registers import View
from hived.api.errors import HiveError
from hived.base.rpc import as_object
from hived.base.wording import bulleted
from hived.clients.files import ClientFile, callable_name
from hived.clients.rules import FoundRule
from hived.core.log.writer import Writer
from hived.govern.connecting.tracking import is_tracked
from hived.govern.servers.approved_tools import ApprovedTools
from hived.govern.servers.servers import Servers

Levels = dict[str, Level]


class CarriedLimit(NamedTuple):
    server: str
    levels: Levels
    source: Path
    is_teams: bool

    def __str__(self) -> str:
        levels = ", ".join(f"{tool}: {level}" for tool, level in self.levels.items())
        return f"{self.server} ({levels}) {'for the team' if self.is_teams else 'on this device'}, as in {self.source}"


class ClientLimits:
    def __init__(self, writer: Writer, servers: Servers, approved_tools: ApprovedTools) -> None:
        self._writer = writer
        self._replica = writer.replica
        self._servers = servers
        self._approved_tools = approved_tools

    async def missing(
        self, project: Path | None, rules: Sequence[FoundRule], *, is_local: bool = False
    ) -> list[CarriedLimit]:
        """The limits that hive does not have yet."""
        found = []
        for one in rules:
            if one.rule.kind != "allow":
                levels, path = self._levels(one), one.file.path
                is_own = (
                    is_local
                    or one.rule.is_for_some
                    or one.server in self._servers.own.servers
                    or any(map(_is_glob, levels))
                )
                is_teams = (
                    not (is_own or self._writer.refusal()) and project is not None and await is_tracked(project, path)
                )
                limit = CarriedLimit(one.server, levels, path, is_teams)
                if self._changes_for_team(self._replica.state, limit) if is_teams else self._changes_here(limit):
                    found.append(limit)
        return found

    async def carry(self, limits: Sequence[CarriedLimit]) -> list[str]:
        def narrow(draft: Draft) -> None:
            for limit in limits:
                for tool, level in self._changes_for_team(draft, limit).items() if limit.is_teams else ():
                    draft.append(TrustChanged(limit.server, tool, None, level))

        for limit in limits:
            if not limit.is_teams:
                async with self._servers.personal.edit() as personal:
                    personal.trust.setdefault(limit.server, {}).update(self._changes_here(limit))
        if any(limit.is_teams for limit in limits):
            await self._writer.append(narrow)
        return [f"carried over: {limit}" for limit in limits]

    def level_in(self, rules: Sequence[FoundRule], server: str, tool: str) -> tuple[Level, Path | None]:
        """The strictest that some rules say of one tool, and the file that says it."""
        said: list[tuple[Level, Path | None]] = [("allow", None)]
        for one in rules:
            if one.server == server and one.rule.kind != "allow" and not one.rule.is_for_some:
                levels = self._levels(one)
                globs = [
                    name for name in levels if name_matches([name], tool) and (name != EVERY_TOOL or tool not in levels)
                ]
                said += [(levels[name], one.file.path) for name in globs]
        return max(said, key=lambda pair: STRICTNESS.index(pair[0]))

    def _levels(self, found: FoundRule) -> Levels:
        kind, known = found.rule.kind, self._approved_tools.of(found.server) or {}
        tools = [
            name
            for tool in found.rule.tools
            if tool
            for name in [one for one in known if callable_name(one) == tool] or [tool]
        ]
        if long := [tool for tool in tools if len(tool) > 256]:
            raise HiveError(
                f"{found.file.path} limits {long[0][:40]}..., which is too long for a tool's name", "correct it"
            )
        if kind == "only":
            kept: Levels = {tool: "allow" for tool in tools if "*" not in tool}
            return {} if EVERY_TOOL in tools else {EVERY_TOOL: "deny", **kept}
        spared = [one for name in found.rule.but for one in [t for t in known if callable_name(t) == name] or [name]]
        if found.rule.but_read_only:
            reading = [
                name for name, tool in known.items() if as_object(tool.get("annotations")).get("readOnlyHint") is True
            ]
            spared += [name for name in reading if EVERY_TOOL in tools]
            tools = [name for name in tools if name not in reading]
        exceptions: Levels = dict.fromkeys(spared, "allow")
        return dict.fromkeys(tools, kind) | exceptions

    def _changes_for_team(self, view: View, limit: CarriedLimit) -> Levels:
        named = [
            rule.tool
            for rule in trust.rules(view)
            if rule.server == limit.server and not (rule.session or rule.is_pattern)
        ]
        return _narrowing({tool: trust.level(view, limit.server, tool) for tool in {EVERY_TOOL, *named}}, limit.levels)

    def _changes_here(self, limit: CarriedLimit) -> Levels:
        personal = self._servers.own
        return _narrowing(personal.trust.get(limit.server, {}), limit.levels)


def require_readable(files: Iterable[ClientFile]) -> None:
    for file in files:
        if file.problems and not file.document:
            raise HiveError(f"{file.problems[0]}, so any limits on tools in it would be lost", "repair it first")


def _is_glob(tool: str) -> bool:
    return "*" in tool and tool != EVERY_TOOL


def _narrowing(now: Levels, limit: Levels) -> Levels:
    """What to set, so that each tool has the stricter of two tables. In each, `*` is for all other tools."""

    def level(table: Levels, tool: str) -> Level:
        return table.get(tool) or ("allow" if _is_glob(tool) else table.get(EVERY_TOOL, "allow"))

    wanted = {
        tool: max(level(now, tool), level(limit, tool), key=STRICTNESS.index)
        for tool in sorted({EVERY_TOOL, *now, *limit})
    }
    if wanted[EVERY_TOOL] != level(now, EVERY_TOOL):
        return wanted
    return {tool: one for tool, one in wanted.items() if one != level(now, tool)}


def previewed(limits: Sequence[CarriedLimit]) -> str:
    return f"\nThese limits would be carried over:\n{bulleted(list(map(str, limits)), len(limits))}" if limits else ""
