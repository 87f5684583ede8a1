"""What is failing in the background, for `hive status`."""

from hived.api.errors import HiveWarning
from hived.core.runtime.changes import Changes, Topic


class Failures:
    def __init__(self, changes: Changes) -> None:
        self._changes = changes
        self._by_name: dict[str, HiveWarning] = {}

    def report(self, name: str, warning: HiveWarning) -> bool:
        """Returns whether this is news."""
        if is_news := self._by_name.get(name) != warning:
            self._by_name[name] = warning
            self._changes.fire(Topic.WARNINGS)
        return is_news

    def clear(self, name: str) -> None:
        if self._by_name.pop(name, None):
            self._changes.fire(Topic.WARNINGS)

    def warnings(self) -> list[HiveWarning]:
        return list(self._by_name.values())
