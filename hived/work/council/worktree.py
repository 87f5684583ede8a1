"""Measuring a working tree with git, through an index and an object store of the run's own."""

from collections.abc import Collection
from pathlib import Path

from msgspec import Struct

from hive_protocol.projections.runs import GuardedStep
from hived.api.errors import HiveError
from hived.base.git.repository import Repository


class Baseline(Struct, frozen=True):
    """A repository, as a run found it."""

    top: str
    head: str
    refs: dict[str, str]
    stashes: list[str]


async def baseline(folder: Path) -> Baseline:
    repository = Repository(folder)
    if (top := await repository.top()) is None:
        raise HiveError(f"{folder} is not in a git repository", "the council measures changes with git: run `git init`")
    lines = (await repository.run("for-each-ref", "--format=%(refname) %(objectname)")).splitlines()
    return Baseline(
        top=top,
        head=await repository.commit_of("HEAD") or "",
        refs=dict(line.split(" ") for line in lines if not line.startswith("refs/stash ")),
        stashes=(await repository.run("stash", "list", "--format=%H")).split(),
    )


class Worktree:
    def __init__(self, start: Baseline, store: Path) -> None:
        self._start = start
        self._top = Path(start.top)
        self._store = store
        self._repository = Repository(self._top)

    async def hash(self, leftovers: Collection[str] = ()) -> str:
        """The tree of every file that git does not ignore, but for what the checks left lying about."""
        own = await self._repository.apart(self._store)
        (self._store / "index.lock").unlink(missing_ok=True)  # It is a crash's, since one task measures at a time.
        if not (self._store / "index").exists() and self._start.head:
            await own.run("read-tree", self._start.head)
        if leftovers:
            await own.run("update-index", "--force-remove", "-z", "--stdin", stdin="\0".join(leftovers))
        return await own.snapshot(leftovers)

    async def changed(self, old: str, new: str, *, only_added: bool = False) -> list[str]:
        flags = ["--diff-filter=A"] if only_added else []
        own = await self._repository.apart(self._store)
        return await own.names("diff-tree", "-r", "-z", "--name-only", "--no-renames", *flags, old, new)

    def count_lines(self, name: str) -> int | None:
        try:
            path = (self._top / name).resolve()
            if not path.is_relative_to(self._top) or not path.is_file():
                return None
            with path.open("rb") as file:
                return sum(1 for _ in file)
        except (OSError, ValueError):
            return None

    async def steps_taken(self) -> dict[GuardedStep, str]:
        """What has been done to the repository that needs a person's say."""
        was, now, taken = self._start, await baseline(self._top), dict[GuardedStep, str]()
        moved = [name for name, id in now.refs.items() if was.refs.get(name) != id]
        known = "".join(f"^{id}\n" for id in {*was.refs.values(), was.head} if id)
        tips = [
            now.head,
            *(now.refs[name] for name in moved if name.startswith("refs/heads/") and name not in was.refs),
        ]
        if now.head and await self._repository.run("rev-list", "-1", "--ignore-missing", "--stdin", *tips, stdin=known):
            taken["commit"] = "a commit was made"
        for name in (name for name in moved if name.startswith("refs/remotes/")):
            if "push" in (await self._repository.attempt("reflog", "-1", "--format=%gs", name) or ""):
                taken["push"] = f"{name.removeprefix('refs/remotes/')} was pushed"
        gone = [name for name in was.refs.keys() - now.refs.keys() if not name.startswith("refs/remotes/")]
        if gone or set(was.stashes) - set(now.stashes):
            taken["destroy"] = f"{min(gone, default='a stash')} was deleted"
        elif was.head and not await self._repository.is_ancestor(was.head, "HEAD"):
            taken["destroy"] = "HEAD was moved off the commit that the run started from"
        return taken
