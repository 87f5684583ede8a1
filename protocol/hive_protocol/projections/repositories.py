"""The repositories that members have linked, and the names that each goes by."""

from collections.abc import Iterable

from hive_protocol.events import Key, Name, Setting
from hive_protocol.registers import View


class RepositoryLinked(Setting, tag="repository.linked"):
    name: Name
    alias: Name
    """This is another name of the same repository, or the same name again."""

    table = "repositories"

    def key(self, author: bytes) -> Key:
        return (self.name, self.alias)

    def subject(self) -> str:
        return f"the repository {self.name}"

    def describe(self) -> str:
        return f"linked {self.subject()}" + (f", also known as {self.alias}" if self.alias != self.name else "")


def linked(view: View) -> list[tuple[str, str]]:
    return [
        (key[0], key[1]) for key in view.registers(RepositoryLinked.table) if view.live(RepositoryLinked.table, key)
    ]


def grouped(pairs: Iterable[tuple[str, str]]) -> dict[str, frozenset[str]]:
    """For each name, all the names that some pairs join it to."""
    groups: dict[str, frozenset[str]] = {}
    for pair in pairs:
        group = frozenset(pair).union(*(groups.get(name, ()) for name in pair))
        groups |= dict.fromkeys(group, group)
    return groups
