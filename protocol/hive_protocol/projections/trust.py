"""Which tools may be called: the team's settings and the admins' locks, and the rules that they compile to.

The rules of one source about one server, or one glob of servers, are a list. In a list, `*` is the default for the
tools that no other rule names. A call gets the strictest of all the rules that then remain.
"""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from hive_protocol.events import Key, Name, Setting
from hive_protocol.globs import is_glob, name_matches
from hive_protocol.projections.catalog import in_session
from hive_protocol.registers import View, Write

Level = Literal["allow", "ask", "deny"]
Source = Literal["policy", "lock", "team", "session", "device"]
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

    def restricts(self) -> bool:
        return self.level != "allow"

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


class PatternChanged(TrustChanged, tag="trust.pattern.changed"):
    """A setting whose names are globs. It has a kind of its own, which an older peer cannot take for a plain name."""

    table = "trust patterns"


class PatternLocked(TrustLocked, tag="trust.pattern.locked"):
    table = "lock patterns"


_NAMING = (TrustLocked, TrustChanged)
PATTERNS = (PatternLocked, PatternChanged)
KINDS: tuple[type[TrustSetting], ...] = (*_NAMING, *PATTERNS)


class TrustRule(NamedTuple):
    source: Source
    server: str
    tool: str
    level: Level
    is_pattern: bool = False
    session: str | None = None
    write: Write[TrustSetting] | None = None

    def names(self, server: str, tool: str) -> bool:
        """Whether this rule was written for that very tool."""
        return (
            self._fits(server, tool) if self.is_pattern else self.server == server and self.tool in (tool, EVERY_TOOL)
        )

    def binds(self, server: str, tool: str) -> bool:
        """A plain name in another letter case can only narrow."""
        return self.names(server, tool) or (self.level != "allow" and self._fits(server, tool))

    def _fits(self, server: str, tool: str) -> bool:
        return name_matches([self.server], server) and name_matches([self.tool], tool)


def is_pattern(server: str, tool: str) -> bool:
    return is_glob(server) or (tool != EVERY_TOOL and is_glob(tool))


def changing(
    view: View, server: str, tool: str, session: str | None, level: Level | None, *, lock: bool = False
) -> TrustSetting:
    """The event that sets a level. A name with `?` that was stored before there were patterns stays a plain name."""
    naming, pattern = (TrustLocked, PatternLocked) if lock else (TrustChanged, PatternChanged)
    if is_pattern(server, tool) and not setting(view, naming.table, server, tool, session):
        return pattern(server, tool, session, level, must=level in ("ask", "deny"))
    return naming(server, tool, session, level)


def setting(view: View, table: str, server: str, tool: str, session: str | None) -> Write[TrustSetting] | None:
    """The winning write of one register, unless it says `unset`."""
    writes = view.live(table, (server, tool, session))
    return writes[0] if writes and writes[0].event.level else None


def level_set(view: View, server: str, tool: str, session: str | None, *, lock: bool = False) -> Level | None:
    """The level that is set for exactly these names, whatever else applies to them."""
    write = setting(view, changing(view, server, tool, session, None, lock=lock).table, server, tool, session)
    return write.event.level if write else None


def rules(view: View) -> list[TrustRule]:
    """Every level and lock that is set, in a stable order."""
    found = _compiled(view, ((kind.table, key) for kind in KINDS for key in view.registers(kind.table)))
    return sorted(found, key=lambda rule: (rule.server, rule.session or "", rule.tool, rule.source == "lock"))


def rules_near(view: View, server: str, tool: str, sessions: Iterable[str | None]) -> list[TrustRule]:
    """The rules that may bind a call in some sessions. The plain names are looked up, since there can be many."""
    scopes = dict.fromkeys((None, *sessions))
    keys = [
        (kind.table, key)
        for kind in _NAMING
        for scope in scopes
        for name in (tool, EVERY_TOOL)
        for key in view.alike(kind.table, (server, name, scope))
    ]
    keys += [(kind.table, key) for kind in PATTERNS for key in view.registers(kind.table) if key[2] in scopes]
    return list(_compiled(view, keys))


def _compiled(view: View, registers: Iterable[tuple[str, Key]]) -> Iterator[TrustRule]:
    for table, key in registers:
        if (write := setting(view, table, *key)) and (event := write.event).level:
            source: Source = "lock" if event.admin_only else "session" if event.session else "team"
            yield TrustRule(
                source, event.server, event.tool, event.level, isinstance(event, PATTERNS), event.session, write
            )


def deciding(rules: Iterable[TrustRule], server: str, tool: str) -> TrustRule | None:
    """The strictest rule that binds a call, leaving out each default that its own list makes an exception to."""
    binding = [rule for rule in rules if rule.binds(server, tool)]
    excepted = {_list_of(rule) for rule in binding if rule.tool != EVERY_TOOL and rule.names(server, tool)}
    holding = (rule for rule in binding if rule.tool != EVERY_TOOL or _list_of(rule) not in excepted)
    return max(holding, key=lambda rule: (STRICTNESS.index(rule.level), rule.source == "lock"), default=None)


def _list_of(rule: TrustRule) -> object:
    return rule.source, rule.session, rule.server


def ruling(view: View, server: str, tool: str, session: str | None = None) -> TrustRule | None:
    return deciding(rules_near(view, server, tool, [session]), server, tool)


def level(view: View, server: str, tool: str, session: str | None = None) -> Level:
    rule = ruling(view, server, tool, session)
    return rule.level if rule else "allow"


def widened(before: View, after: View) -> list[tuple[str, str, str | None]]:
    """The (server, tool, session) triples whose calls are let through more easily than before."""
    keys = {(rule.server, rule.tool, rule.session) for view in (before, after) for rule in rules(view)}
    return sorted(
        (key for key in keys if STRICTNESS.index(level(after, *key)) < STRICTNESS.index(level(before, *key))), key=str
    )
