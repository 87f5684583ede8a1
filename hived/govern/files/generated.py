"""The files in `.hive/` that only hive writes."""

from collections.abc import Sequence
from pathlib import Path

import trio

from hived.api.caller import Caller
from hived.api.errors import HiveWarning
from hived.base.atomic import write_atomically
from hived.base.texts import stamp_of
from hived.core.core import Core
from hived.core.runtime.changes import Topic
from hived.core.runtime.feature import Feature, GeneratedFile
from hived.core.runtime.tasks import Reactor

RECHECK_S = 2.0
"""How soon one that was edited or deleted is put back."""
BUSY_GAP_S = 0.5
"""After a burst, a busy log gets two writes a second."""


class _Generator:
    def __init__(self, core: Core, file: GeneratedFile) -> None:
        self._device = core.device
        self._keeping = core.device.keeping
        self._changes = core.changes
        self._failures = core.failures
        self._file = file
        self._written: dict[Path, object] = {}
        """This holds the state's version for each project, and the stamp that the file had afterwards."""

    async def write(self) -> float:
        version = self._changes.version(self._file.topics)
        for project in self._device.projects():
            path = project / ".hive" / self._file.name
            if self._written.get(project) != (version, stamp_of(path)) and not self._keeping.is_others(project):
                content = (await self._file.render(Caller(project))).encode(errors="backslashreplace")
                try:
                    await trio.to_thread.run_sync(update_file, path, content)
                except OSError as error:
                    self._failures.report(str(path), HiveWarning("file", f"{path} is out of date: {error.strerror}"))
                else:
                    self._failures.clear(str(path))
                    self._written[project] = version, stamp_of(path)
        return RECHECK_S


def update_file(path: Path, content: bytes) -> None:
    """Write a file only if it differs, so that editors are not woken for nothing."""
    if not (path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content):
        write_atomically(path, content, 0o644)


def build(core: Core, features: Sequence[Feature]) -> Feature:
    return Feature(
        reactors=[
            Reactor(
                f"write {file.name}",
                _Generator(core, file).write,
                (*file.topics, Topic.SETTINGS),
                busy_gap_s=BUSY_GAP_S,
            )
            for feature in features
            for file in feature.files
        ]
    )
