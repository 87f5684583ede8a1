"""The reactor that keeps every project's `.hive/` in step."""

import logging
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

import trio

from hived import reports
from hived.api.errors import HiveError
from hived.commands import Caller
from hived.core.config.projects import FILE, Configs
from hived.core.device.device import Device
from hived.core.device.documents import write_atomically
from hived.core.device.texts import ParseError, read_small
from hived.features.files.live import GRACE_S, Format, LiveFile
from hived.features.files.proposals import ConfigProposals
from hived.features.files.revisions import Revisions
from hived.features.files.schemas import schemas
from hived.features.files.swapping import FILE_BYTES, own_folder
from hived.features.files.watching import watch

logger = logging.getLogger(__name__)

SETTLE_S = 0.02
IDLE_S = 2.0
REST = 5
"""After a turn, the mirror rests this many times as long, to leave the loop to tool calls."""
BURST_WRITES = 20
WRITES_PER_S = 2
"""After a burst, this is all that a busy log gets."""

Generator = Callable[[Caller], Awaitable[str]]


class ProjectFiles:
    def __init__(self, device: Device, configs: Configs, proposals: ConfigProposals, formats: Sequence[Format]) -> None:
        self.generated: dict[str, Generator] = {}
        """The files that only hive writes, by name."""
        self._device = device
        self._configs = configs
        self._proposals = proposals
        self._formats = formats
        self._revisions = {f.name: Revisions(device.folder.path / "revisions" / f.name) for f in formats}
        self._live: dict[Path, list[LiveFile]] = {}
        self._trouble: dict[Path, str] = {}

    async def run(self) -> None:
        pulse, allowance, counted_s = self._device.pulse, float(BURST_WRITES), trio.current_time()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(watch, self._device)
            while True:
                version, began_s = pulse.version, trio.current_time()
                await self._proposals.catch_up()
                wrote = [await self._sync(project) for project in self._device.projects()]
                refill, counted_s = (trio.current_time() - counted_s) * WRITES_PER_S, trio.current_time()
                allowance = min(allowance + refill, BURST_WRITES) - any(wrote)
                rested_s = counted_s + min((counted_s - began_s) * REST, 1 / WRITES_PER_S)
                is_pending = any(file.is_pending for files in self._live.values() for file in files)
                with trio.move_on_after(GRACE_S / 4 if is_pending else IDLE_S):
                    await pulse.after(version)
                await trio.sleep(max(SETTLE_S, -allowance / WRITES_PER_S, rested_s - trio.current_time()))

    def errors(self, caller: Caller) -> list[reports.FileError]:
        found = []
        for project in self._projects_of(caller):
            faults = {file.path: file.error for file in self._live.get(project, ())}
            faults[project / FILE] = self._configs.reading(project).error
            found += [reports.FileError(file=str(path), line=e.line, cause=e.cause) for path, e in faults.items() if e]
        return found

    def warnings(self, caller: Caller) -> list[str]:
        found = [ParseError(e["file"], e["line"], e["cause"]).message for e in self.errors(caller)]
        for project in self._projects_of(caller):
            found += self._configs.reading(project).warnings + self._proposals.problems(project)
            found += [f"{file.path}: {note}" for file in self._live.get(project, ()) for note in file.notes]
            found += [self._trouble[project]] if project in self._trouble else []
        return found

    def _projects_of(self, caller: Caller) -> list[Path]:
        return [caller.project] if caller.project else self._device.projects()

    async def _sync(self, project: Path) -> bool:
        folder, wrote = project / ".hive", []
        try:
            if project not in self._live or not (folder / "schemas").is_dir():
                own_folder(folder / "schemas")
                for name, schema in schemas().items():
                    await _update(folder / "schemas" / name, schema)
            files = self._live.setdefault(
                project, [LiveFile(folder, f, self._revisions[f.name]) for f in self._formats]
            )
            for file in files:
                await trio.lowlevel.checkpoint()
                wrote.append(await file.sync())
            for name, generate in self.generated.items():
                await trio.lowlevel.checkpoint()
                wrote.append(await _update(folder / name, (await generate(Caller(project))).encode()))
            self._trouble.pop(project, None)
        except (OSError, HiveError) as error:
            self._trouble[project] = f"{folder} is out of date: {error}"
        return any(wrote)


async def _update(path: Path, content: bytes) -> bool:
    if is_stale := read_small(path, FILE_BYTES) != content:
        await trio.to_thread.run_sync(write_atomically, path, content, 0o644)
    return is_stale
