"""Keeping the files that people edit in step, in every project's `.hive/`."""

from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

import trio

from hived.api.caller import Caller
from hived.api.errors import HiveError, HiveWarning, from_os
from hived.api.status import FileError, FindingReport, passed
from hived.base.atomic import remove_scratch
from hived.base.texts import ParseError
from hived.core.config.projects import FILE
from hived.core.core import Core
from hived.core.runtime.changes import Topic
from hived.govern.files.generated import update_file
from hived.govern.files.live import GRACE_S, LiveFile, LiveFormat
from hived.govern.files.proposals import ConfigProposals
from hived.govern.files.revisions import Revisions
from hived.govern.files.schemas import schemas
from hived.govern.files.swapping import own_folder

RECHECK_S = 2.0
"""Watching can fail or miss a save, so the files' stamps are also compared this often."""


class ProjectFiles:
    def __init__(self, core: Core, proposals: ConfigProposals, formats: Sequence[LiveFormat]) -> None:
        self._device = core.device
        self._keeping = core.device.keeping
        self._configs = core.configs
        self._changes = core.changes
        self._proposals = proposals
        self._formats = formats
        self._revisions = {f.name: Revisions(core.device.folder.path / "revisions" / f.name) for f in formats}
        self._live: dict[Path, list[LiveFile]] = {}
        self._trouble: dict[Path, str] = {}

    async def sync(self) -> float:
        trouble, projects = {}, self._device.projects()
        self._live = {project: files for project, files in self._live.items() if project in projects}
        for project in projects:
            try:
                await self._sync(project)
            except (OSError, HiveError) as error:
                cause = from_os(error) if isinstance(error, OSError) else error
                trouble[project] = f"{project / '.hive'} is out of date: {cause.sentence()}"
        if trouble != self._trouble:
            self._trouble = trouble
            self._changes.fire(Topic.WARNINGS)
        return GRACE_S / 4 if any(file.is_pending for files in self._live.values() for file in files) else RECHECK_S

    async def errors(self, caller: Caller) -> list[FileError]:
        found = []
        for project in self._projects_of(caller):
            faults = {file.path: file.error for file in self._live.get(project, ())}
            faults[project / FILE] = (await self._configs.reading(project)).error
            found += [FileError(file=str(path), line=e.line, cause=e.cause) for path, e in faults.items() if e]
        return found

    async def warnings(self, caller: Caller) -> list[HiveWarning]:
        found = [ParseError(e["file"], e["line"], e["cause"]).message for e in await self.errors(caller)]
        for project in self._projects_of(caller):
            found += (await self._configs.reading(project)).warnings + await self._proposals.problems(project)
            found += [f"{file.path}: {note}" for file in self._live.get(project, ()) for note in file.notes]
            found += [self._trouble[project]] if project in self._trouble else []
        return [HiveWarning("file", text) for text in found]

    async def check(self, caller: Caller) -> list[FindingReport]:
        others = filter(self._keeping.is_others, self._projects_of(caller))
        return [
            passed("files", f"another device's daemon keeps {project / '.hive'}, and takes its edits")
            for project in others
        ]

    def _projects_of(self, caller: Caller) -> list[Path]:
        return [caller.project] if caller.project else self._device.projects()

    async def _sync(self, project: Path) -> None:
        folder, is_new = project / ".hive", project not in self._live
        await self._configs.reading(project)
        if not self._keeping.is_own(project) and not await trio.to_thread.run_sync(self._keeping.claim, project):
            self._live.pop(project, None)
            return
        if is_new:
            self._live[project] = [LiveFile(folder, f, self._revisions[f.name], self._changes) for f in self._formats]
        steps: list[Callable[[], Awaitable[object]]] = [file.sync for file in self._live[project]]
        if is_new or not (folder / "schemas").is_dir():
            steps.insert(0, lambda: trio.to_thread.run_sync(_prepare, folder))
        faults: list[Exception] = []
        for step in steps:  # one that fails must not keep a saved deny from taking effect
            try:
                await step()
            except (OSError, HiveError) as error:
                faults.append(error)
        if faults:
            raise faults[0]


def _prepare(folder: Path) -> None:
    own_folder(folder / "schemas")
    for own in (folder, folder / "schemas", folder / ".previous"):
        if not own.is_symlink():
            remove_scratch(own)
    for name, schema in schemas().items():
        update_file(folder / "schemas" / name, schema)
