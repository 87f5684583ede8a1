"""Restrictions that a removal made void, and that devices which had them in force keep until an admin decides."""

from hive_protocol.events import Key, Ref, Setting, spell
from hive_protocol.registers import View


class _AboutRestriction(Setting):
    event: Ref

    table = "void restrictions"

    def key(self, author: bytes) -> Key:
        return (self.event,)

    def subject(self) -> str:
        return f"the void restriction {spell(self.event)[:8]}"


class RestrictionKept(_AboutRestriction, tag="restriction.kept"):
    def describe(self) -> str:
        return f"keeps {self.subject()} in force until an admin decides"


class RestrictionSettled(_AboutRestriction, tag="restriction.settled"):
    """An admin has dropped it, or has written it again."""

    admin_only = True

    def precedence(self) -> int:
        return 1

    def describe(self) -> str:
        return f"decided about {self.subject()}"


def is_settled(view: View, event: bytes) -> bool:
    return any(isinstance(write.event, RestrictionSettled) for write in view.live(RestrictionKept.table, (event,)))


def undecided(view: View) -> list[bytes]:
    table = RestrictionKept.table
    return [key[0] for key in view.registers(table) if view.live(table, key) and not is_settled(view, key[0])]
