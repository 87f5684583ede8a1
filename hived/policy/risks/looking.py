"""Asking git about a checkout, in time, without taking a lock or running anything that the repository configures."""

import os
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from hived.base.git.command import environment

LOOK_S = 2.0
_NARROW_LOOKS = 3
"""After this many looks at single paths, one at the whole checkout is cheaper."""
_INERT = {
    "core.fsmonitor": "false",
    "core.hooksPath": os.devnull,
    "protocol.allow": "never",
    "status.submoduleSummary": "false",
}


class CannotTellError(Exception):
    """The state is not known, and so the risk applies."""


class FileChange(NamedTuple):
    state: str
    """These are the two letters of `git status --short`."""
    path: str
    """It starts at the top of the repository."""


class GitLook:
    """What it has learnt is kept, so one of these serves one call, or one trial. A blind one knows nothing."""

    def __init__(self, *, is_blind: bool = False) -> None:
        self.is_blind = is_blind
        self._deadline_s: float | None = None
        self._answers: dict[tuple[object, ...], str | None] = {}
        self._looks: dict[Path, int] = {}

    def restart_clock(self) -> None:
        self._deadline_s = None

    def require_sight(self) -> float:
        """Returns how many seconds are left."""
        self._deadline_s = self._deadline_s or time.monotonic() + LOOK_S
        if self.is_blind:
            raise CannotTellError("hive cannot know the state of the checkout")
        if (left_s := self._deadline_s - time.monotonic()) <= 0:
            raise CannotTellError("hive could not look at the checkout in time")
        return left_s

    def run(self, words: Sequence[str], folder: Path, settings: dict[str, str] | None = None) -> tuple[int, str]:
        variables = environment(os.environ) | {"GIT_NO_LAZY_FETCH": "1", "GIT_CONFIG_COUNT": str(len(settings or ()))}
        for number, (key, value) in enumerate((settings or {}).items()):
            variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        try:
            done = subprocess.run(
                words,
                cwd=folder,
                env=variables,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=self.require_sight(),
                check=False,
            )
        except (OSError, ValueError, subprocess.TimeoutExpired) as error:
            raise CannotTellError("hive could not look at the checkout in time") from error
        return done.returncode, os.fsdecode(done.stdout)

    def ask(self, folder: Path, *words: str) -> str | None:
        """None if git fails."""
        if (key := (folder, *words)) not in self._answers:
            code, said = self.run(
                ["git", *words], folder, _INERT | (self._filters(folder) if "status" in words[:2] else {})
            )
            self._answers[key] = None if code else said
        return self._answers[key]

    def changes(self, folder: Path, pathspecs: Sequence[str] = (), *, untracked: bool = False) -> list[FileChange]:
        """With `untracked`, ignored files are listed too."""
        wanted = ("--untracked-files=normal", "--ignored=matching") if untracked else ("--untracked-files=no",)
        flags = ("--porcelain", "-z", "--no-renames", "--ignore-submodules=dirty", *wanted)
        if (said := self.ask(folder, "status", *flags, "--", *pathspecs)) is None:
            raise CannotTellError("git cannot tell what has changed there")
        return [FileChange(entry[:2], entry[3:]) for entry in said.split("\0") if entry]

    def changes_at(self, top: Path, path: str) -> list[FileChange]:
        """Every change at or below a path. A folder that is untracked or ignored as a whole may stand for it."""
        self._looks[top] = self._looks.get(top, 0) + 1
        narrow = [f":(literal){path}"] if path != "." and self._looks[top] <= _NARROW_LOOKS else []
        changes = self.changes(top, narrow, untracked=True)
        related = (
            one
            for one in changes
            if path == "."
            or f"{one.path}/".startswith(f"{path}/")
            or (one.path.endswith("/") and path.startswith(one.path))
        )
        return list(related)

    def _filters(self, folder: Path) -> dict[str, str]:
        """To compare a file, git would run its filter. Without that the file counts as changed, which is safe."""
        keys = (self.ask(folder, "config", "-z", "--name-only", "--get-regexp", r"^filter\.") or "").split("\0")
        return {key: "false" if key.endswith(".required") else "" for key in keys if key}
