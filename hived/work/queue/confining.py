"""The sandboxes of the runner's agents and checks: they write only in their clone, and read nothing that is denied."""

import glob
import re
import shutil
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

import trio

from hived.api.environment import Environment
from hived.api.errors import HiveError
from hived.base.sandbox.grants import Grants, worktree_folders
from hived.base.sandbox.srt import Confinement, cache_variables, find_srt
from hived.clients.agents.harness import OwnSandbox
from hived.clients.agents.known import LAUNCHERS
from hived.core.core import Core
from hived.policy.globs import with_home
from hived.work.agents.programs import Program
from hived.work.queue.store import QueuedTask
from hived.work.sessions.store import SessionStore

_OTHERWISE = "or add --unconfined, to let it write and read all that you can"


def require_confinable(program: Program, environment: Environment) -> None:
    if program.harness is None:
        try:
            find_srt(environment)
        except HiveError as error:
            raise HiveError(
                f"{program.title} would run unattended: {error.message}", f"{error.hint}; {_OTHERWISE}"
            ) from error
        return
    harness = LAUNCHERS[program.harness]
    if lacking := [name for name in harness.sandbox_needs if sys.platform == "linux" and not environment.which(name)]:
        raise HiveError(f"{program.title}'s sandbox needs {' and '.join(lacking)}", f"install that; {_OTHERWISE}")
    if word := next(filter(re.compile(harness.unconfining).fullmatch, program.words[1:]), None):
        raise HiveError(f"{word} could undo {program.title}'s sandbox", f"take it out of the profile; {_OTHERWISE}")


def has_srt(environment: Environment) -> bool:
    try:
        return bool(find_srt(environment))
    except HiveError:
        return False


class Confiner:
    def __init__(self, core: Core, sessions: SessionStore, unreadable: Callable[[Path], list[str]]) -> None:
        self._folder = core.device.folder
        self._configs = core.configs
        self._sessions = sessions
        self._unreadable = unreadable

    async def own_sandbox(self, task: QueuedTask) -> OwnSandbox | None:
        if task.orders.is_unconfined:
            return None
        wanted = (await self._configs.of(Path(task.project))).sandbox
        private = [str(path) for path in self._folder.path.iterdir() if path.is_file()]
        write = [*map(with_home, wanted.write), str(self._scratch(task))]
        return OwnSandbox(
            write, wanted.hosts, [*self._unreadable(Path(task.project)), *private], cache_variables(self._scratch(task))
        )

    async def in_srt(
        self, task: QueuedTask, environment: Environment, *, read_only: bool = False
    ) -> Confinement | None:
        if (sandbox := await self.own_sandbox(task)) is None or not has_srt(environment):
            return None
        clone, scratch = self._sessions.path(self._sessions.by_id[task.session]).resolve(), self._scratch(task)

        def prepare() -> Confinement:
            git_write, git_read = worktree_folders(clone)
            own, more = [clone, *git_write], [(clone / path).resolve() for path in sandbox.write]
            write, read = ([scratch], [*own, *git_read]) if read_only else ([*own, *more], git_read)
            hidden = _matching(sandbox.unreadable, [clone, Path(task.project)])
            settings = Grants(write, read, sandbox.hosts).settings(self._folder, hidden)
            return Confinement(find_srt(environment), settings, str(self._folder.key), sandbox.caches)

        return await trio.to_thread.run_sync(prepare)

    async def forget(self, task: QueuedTask) -> None:
        await trio.to_thread.run_sync(shutil.rmtree, self._scratch(task), True)

    def _scratch(self, task: QueuedTask) -> Path:
        return self._folder.sandboxes / f"session.{task.session}"


def _matching(globs: Iterable[str], roots: list[Path]) -> list[Path]:
    """srt hides only paths that exist. The whole disk is not searched, so a glob for all of it counts in the roots."""
    patterns = (with_home(one.removeprefix("/") if one.startswith("/**") else one).removesuffix("/**") for one in globs)
    found = (
        (root / name).resolve()
        for pattern in patterns
        for root in roots
        for name in glob.iglob(pattern, root_dir=root, recursive=True, include_hidden=True)  # noqa: PTH207
    )
    return sorted(set(found))
