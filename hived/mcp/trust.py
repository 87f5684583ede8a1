"""The commands that set and list trust in tools."""

from hive_protocol.draft import Draft
from hive_protocol.membership import Membership
from hive_protocol.projections import trust
from hive_protocol.projections.trust import EVERY_TOOL, STRICTNESS, Level, TrustChanged, TrustLocked
from hive_protocol.registers import View
from hived import reports
from hived.commands import Caller, command
from hived.errors import HiveError
from hived.log.writer import Writer
from hived.mcp.catalog import installed


class Trust:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._replica = writer.replica

    @command("trust.set")
    async def set_trust(
        self,
        caller: Caller,
        *,
        server: str,
        tool: str,
        level: Level | None,
        session: str | None = None,
        lock: bool = False,
    ) -> reports.Outcome:
        if lock:
            self._writer.require_admin("set or lift a lock")
        if not tool.strip() or (EVERY_TOOL in tool and tool != EVERY_TOOL):
            raise HiveError(
                f"{tool!r} is not a tool's name", "name one tool, or '*' for all; there are no patterns"
            )
        event = (TrustLocked if lock else TrustChanged)(server, tool, session, level)

        def set_trust(draft: Draft) -> reports.Outcome:
            before = trust.setting(draft, event.table, server, tool, session)
            if level or not before:
                installed(draft, server)
            # Written even if nothing changes here: it may settle a conflict, or win a later merge.
            draft.append(event)
            changed = (before.event.level if before else None) != level
            return reports.Outcome(changed=changed, notes=self._notes(draft, event))

        return await self._writer.append(set_trust)

    def _notes(self, view: View, event: trust.TrustSetting) -> list[str]:
        """Say where the level that applies differs from the one that was just set."""
        notes, ruling = [], trust.ruling(view, event.server, event.tool, event.session)
        if ruling and ruling.event.level != (event.level or "allow"):
            cause = f"{self._replica.membership.name_of(ruling.author)} {ruling.event.describe()}"
            if ruling.event.admin_only and event.level and not event.admin_only:
                lift = f"hive trust unset {event.server} '{ruling.event.tool}' --lock"
                raise HiveError(
                    f"{event.target()} cannot be {event.level}: {cause}", f"an admin can run `{lift}`"
                )
            notes.append(f"it is still {ruling.event.level}, because {cause}")
        if event.tool == EVERY_TOOL and event.level:
            tools = {write.event.tool for write in trust.settings(view) if write.event.server == event.server}
            levels = {tool: trust.level(view, event.server, tool, event.session) for tool in sorted(tools)}
            looser = [
                f"{tool} ({level})"
                for tool, level in levels.items()
                if STRICTNESS.index(level) < event.precedence()
            ]
            if looser:
                notes.append(f"these exceptions remain: {', '.join(looser)}")
        return notes

    @command("trust.get")
    async def level(self, caller: Caller, *, server: str, tool: str, session: str | None = None) -> Level:
        return trust.level(self._replica.state, server, tool, session)

    @command("trust.list")
    async def list_trust(self, caller: Caller) -> list[reports.Trust]:
        return report(self._replica.state, self._replica.membership)


def report(view: View, membership: Membership) -> list[reports.Trust]:
    """One row for each tool and scope. Where it has a lock as well as a setting, the stricter shows."""
    rows: dict[object, reports.Trust] = {}
    for write in trust.settings(view):
        event, key = write.event, write.event.key(write.author)
        if event.level and (key not in rows or STRICTNESS.index(rows[key]["level"]) <= event.precedence()):
            rows[key] = reports.Trust(
                server=event.server,
                tool=event.tool,
                session=event.session,
                level=event.level,
                locked=event.admin_only,
                author=membership.name_of(write.author),
            )
    return list(rows.values())
