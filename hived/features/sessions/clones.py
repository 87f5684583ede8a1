"""Making, resetting and removing the repositories of sessions. All of them lie in hive's own folders."""

import hashlib
import shutil
from collections import defaultdict
from pathlib import Path

import trio

from hive_protocol.projections.sessions import Session
from hived.api.errors import HiveError
from hived.core.device.device import Device
from hived.core.git import GitCaller, GitError, attempt, git, transfer
from hived.core.repositories import git_folder

_FIRST_CONFIG = "hive-config"
_KEPT_IN_GIT = ("HEAD", "index", "objects", "refs", "packed-refs", "shallow", "lfs", "reftable", _FIRST_CONFIG)
_OFFLINE = "the remote could not be reached, so this starts from what was last fetched"


class Clones:
    def __init__(self, device: Device) -> None:
        self._folder = device.folder
        self._processes = device.processes
        self._bare_locks: dict[Path, trio.Lock] = defaultdict(trio.Lock)

    async def clone(self, url: str, path: Path, branch: str, base: str | None, caller: GitCaller) -> list[str]:
        words = ["clone", "--progress", "--no-checkout", "--origin=origin", "--", url, str(path)]
        await transfer(self._processes, path.parent, words, caller)
        shutil.copyfile(path / ".git/config", path / ".git" / _FIRST_CONFIG)
        await self._start_branch(path, branch, base)
        return []

    async def reuse(self, path: Path, branch: str, base: str | None, caller: GitCaller) -> list[str]:
        notes = await self._refresh(path, caller)
        await self._start_branch(path, branch, base)
        return notes

    async def add_worktree(self, url: str, path: Path, branch: str, base: str | None, caller: GitCaller) -> list[str]:
        bare = self._bare(url)
        async with self._bare_locks[bare]:
            if bare.exists():
                notes = await self._refresh(bare, caller)
            else:
                notes = []
                await self._clone_bare(url, bare, caller)
            if (start := await _start(bare, base)) is None:
                raise HiveError("the remote has no commits, and a worktree needs one", "push one, or use a full clone")
            await git(bare, "worktree", "add", "--quiet", "--no-track", "-b", branch, str(path), start)
        return notes

    async def reset(self, path: Path) -> None:
        """Leave what the remote gave, and nothing of the last use: no file, branch, stash, hook or setting."""
        for entry in (path / ".git").iterdir():
            if entry.name not in _KEPT_IN_GIT:
                await self._erase(entry)
        shutil.copyfile(path / ".git" / _FIRST_CONFIG, path / ".git/config")
        if start := await _start(path, None):
            await git(path, "checkout", "--quiet", "--force", "--detach", start)
        refs = (await git(path, "for-each-ref", "--format=%(refname)")).splitlines()
        doomed = "".join(f"delete {ref}\n" for ref in refs if not ref.startswith("refs/remotes/origin/"))
        await git(path, "update-ref", "--no-deref", "--stdin", stdin=doomed)
        await git(path, "read-tree", "HEAD")  # forgets which files were to be left unchecked
        await git(path, "reset", "--quiet", "--hard")
        await git(path, "clean", "-ffdxq")
        await self._erase(path / ".git/logs")
        await git(path, "reflog", "expire", "--expire=all", "--all")  # a reftable keeps its logs within
        await git(path, "prune", "--expire=now")

    async def move(self, session: Session, url: str, source: Path, target: Path) -> None:
        target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        await trio.to_thread.run_sync(shutil.move, source, target)
        if session.strategy == "worktree":
            await attempt(self._bare(url), "worktree", "repair", str(target))
        elif (target / ".git/worktrees").is_dir():  # someone's own, which point at the old place
            await attempt(target, "worktree", "repair")

    async def remove(self, path: Path, url: str, branch: str | None) -> None:
        """`branch` is a worktree's own, which holds nothing that is not on the remote."""
        await self._erase(path)
        if (bare := self._bare(url)).exists():
            async with self._bare_locks[bare]:
                await attempt(bare, "worktree", "prune")
                if branch:
                    await attempt(bare, "branch", "-D", "--", branch)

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

    async def _clone_bare(self, url: str, bare: Path, caller: GitCaller) -> None:
        """Under another name until it is whole. Cloned, so that it takes the remote's kind of hash."""
        scratch = bare.with_suffix(".new.git")
        await self._erase(scratch)
        bare.parent.mkdir(parents=True, exist_ok=True)
        try:
            tracking = "--config=remote.origin.fetch=+refs/heads/*:refs/remotes/origin/*"
            naming = "--config=clone.defaultRemoteName=origin"
            words = ["clone", "--progress", "--bare", naming, tracking, "--", url, str(scratch)]
            await transfer(self._processes, bare.parent, words, caller)
            if await attempt(scratch, "rev-parse", "--verify", "-q", "HEAD") and (
                default := await attempt(scratch, "symbolic-ref", "--short", "HEAD")
            ):
                await git(scratch, "symbolic-ref", "refs/remotes/origin/HEAD", f"refs/remotes/origin/{default}")
            branches = (await git(scratch, "for-each-ref", "--format=%(refname)", "refs/heads")).splitlines()
            await git(scratch, "update-ref", "--stdin", stdin="".join(f"delete {ref}\n" for ref in branches))
            scratch.rename(bare)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)

    async def _refresh(self, repository: Path, caller: GitCaller) -> list[str]:
        try:
            await transfer(self._processes, repository, ["fetch", "--progress", "origin"], caller)
        except GitError:
            return [_OFFLINE]
        return []

    async def _start_branch(self, path: Path, branch: str, base: str | None) -> None:
        start = await _start(path, base)
        await git(path, "checkout", "--quiet", "--force", "--no-track", "-b", branch, *filter(None, [start]))


async def _start(repository: Path, base: str | None) -> str | None:
    """The commit to branch from. None for an empty repository."""
    for name in (f"origin/{base}", base) if base else ("origin/HEAD", "HEAD"):
        if commit := await attempt(repository, "rev-parse", "--verify", "-q", "--end-of-options", f"{name}^{{commit}}"):
            return commit
    if base:
        raise HiveError(f"the remote has no branch {base}", "push it first, or name another with --base")
    return None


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
        own = git_folder(path)
        common = own / (own / "commondir").read_text("utf-8").strip() if (own / "commondir").exists() else own
        head = (own / "HEAD").read_bytes().strip()
    except (OSError, ValueError):
        return "its repository is missing"
    is_whole = (common / "objects").is_dir() and (common / "refs").is_dir()
    return (
        None if is_whole and (head.startswith(b"ref: refs/") or len(head) in (40, 64)) else "its repository is broken"
    )
