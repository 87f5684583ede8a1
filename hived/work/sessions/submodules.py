"""The repositories inside a session's."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from hived.base.git.command import GitCaller, GitError, git, transfer
from hived.base.git.names import git_folder
from hived.base.processes import Processes


async def paths_in(repository: Path) -> dict[str, str]:
    """Each submodule's path, with the commit that it should be at."""
    listing = await git(repository, "ls-files", "-z", "--stage")
    return {name: commit for commit, name in re.findall(r"(?:^|\0)160000 (\w+) \d\t([^\0]+)", listing)}


async def filled(repository: Path) -> list[Path]:
    """At any depth."""
    found = []
    for name in await paths_in(repository):
        if ((inner := repository / name) / ".git").exists() and not inner.is_symlink():
            found += [inner, *await filled(inner)]
    return found


def stored_in(own: Path) -> Iterator[Path]:
    """Blocks. The git folders that a git folder keeps for submodules, also for those that are no longer there."""
    for folder, inner, files in os.walk(own / "modules"):
        if "HEAD" in files and "objects" in inner:
            inner[:] = ["modules"]
            yield Path(folder)


async def fill(processes: Processes, clone: Path, checkout: Path | None, caller: GitCaller) -> list[str]:
    """As the checkout has them, or else all. Returns notes."""
    if not (clone / ".gitmodules").exists():
        return []
    empty = {name for name in await paths_in(checkout) if not (checkout / name / ".git").exists()} if checkout else ()
    if wanted := [f":(literal){name}" for name in await paths_in(clone) if name not in empty]:
        try:
            await transfer(
                processes, clone, ["submodule", "update", "--init", "--recursive", "--progress", "--", *wanted], caller
            )
        except GitError as error:
            return [f"its submodules are not all filled in: {error.message}"]
    return []


async def outside_links(clone: Path) -> dict[Path, Path]:
    """The submodules of a worktree, each with its git folder, which does not move with it."""
    with suppress(GitError, OSError):
        links = {inner.relative_to(clone): git_folder(inner).resolve() for inner in await filled(clone)}
        return {name: own for name, own in links.items() if not own.is_relative_to(clone)}
    return {}


async def relink(clone: Path, links: Mapping[Path, Path]) -> None:
    for name, own in links.items():
        (clone / name / ".git").write_bytes(os.fsencode(f"gitdir: {own}\n"))
        await git(clone.parent, "config", "--file", str(own / "config"), "core.worktree", str(clone / name))
