"""The repositories inside a session's."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from hived.base.git.command import GitError
from hived.base.git.names import git_folder
from hived.base.git.repository import Repository
from hived.base.processes import Processes


async def paths_in(repository: Repository) -> dict[str, str]:
    """Each submodule's path, with the commit that it should be at."""
    listing = await repository.run("ls-files", "-z", "--stage")
    return {name: commit for commit, name in re.findall(r"(?:^|\0)160000 (\w+) \d\t([^\0]+)", listing)}


async def declared_in(repository: Repository) -> set[str]:
    """The paths that have an entry in .gitmodules. git cannot fill in any other."""
    listing = await repository.attempt(
        "config", "-z", "--file", ".gitmodules", "--get-regexp", r"^submodule\..*\.path$"
    )
    return {entry.partition("\n")[2] for entry in (listing or "").split("\0") if entry}


async def filled(repository: Repository) -> list[Repository]:
    """The submodules that are filled in, at any depth."""
    found = []
    for name in await paths_in(repository):
        if ((inner := repository.folder / name) / ".git").exists() and not inner.is_symlink():
            found += [repository.at(inner), *await filled(repository.at(inner))]
    return found


def stored_in(own: Path) -> Iterator[Path]:
    """Blocks. The git folders that a git folder keeps for submodules, also for those that are no longer there."""
    for folder, inner, files in os.walk(own / "modules"):
        if "HEAD" in files and "objects" in inner:
            inner[:] = ["modules"]
            yield Path(folder)


async def fill(processes: Processes, clone: Repository, checkout: Repository | None) -> list[str]:
    """Fill in the submodules that the checkout has filled in, or else all. Returns notes."""
    if not (clone.folder / ".gitmodules").exists():
        return []
    empty = (
        {name for name in await paths_in(checkout) if not (checkout.folder / name / ".git").exists()}
        if checkout
        else ()
    )
    names = (await paths_in(clone)).keys() & await declared_in(clone)
    if wanted := [f":(literal){name}" for name in sorted(names) if name not in empty]:
        try:
            await clone.transfer(processes, "submodule", "update", "--init", "--recursive", "--progress", "--", *wanted)
        except GitError as error:
            return [f"its submodules are not all filled in: {error.message}"]
    return []


async def outside_links(clone: Path) -> dict[Path, Path]:
    """The submodules of a worktree, each with its git folder, which does not move with it."""
    with suppress(GitError, OSError):
        links = {
            inner.folder.relative_to(clone): git_folder(inner.folder).resolve()
            for inner in await filled(Repository(clone))
        }
        return {name: own for name, own in links.items() if not own.is_relative_to(clone)}
    return {}


async def relink(clone: Path, links: Mapping[Path, Path]) -> None:
    for name, own in links.items():
        (clone / name / ".git").write_bytes(os.fsencode(f"gitdir: {own}\n"))
        await Repository(clone.parent).run("config", "--file", str(own / "config"), "core.worktree", str(clone / name))
