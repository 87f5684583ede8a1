"""The files that an agent has made in one conversation. Deleting one of those by name loses nobody's work."""

import os
from collections.abc import Collection

from hived.policy.actions import Attempt, FileUse
from hived.policy.globs import PATH_CHARACTERS, as_path

_CONVERSATIONS = 256
_FILES = 2000


class MadeFiles:
    def __init__(self) -> None:
        self._by_thread: dict[str, set[str]] = {}

    def by(self, thread: str) -> Collection[str]:
        return self._by_thread.get(thread, ())

    def note(self, attempt: Attempt) -> None:
        """Call this just before a call goes ahead."""
        uses = (
            part for part in attempt.parts if isinstance(part, FileUse) and part.verb == "write" and part.is_certain
        )
        for use in uses if attempt.thread else ():
            # What is moved into place, or later put into a new folder, may be anyone's.
            is_new = not ((by := use.by and use.by.reading) and (by.usage.operands == "moves" or by.program == "mkdir"))
            path = as_path(use.path, attempt.situation.cwd)
            if is_new and "\0" not in path and len(path) < PATH_CHARACTERS and not os.path.lexists(path):
                if len(made := self._by_thread.setdefault(attempt.thread, set())) < _FILES:
                    made.add(os.path.realpath(path))
                if len(self._by_thread) > _CONVERSATIONS:
                    del self._by_thread[next(iter(self._by_thread))]
