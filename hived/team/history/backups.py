"""Backups, and merging commits in from a file: a backup, or the salvage of a damaged database."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import trio

from hive_protocol.commit import Commit
from hive_protocol.errors import MalformedError
from hived.api.caller import Caller
from hived.api.errors import ConfirmationError, HiveError, HiveWarning
from hived.api.history import Backup, RestoreBackup, Restored, WriteBackup
from hived.base.atomic import remove_scratch
from hived.base.paths import Folder
from hived.base.wording import counted
from hived.core.device import private_file
from hived.core.log import backup_file
from hived.core.log.store import Store, read_in_thread
from hived.core.log.writer import Writer

_RETRY_S = 1.0


class Backups:
    def __init__(self, writer: Writer, folder: Folder) -> None:
        self._writer = writer
        self._replica = writer.replica
        self._folder = folder
        self._waiting = 0
        self._tried_at = -1

    @WriteBackup.handler
    async def backup(self, caller: Caller, request: WriteBackup) -> Backup:
        target, replica = Path(request.path), self._replica
        if target.exists() and not target.is_file():
            raise HiveError(f"{target} is not a file", "name a file, such as hive.backup")
        if not target.parent.is_dir():
            raise HiveError(f"there is no folder {target.parent}", "create it first")
        if target.exists() and not request.yes:
            raise ConfirmationError(f"{target} exists", preview=f"{target} exists, and will be replaced.")
        await self._writer.flush_activity()

        commits = replica.graph.commits

        def write(store: Store) -> int:
            remove_scratch(target.parent, target.name)
            rows = itertools.islice(store.rows(), commits)
            return backup_file.write(target, replica.workspace, (row.commit.packed for row in rows))

        return Backup(path=request.path, commits=await read_in_thread(self._writer.log.store, write))

    @RestoreBackup.handler
    async def restore(self, caller: Caller, request: RestoreBackup) -> Restored:
        commits, added, lacking, problems = await self._merge(Path(request.path))
        if lacking:
            problems.append(f"{counted(lacking, 'commit')} could not be stored without their parents")
        warnings = [f"{request.path} is damaged: {problem}" for problem in problems]
        return Restored(commits=commits, added=added, warnings=warnings)

    async def warnings(self, caller: Caller) -> list[HiveWarning]:
        warnings = [
            HiveWarning(
                "log-damaged",
                "the log's database was damaged; what verified was salvaged, and peers supply the rest",
                f"delete the damaged file, {aside}, to clear this warning",
            )
            for aside in sorted(self._folder.path.glob("damaged-*.db"))
        ]
        if self._waiting:
            lack = f"{counted(self._waiting, 'salvaged commit')} still lack parents that a peer may have"
            warnings.append(HiveWarning("log-damaged", lack, "run `hive sync`"))
        return warnings

    async def _merge(self, path: Path) -> tuple[int, int, int, list[str]]:
        """How many commits the file holds, how many were new, how many were left out, and what is wrong."""
        replica = self._replica
        commits = added = lacking = 0
        with path.open("rb") as file:
            reader = backup_file.Reader(file)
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

    async def merge_salvage(self) -> float | None:
        """Merge it now, and again whenever peers may have brought the parents that it lacks."""
        salvaged, position = self._folder.salvaged, self._writer.log.position
        if not salvaged.exists():
            return None
        if position != self._tried_at:
            try:
                _, _, self._waiting, _ = await self._merge(salvaged)
            except HiveError:
                if self._writer.failure:
                    raise
                self._waiting = 0
                await trio.to_thread.run_sync(
                    lambda: private_file.set_aside(self._folder, salvaged.name, salvaged.read_bytes())
                )
            self._tried_at = position
        if self._waiting:
            return _RETRY_S
        salvaged.unlink()
        return None
