"""`trust.toml`."""

import functools
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

import tomli_w

from hive_protocol.draft import Draft
from hive_protocol.globs import is_glob
from hive_protocol.projections import catalog, trust
from hive_protocol.projections.trust import EVERY_TOOL, STRICTNESS
from hive_protocol.registers import View
from hived.api.errors import HiveError, nearest
from hived.api.policy import OWN_SERVER
from hived.base.texts import ParseError, line_of, parse_toml
from hived.base.wording import plain
from hived.core.log.writer import Writer
from hived.core.runtime.changes import Topic
from hived.govern.files.edits import HeldEdits, Widen
from hived.govern.files.live import AppliedSave, Differences, ParsedFile
from hived.govern.rules.trust import require_tool_name

_HEADER = """\
#:schema ./schemas/trust.json
# Save this file to change the team's trust: under [servers.ID], write TOOL = "allow", "ask" or "deny".
# What widens trust waits for `hive approve`. hive rewrites the file, so comments do not last.
"""
_LEVELS = ("allow", "ask", "deny")
_KEYS = ("revision", "servers", "sessions")


class TrustFile:
    name = "trust.toml"
    topics: Collection[Topic] = (Topic.TRUST,)

    def __init__(self, writer: Writer, edits: HeldEdits, scope: Callable[[str | None], str | None]) -> None:
        self._writer = writer
        self._replica = writer.replica
        self._edits = edits
        self._scope = scope

    def parse(self, text: str, path: Path) -> ParsedFile:
        def table(value: object, *keys: str) -> dict[str, Any]:
            if not isinstance(value, dict):
                raise ParseError(path, line_of(text, *keys), f"{'.'.join(keys)} must be a table")
            return value

        revision, settings = None, {}
        for key, value in parse_toml(text, path).items():
            if key.lower() not in _KEYS:
                raise ParseError(
                    path, line_of(text, key), f"{key} is unknown; {nearest(key, _KEYS, 'use [servers.ID]')}"
                )
            if key.lower() == "revision":
                revision = value
                continue
            for session, servers in table(value, key).items() if key.lower() == "sessions" else [("", value)]:
                for server, tools in table(servers, key, session).items():
                    for tool, level in table(tools, key, session, server).items():
                        if str(level).strip().lower() not in _LEVELS:
                            cause = (
                                "put a name with dots in quotes"
                                if isinstance(level, dict)
                                else f"{level} is not allow, ask or deny"
                            )
                            raise ParseError(
                                path, line_of(text, key, session, server, tool), f"{server} {tool}: {cause}"
                            )
                        settings[server, tool, session or None] = level.strip().lower()
        return ParsedFile(revision, settings)

    async def apply(self, differences: Differences, fault: Callable[..., ParseError]) -> AppliedSave:
        ids = {write.event.server: write.event.server for write in catalog.installations(self._replica.state)}
        ids = {OWN_SERVER: OWN_SERVER} | {id.lower(): id for id in ids} | ids
        scope, wanted = functools.cache(self._scope), {}
        for (server, tool, session), (was, level) in differences.items():
            try:
                if not was:
                    require_tool_name(tool)
                    if (id := ids.get(server) or ids.get(server.lower())) is None and not is_glob(server):
                        raise HiveError(
                            f"the team has no server {server}", nearest(server, ids.values(), "install it first")
                        )
                    server, session = id or server, scope(session)
            except HiveError as error:
                raise fault(error.sentence(), session or "", server, tool) from error
            wanted[server, tool, session] = level

        def narrow(draft: Draft) -> list[Widen]:
            """Returns what would widen."""
            changes = [
                Widen(*key, now, level)
                for key, level in wanted.items()
                if (now := trust.level_set(draft, *key)) != level
            ]
            wider = [change for change in changes if _widens(draft, change)]
            for default in (change for change in changes if change.tool == EVERY_TOOL):
                # A new default and its exceptions are one list, and half of it is not what anyone asked for.
                whole = [one for one in changes if (one.server, one.session) == (default.server, default.session)]
                if not any(change in whole for change in wider):
                    continue
                wider = [change for change in wider if change not in whole] + whole * _widens_together(
                    draft, default, whole
                )
            for change in [change for change in changes if change not in wider]:
                draft.append(change.event(draft))
            return wider

        if wanted:
            await self._edits.hold(self.name, await self._writer.append(narrow))
        return AppliedSave([])

    def document(self, revision: str) -> tuple[str, dict[str, Any]]:
        """The locks as comments, and the settings."""
        document: dict[str, Any] = {"revision": revision}
        locks = ""
        for event in (rule.write.event for rule in trust.rules(self._replica.state) if rule.write):
            if event.admin_only:
                locks += f"# An admin has {plain(event.describe())}.\n"
                continue
            scope = (
                document.setdefault("sessions", {}).setdefault(event.session, {})
                if event.session
                else document.setdefault("servers", {})
            )
            scope.setdefault(event.server, {})[event.tool] = event.level
        return locks, {key: document[key] for key in _KEYS if key in document}

    def dump(self, document: tuple[str, dict[str, Any]]) -> str:
        return _HEADER + document[0] + tomli_w.dumps(document[1])


def _widens(view: View, change: Widen) -> bool:
    """Whether a change widens trust, even where another scope hides that today, since that scope may change."""
    default = trust.level_set(view, change.server, EVERY_TOOL, change.session) if change.tool != EVERY_TOOL else None
    pairs = ((change.level, change.was), (change.level or default or "allow", change.was or default or "allow"))
    return any(STRICTNESS.index(new) < STRICTNESS.index(old) for new, old in pairs)


def _widens_together(view: View, default: Widen, changes: Sequence[Widen]) -> bool:
    was, now = default.was or "allow", default.level or "allow"
    return any(STRICTNESS.index(change.level or now) < STRICTNESS.index(change.was or was) for change in changes)
