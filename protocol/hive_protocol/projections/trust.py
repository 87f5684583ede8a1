"""Which tools may be called: the team's settings, and the admins' locks under them."""

from typing import Literal

from hive_protocol.events import Key, Name, Setting
from hive_protocol.projections.catalog import in_session
from hive_protocol.registers import View, Write

Level = Literal["allow", "ask", "deny"]
STRICTNESS: tuple[Level | None, ...] = ("allow", None, "ask", "deny")
EVERY_TOOL = "*"


class TrustSetting(Setting):
    server: Name
    tool: Name
    session: Name | None
    level: Level | None

    def key(self, author: bytes) -> Key:
        return (self.server, self.tool, self.session)

    def precedence(self) -> int:
        """Concurrent writes resolve to the strictest, so a merge never widens access."""
        return STRICTNESS.index(self.level)

    def blank(self) -> Setting:
        return type(self)(self.server, self.tool, self.session, None)

    def target(self) -> str:
        return f"{self.server} {self.tool}{in_session(self.session)}"


class TrustChanged(TrustSetting, tag="trust.changed"):
    table = "trust"

    def subject(self) -> str:
        return f"trust in {self.target()}"

    def describe(self) -> str:
        return f"set {self.target()} to {self.level}" if self.level else f"unset {self.target()}"


class TrustLocked(TrustSetting, tag="trust.locked"):
    table = "locks"
    admin_only = True

    def subject(self) -> str:
        return f"the lock on {self.target()}"

    def describe(self) -> str:
        return f"locked {self.target()} at {self.level}" if self.level else f"unlocked {self.target()}"


def setting(view: View, table: str, server: str, tool: str, session: str | None) -> Write[TrustSetting] | None:
    """The winning write of one register, unless it says `unset`."""
    writes = view.live(table, (server, tool, session))
    return writes[0] if writes and writes[0].event.level else None


def settings(view: View) -> list[Write[TrustSetting]]:
    """Every level and lock that is set, in a stable order."""
    found = (
        setting(view, table, *key) for table in (TrustChanged.table, TrustLocked.table) for key in view.registers(table)
    )
    return sorted(
        (write for write in found if write),
        key=lambda w: (w.event.server, w.event.session or "", w.event.tool, w.event.admin_only),
    )


def ruling(view: View, server: str, tool: str, session: str | None = None) -> Write[TrustSetting] | None:
    """The write that decides a call: the strictest among the locks, the workspace and the session.

    Within each of those, the tool's own setting comes before that of `*`.
    """
    applying = (
        setting(view, table, server, tool, scope) or setting(view, table, server, EVERY_TOOL, scope)
        for table in (TrustLocked.table, TrustChanged.table)
        for scope in ((None, session) if session else (None,))
    )
    return max((write for write in applying if write), key=lambda w: w.event.precedence(), default=None)


def level(view: View, server: str, tool: str, session: str | None = None) -> Level:
    write = ruling(view, server, tool, session)
    return (write.event.level if write else None) or "allow"


def widened(before: View, after: View) -> list[tuple[str, str, str | None]]:
    """The (server, tool, session) triples whose calls are let through more easily than before."""
    keys = {write.event.key(b"") for view in (before, after) for write in settings(view)}
    return sorted(
        (key for key in keys if STRICTNESS.index(level(after, *key)) < STRICTNESS.index(level(before, *key))), key=str
    )
