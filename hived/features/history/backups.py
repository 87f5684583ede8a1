"""Backups, and merging commits in from a file: a backup, or the salvage of a damaged database."""

import itertools
import logging
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import trio

from hive_protocol.commit import Commit
from hive_protocol.errors import MalformedError
from hived import reports
from hived.api.errors import ConfirmationError, HiveError
from hived.commands import Caller, command
from hived.core.device.paths import Folder
from hived.core.log import bundles
from hived.core.log.store import Store
from hived.core.log.writer import Writer
from hived.core.wording import counted

logger = logging.getLogger(__name__)

_RETRY_S = 1.0


class Backups:
    def __init__(self, writer: Writer, folder: Folder) -> None:
        self._writer = writer
        self._folder = folder
        self._waiting = 0

    @command("backup")
    async def backup(self, caller: Caller, *, path: str, yes: bool = False) -> reports.Backup:
        target, replica = Path(path), self._writer.replica
        if target.exists() and not target.is_file():
            raise HiveError(f"{target} is not a file", "name a file, such as hive.backup")
        if not target.parent.is_dir():
            raise HiveError(f"there is no folder {target.parent}", "create it first")
        if target.exists() and not yes:
            raise ConfirmationError(f"{target} exists", preview=f"{target} exists, and will be replaced.")
        await self._writer.flush_activity()

        def write(commits: int) -> int:
            with closing(Store(self._folder.database, writable=False)) as store:
                rows = itertools.islice(store.rows(), commits)
                return bundles.write(target, replica.workspace, (row.stored.commit.packed for row in rows))

        return reports.Backup(path=path, commits=await trio.to_thread.run_sync(write, replica.graph.commits))

    @command("restore")
    async def restore(self, caller: Caller, *, path: str) -> reports.Restored:
        commits, added, lacking, problems = await self._merge(Path(path))
        if lacking:
            problems.append(f"{counted(lacking, 'commit')} could not be stored without their parents")
        warnings = [f"{path} is damaged: {problem}" for problem in problems]
        return reports.Restored(commits=commits, added=added, warnings=warnings)

    async def merge_salvage(self, *, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        """Merge it now, and again whenever peers may have brought the parents that it lacks."""
        salvaged = self._folder.salvaged
        await self._try_salvage(salvaged)
        task_status.started()
        while self._waiting:
            await self._writer.changed(self._writer.log.position)
            await trio.sleep(_RETRY_S)
            await self._try_salvage(salvaged)

    async def _try_salvage(self, salvaged: Path) -> None:
        if salvaged.exists():
            try:
                _, _, self._waiting, _ = await self._merge(salvaged)
            except HiveError as error:
                logger.error("could not merge %s: %s", salvaged, error)
                return
            if not self._waiting:
                salvaged.unlink()

    def warnings(self) -> list[str]:
        warnings = [
            "the log's database was damaged; what verified was salvaged, and peers supply the rest. "
            f"The damaged file is {aside}: delete it to clear this warning"
            for aside in sorted(self._folder.path.glob("damaged-*.db"))
        ]
        if self._waiting:
            warnings.append(f"{counted(self._waiting, 'salvaged commit')} still lack parents that a peer may have")
        return warnings

    async def _merge(self, path: Path) -> tuple[int, int, int, list[str]]:
        """How many commits the file holds, how many were new, how many were left out, and what is wrong."""
        replica = self._writer.replica
        commits = added = lacking = 0
        with path.open("rb") as file:
            reader = bundles.Reader(file)
            if reader.workspace != replica.workspace:
                raise HiveError(f"{path} is a backup of another workspace", "restore it outside this checkout")
            pages: Iterator[list[Commit]] = reader.pages()
            while page := await trio.to_thread.run_sync(lambda: next(pages, None)):
                try:
                    added += await self._writer.accept(page)
                except MalformedError as error:
                    reader.problems.append(str(error))
                commits += len(page)
                lacking += sum(replica.place_of(commit.id) is None for commit in page)
        return commits, added, lacking, reader.problems
