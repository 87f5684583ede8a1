"""Making, resetting and removing the repositories of sessions. All of them lie in hive's own folders."""

import hashlib
import re
import shutil
from collections import defaultdict
from pathlib import Path

import trio

from hive_protocol.projections.sessions import Session, Strategy
from hived.api.errors import HiveError
from hived.base.git.command import GitError
from hived.base.git.names import common_folder, git_folder
from hived.base.git.repository import Repository
from hived.core.device.device import Device
from hived.work.sessions import submodules
from hived.work.sessions.bases import Fetcher, private_ref
from hived.work.sessions.ignored import ignored_in, is_tools
from hived.work.sessions.likeness import Likeness, furnish

_FIRST_CONFIG = "hive-config"
_KEPT_IN_GIT = ("HEAD", "index", "objects", "refs", "packed-refs", "shallow", "lfs", "reftable", _FIRST_CONFIG)
_OFFLINE = "the remote could not be reached, so this starts from what was last fetched"


class Clones:
    def __init__(self, device: Device, fetcher: Fetcher) -> None:
        self._fetcher = fetcher
        self._folder = device.folder
        self._processes = device.processes
        self._bare_locks: dict[Path, trio.Lock] = defaultdict(trio.Lock)

    async def obtain(
        self, url: str, clone: Repository, strategy: Strategy, partial: str
    ) -> tuple[Repository, list[str]]:
        """A repository that is level with the remote, and notes. It is the clone, or the one that worktrees share."""
        flags = [f"--filter={partial}"] if partial else []
        if strategy == "full" and clone.folder.exists():
            return clone, await self._refresh(clone, url)
        if strategy == "full":
            await self._clone(url, clone, "--no-checkout", "--origin=origin", *flags)
            shutil.copyfile(clone.folder / ".git/config", clone.folder / ".git" / _FIRST_CONFIG)
            return clone, []
        bare = clone.at(self._bare(url))
        async with self._bare_locks[bare.folder]:
            notes = await self._refresh(bare, url) if bare.folder.exists() else []
            if not bare.folder.exists():
                await self._clone_bare(url, bare, flags)
            if not (bare.folder / "config.worktree").exists():  # so that each worktree can have settings of its own
                await bare.run("config", "extensions.worktreeConfig", "true")
                await bare.attempt("config", "--unset", "core.bare")
                await bare.run("config", "--file", "config.worktree", "core.bare", "true")
        return bare, notes

    async def check_out(
        self, repository: Repository, clone: Repository, branch: str, start: str | None, likeness: Likeness
    ) -> None:
        """`start` is None in an empty repository."""
        clone = clone.with_settings([("checkout.workers", likeness.value("checkout.workers") or "0")])  # every core
        if repository.folder == clone.folder:
            await furnish(clone, likeness)
            await clone.run("checkout", "--quiet", "--force", "--no-track", "-B", branch, *filter(None, [start]))
            return
        if start is None:
            raise HiveError("the remote has no commits, and a worktree needs one", "push one, or use a full clone")
        async with self._bare_locks[repository.folder]:
            await repository.run(
                "worktree", "add", "--quiet", "--no-checkout", "--no-track", "-b", branch, str(clone.folder), start
            )
        await furnish(clone, likeness)
        await clone.run("reset", "--quiet", "--hard", "--no-recurse-submodules")

    async def reset(self, clone: Repository) -> None:
        """Leave what the remote gave, and nothing of the last use: no file, branch, stash, hook or setting."""
        path = clone.folder
        for name in await submodules.paths_in(clone):  # which `git clean` passes over
            if (path / name).parent.resolve().is_relative_to(path):
                await self._erase(path / name)
        for entry in (path / ".git").iterdir():
            if entry.name not in _KEPT_IN_GIT:
                await self._erase(entry)
        shutil.copyfile(path / ".git" / _FIRST_CONFIG, path / ".git/config")
        if start := await clone.commit_of("origin/HEAD") or await clone.commit_of("HEAD"):
            await clone.run("checkout", "--quiet", "--force", "--detach", start)
        refs = (await clone.run("for-each-ref", "--format=%(refname)")).splitlines()
        doomed = "".join(f"delete {ref}\n" for ref in refs if not ref.startswith("refs/remotes/origin/"))
        await clone.run("update-ref", "--no-deref", "--stdin", stdin=doomed)
        if re.search(r"(^|\0)[a-zS] ", await clone.run("ls-files", "-z", "-v")):
            await clone.run("read-tree", "HEAD")  # This forgets which files were to be left unchecked.
        await clone.run("reset", "--quiet", "--hard")
        await clone.run("clean", "-ffdxq")
        await self._erase(path / ".git/logs")
        await clone.run("reflog", "expire", "--expire=all", "--all")  # a reftable keeps its logs within
        await clone.run("prune", "--expire=now")

    async def drop_what_tools_made(self, clone: Repository) -> None:
        for name in await ignored_in(clone):
            if is_tools(clone.folder / name):
                await self._erase(clone.folder / name)

    async def move(self, session: Session, url: str, source: Path, target: Path) -> None:
        target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        links = await submodules.outside_links(source)
        await trio.to_thread.run_sync(shutil.move, source, target)
        await submodules.relink(target, links)
        if session.strategy == "worktree":
            await Repository(self._bare(url)).attempt("worktree", "repair", str(target))
        elif (target / ".git/worktrees").is_dir():  # someone's own, which point at the old place
            await Repository(target).attempt("worktree", "repair")

    async def remove(self, path: Path, url: str, branch: str | None) -> None:
        """`branch` is a worktree's own, which holds nothing that is not on the remote."""
        await self._erase(path)
        if (bare := self._bare(url)).exists():
            async with self._bare_locks[bare]:
                await (shared := Repository(bare)).attempt("worktree", "prune")
                if branch:
                    await shared.attempt("branch", "-D", "--", branch)
                    await shared.attempt("update-ref", "-d", private_ref(branch))

    async def _erase(self, path: Path) -> None:
        """Follows no link."""
        if not any(map(path.is_relative_to, (self._folder.home.path, self._folder.clones))) or ".." in path.parts:
            raise HiveError(f"{path} is not hive's, so it is left alone", "remove it yourself")
        if path.is_symlink() or path.is_file():
            path.unlink()
        elif path.exists():
            await trio.to_thread.run_sync(_remove_tree, path)

    def _bare(self, url: str) -> Path:
        return self._folder.path / "bare" / f"{hashlib.sha256(url.encode()).hexdigest()[:16]}.git"

    async def _clone(self, url: str, clone: Repository, *flags: str) -> None:
        parent, places = clone.at(clone.folder.parent), ("--", url, str(clone.folder))
        try:
            await parent.transfer(self._processes, "clone", "--progress", *flags, *places)
        except GitError:
            if not Path(url).is_dir():
                raise
            # git copies a folder file by file, which fails if someone pushes to it meanwhile.
            await parent.transfer(self._processes, "clone", "--progress", "--no-local", *flags, *places)

    async def _clone_bare(self, url: str, bare: Repository, flags: list[str]) -> None:
        """Clone under another name until the clone is whole.

        Unlike `git init`, this takes the remote's kind of hash.
        """
        scratch, parent = bare.at(bare.folder.with_suffix(".new.git")), bare.at(bare.folder.parent)
        await self._erase(scratch.folder)
        parent.folder.mkdir(parents=True, exist_ok=True)
        try:
            tracking = "--config=remote.origin.fetch=+refs/heads/*:refs/remotes/origin/*"
            naming = "--config=clone.defaultRemoteName=origin"
            await self._clone(url, scratch, "--bare", naming, tracking, *flags)
            if await scratch.attempt("rev-parse", "--verify", "-q", "HEAD") and (
                default := await scratch.attempt("symbolic-ref", "--short", "HEAD")
            ):
                await scratch.run("symbolic-ref", "refs/remotes/origin/HEAD", f"refs/remotes/origin/{default}")
            branches = (await scratch.run("for-each-ref", "--format=%(refname)", "refs/heads")).splitlines()
            await scratch.run("update-ref", "--stdin", stdin="".join(f"delete {ref}\n" for ref in branches))
            scratch.folder.rename(bare.folder)
        finally:
            shutil.rmtree(scratch.folder, ignore_errors=True)

    async def _refresh(self, repository: Repository, url: str) -> list[str]:
        try:
            await self._fetcher.remotes(repository, url)
        except GitError:
            return [_OFFLINE]
        return []


def _remove_tree(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    if path.exists():  # some tools make their caches read-only
        for folder in (path, *path.rglob("*")):
            if folder.is_dir() and not folder.is_symlink():
                folder.chmod(0o700)
        shutil.rmtree(path)


def damage(path: Path) -> str | None:
    """What is plainly wrong with a clone. This looks at files only, so it is cheap and works offline."""
    if not path.is_dir():
        return "its folder is missing"
    try:
        own, common = git_folder(path), common_folder(path)
        head = (own / "HEAD").read_bytes().strip()
    except (OSError, ValueError):
        return "its repository is missing"
    is_whole = (common / "objects").is_dir() and (common / "refs").is_dir()
    return (
        None if is_whole and (head.startswith(b"ref: refs/") or len(head) in (40, 64)) else "its repository is broken"
    )
