"""The branch that a session starts from and lands on, and looking at it afresh."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import trio

from hived.base.git.command import GitCaller, GitError, attempt, commit_of, git, transfer
from hived.base.processes import Processes
from hived.work.sessions.store import SessionRecord

_CANDIDATES = 50


class Base(NamedTuple):
    name: str
    ref: str
    """Where the clone keeps what it last saw of it."""
    source: str
    """A remote's name, or the path of the checkout or of another clone."""


def private_ref(branch: str) -> str:
    """For what is fetched from the checkout. Worktrees share their refs, so it is named after the session's branch."""
    return f"refs/hive/{branch}"


async def base_of(place: SessionRecord, path: Path) -> Base:
    if place.is_base_local:
        source = place.base_folder or await top_of(Path(place.project)) or place.project
        return Base(place.base, private_ref(place.branch), source)
    default = None if place.base else await attempt(path, "symbolic-ref", "-q", "refs/remotes/origin/HEAD")
    name = place.base or (default or "").removeprefix("refs/remotes/origin/")
    return Base(name, f"refs/remotes/origin/{name}", "origin")


async def top_of(project: Path) -> str | None:
    return await attempt(project, "rev-parse", "--show-toplevel")


class Fetcher:
    def __init__(self, processes: Processes) -> None:
        self._processes = processes
        self._locks: dict[str, trio.Lock] = defaultdict(trio.Lock)

    async def remotes(self, repository: Path, url: str, caller: GitCaller) -> None:
        """Afterwards the tracking branches are the remote's own: none is stale, and the default is its default."""
        async with self._locks[url]:
            words = ["fetch", "--progress", "--prune", "--no-prune-tags", "--no-recurse-submodules", "--all"]
            await transfer(self._processes, repository, words, caller)
            with suppress(GitError):  # an empty remote has none
                await transfer(self._processes, repository, ["remote", "set-head", "origin", "--auto"], caller)

    async def from_checkout(self, repository: Path, checkout: str, name: str, ref: str, caller: GitCaller) -> None:
        words = ["fetch", "--no-tags", "--no-recurse-submodules", "--update-shallow", "--", checkout, f"+{name}:{ref}"]
        await transfer(self._processes, repository, words, caller)

    async def everything(self, place: SessionRecord, path: Path, caller: GitCaller) -> Base:
        """Raises GitError if it cannot look."""
        if place.is_base_local:
            base = await base_of(place, path)
            if await commit_of(Path(base.source), f"refs/heads/{base.name}"):
                await self.from_checkout(path, base.source, f"refs/heads/{base.name}", base.ref, caller)
            else:
                await git(path, "update-ref", "-d", base.ref)
        await self.remotes(path, place.url, caller)
        return await base_of(place, path)


async def is_merged(path: Path, tip: str, into: str) -> bool:
    """Whether a branch has, or once had, all that a commit changes: by a merge, a rebase or a squash."""
    if (fork := await attempt(path, "merge-base", tip, into)) is None:
        return False
    if fork == await commit_of(path, tip):
        return True
    names = [name for name in (await git(path, "diff-tree", "-r", "-z", "--name-only", fork, tip)).split("\0") if name]
    if not names:
        return False
    paths = "".join(f":(literal){name}\n" for name in names if "\n" not in name)
    touching = (await git(path, "rev-list", "--first-parent", "--stdin", stdin=f"{into}\n^{fork}\n--\n{paths}")).split()
    for candidate in dict.fromkeys([*touching[:1], *reversed(touching[-_CANDIDATES:])]):
        if set(names).isdisjoint((await git(path, "diff-tree", "-r", "-z", "--name-only", candidate, tip)).split("\0")):
            return True
        # Others may have changed the same files. Before git 2.38 this fails, and the work counts as unmerged.
        merged = await attempt(path, "merge-tree", "--write-tree", candidate, tip)
        if merged and merged == await git(path, "rev-parse", f"{candidate}^{{tree}}"):
            return True
    return False
