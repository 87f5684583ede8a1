"""The branch that a session starts from and lands on, and looking at it afresh."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import trio

from hived.base.git.command import GitError
from hived.base.git.repository import Repository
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
    """The ref for what is fetched from the checkout. Worktrees share their refs, so it is named after a branch."""
    return f"refs/hive/{branch}"


async def base_of(place: SessionRecord, clone: Repository) -> Base:
    if place.is_base_local:
        source = place.base_folder or await clone.at(place.project).top() or place.project
        return Base(place.base, private_ref(place.branch), source)
    default = None if place.base else await clone.attempt("symbolic-ref", "-q", "refs/remotes/origin/HEAD")
    name = place.base or (default or "").removeprefix("refs/remotes/origin/")
    return Base(name, f"refs/remotes/origin/{name}", "origin")


async def merging_into(place: SessionRecord, clone: Repository) -> str:
    """The ref that will have a session's work, once that is merged."""
    return place.upstream[1] if place.upstream else (await base_of(place, clone)).ref


class Fetcher:
    def __init__(self, processes: Processes) -> None:
        self._processes = processes
        self._locks: dict[str, trio.Lock] = defaultdict(trio.Lock)

    async def remotes(self, repository: Repository, url: str) -> None:
        """Afterwards the tracking branches are the remote's own: none is stale, and the default is its default."""
        async with self._locks[url]:
            words = ["fetch", "--progress", "--prune", "--no-prune-tags", "--no-recurse-submodules", "--all"]
            await repository.transfer(self._processes, *words)
            with suppress(GitError):  # an empty remote has none
                await replace(repository, tell=lambda line: None).transfer(
                    self._processes, "remote", "set-head", "origin", "--auto"
                )

    async def from_checkout(self, repository: Repository, checkout: str, name: str, ref: str) -> None:
        words = ["fetch", "--no-tags", "--no-recurse-submodules", "--update-shallow", "--", checkout, f"+{name}:{ref}"]
        await repository.transfer(self._processes, *words)

    async def everything(self, place: SessionRecord, clone: Repository) -> Base:
        """Raises GitError if it cannot look."""
        if place.is_base_local:
            base = await base_of(place, clone)
            if await clone.at(base.source).commit_of(f"refs/heads/{base.name}"):
                await self.from_checkout(clone, base.source, f"refs/heads/{base.name}", base.ref)
            else:
                await clone.run("update-ref", "-d", base.ref)
        await self.remotes(clone, place.url)
        base = await base_of(place, clone)
        if place.upstream:
            await self.from_checkout(clone, place.upstream[0], f"refs/heads/{base.name}", place.upstream[1])
        return base


async def is_merged(clone: Repository, tip: str, into: str) -> bool:
    """Whether a branch has, or once had, all that a commit changes: by a merge, a rebase or a squash."""
    if (fork := await clone.attempt("merge-base", tip, into)) is None:
        return False
    if fork == await clone.commit_of(tip):
        return True
    names = await clone.names("diff-tree", "-r", "-z", "--name-only", fork, tip)
    if not names:
        return False
    paths = "".join(f":(literal){name}\n" for name in names if "\n" not in name)
    touching = (await clone.run("rev-list", "--first-parent", "--stdin", stdin=f"{into}\n^{fork}\n--\n{paths}")).split()
    for candidate in dict.fromkeys([*touching[:1], *reversed(touching[-_CANDIDATES:])]):
        if set(names).isdisjoint(await clone.names("diff-tree", "-r", "-z", "--name-only", candidate, tip)):
            return True
        # Others may have changed the same files. Before git 2.38 this fails, and the work counts as unmerged.
        merged = await clone.attempt("merge-tree", "--write-tree", candidate, tip)
        if merged and merged == await clone.run("rev-parse", f"{candidate}^{{tree}}"):
            return True
    return False
