"""What an agent may not do in a session: push to its base or, if nobody watches, write outside its clone."""

import fnmatch
import os
from pathlib import Path

from hived.api.errors import HiveError
from hived.policy.actions import Attempt, FileUse, ShellCommand
from hived.policy.globs import with_home
from hived.work.sessions.bases import base_of
from hived.work.sessions.store import SessionStore


class SessionLimits:
    def __init__(self, store: SessionStore) -> None:
        self._store = store

    async def limit(self, attempt: Attempt) -> None:
        caller = attempt.caller
        if (place := self._store.by_id.get(caller.session or "")) is None or not place.folder:
            return
        for part in attempt.parts:
            if isinstance(part, ShellCommand) and part.reading.name == "git push" and not part.reading.has("--dry-run"):
                clone = self._store.clone(place)
                base = (await base_of(place, clone)).name
                if any(fnmatch.fnmatchcase(base, name) for name in _pushed_to(part, await clone.branch() or "")):
                    raise HiveError(
                        f"{part} is denied, because a session's work reaches {base} only by landing",
                        "leave it in this folder, and tell the user that it is ready",
                    )
            # A shell is in the harness's sandbox, and the harness's own tools are not.
            elif (
                isinstance(part, FileUse)
                and part.verb == "write"
                and not part.by
                and caller.agent
                and caller.agent.is_unattended
            ):
                path = Path(os.path.realpath(attempt.situation.cwd / with_home(part.path)))
                top = self._store.path(place).resolve()
                is_by_shell = any(isinstance(one, ShellCommand) for one in attempt.parts)
                if not is_by_shell and (not path.is_relative_to(top) or path.is_relative_to(top / ".git")):
                    raise HiveError(f"{part} is denied, because nobody watches this session", "write only in its files")


def _pushed_to(push: ShellCommand, current: str) -> list[str]:
    """Globs for the branches that a push may move."""
    if push.reading.has("--all --mirror --branches"):
        return ["*"]
    refspecs = [push.words[place] for place in push.reading.operands[1:]] or ["HEAD"]
    names = (one.lstrip("+").rpartition(":")[2].removeprefix("refs/").removeprefix("heads/") for one in refspecs)
    return [current if name in ("HEAD", "@") else name or "*" for name in names]
