"""The doctor's checks that need no daemon, and so also run when it cannot start. They block."""

import re
import shutil
import subprocess
from collections.abc import Iterator

from hived.api.status import FindingReport, flagged, passed
from hived.base.paths import Folder

OLDEST = {"git": ("--version", (2, 31), "sessions and the council"), "tmux": ("-V", (3, 2), "sessions and crews")}
LOW_SPACE_BYTES = 16 << 20
_VERSION_S = 2


def check_device(folder: Folder) -> list[FindingReport]:
    permissions = list(_permissions(folder)) or [passed("permissions", "keys and secrets are yours alone")]
    return [*map(_version, OLDEST), *permissions, *_space(folder)]


def _version(program: str) -> FindingReport:
    flag, oldest, needed_for = OLDEST[program]
    fix = f"install {program} {oldest[0]}.{oldest[1]} or newer, then run `hive up` in a terminal that finds it"
    try:
        said = subprocess.run([program, flag], capture_output=True, timeout=_VERSION_S).stdout.decode(errors="replace")
    except (FileNotFoundError, PermissionError, subprocess.TimeoutExpired):
        return flagged(program, f"it was not found or does not run, and {needed_for} need it", fix)
    if (number := re.search(r"(\d+)\.(\d+)", said)) and (int(number[1]), int(number[2])) < oldest:
        return flagged(program, f"{said.strip()} is too old for {needed_for}", fix)
    return passed(program, said.strip())


def _permissions(folder: Folder) -> Iterator[FindingReport]:
    for path in (folder.home.path, folder.path, folder.key, folder.private, folder.database):
        if path.exists() and path.stat().st_mode & 0o077:
            yield flagged("permissions", f"other users can reach {path}", f"run `chmod go= {path}`", "problem")
    if (key := folder.home.recovery_key(folder.workspace)).exists():
        yield flagged("permissions", "the recovery key is still on this device", f"move {key} somewhere safe")


def _space(folder: Folder) -> Iterator[FindingReport]:
    if (free := shutil.disk_usage(folder.path).free) < LOW_SPACE_BYTES:
        yield flagged("disk", f"only {free >> 10:,} KiB are free for {folder.home.path}", "free some space")
