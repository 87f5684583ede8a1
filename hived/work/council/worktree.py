"""Measuring a working tree with git, through an index and an object store of the run's own."""

from collections.abc import Collection
from pathlib import Path

from msgspec import Struct

from hive_protocol.projections.runs import GuardedStep
from hived.api.errors import HiveError
from hived.base.git.command import attempt, git


class Baseline(Struct, frozen=True):
    """A repository, as a run found it."""

    top: str
    objects: str
    head: str
    refs: dict[str, str]
    stashes: list[str]


async def baseline(folder: Path) -> Baseline:
    if (top := await attempt(folder, "rev-parse", "--show-toplevel")) is None:
        raise HiveError(f"{folder} is not in a git repository", "the council measures changes with git: run `git init`")
    lines = (await git(folder, "for-each-ref", "--format=%(refname) %(objectname)")).splitlines()
    return Baseline(
        top=top,
        objects=await git(folder, "rev-parse", "--path-format=absolute", "--git-path", "objects"),
        head=await attempt(folder, "rev-parse", "--verify", "-q", "HEAD") or "",
        refs=dict(line.split(" ") for line in lines if not line.startswith("refs/stash ")),
        stashes=(await git(folder, "stash", "list", "--format=%H")).split(),
    )


class Worktree:
    def __init__(self, start: Baseline, store: Path) -> None:
        self._start = start
        self._top = Path(start.top)
        self._index = store / "index"
        (store / "objects").mkdir(parents=True, exist_ok=True)
        self._env = {
            "GIT_INDEX_FILE": str(self._index),
            "GIT_OBJECT_DIRECTORY": str(store / "objects"),
            "GIT_ALTERNATE_OBJECT_DIRECTORIES": '"' + start.objects.replace("\\", "\\\\").replace('"', '\\"') + '"',
        }

    async def hash(self, leftovers: Collection[str] = ()) -> str:
        """Of every file that git does not ignore, but for what the checks left lying about."""
        self._index.with_suffix(".lock").unlink(missing_ok=True)  # a crash's, since one task measures at a time
        if not self._index.exists() and self._start.head:
            await self._git("read-tree", self._start.head)
        await self._git("add", "--all")
        if leftovers:
            await self._git("update-index", "--force-remove", "-z", "--stdin", stdin="\0".join(leftovers))
        return await self._git("write-tree")

    async def changed(self, old: str, new: str, *, only_added: bool = False) -> list[str]:
        flags = ["--diff-filter=A"] * only_added
        names = await self._git("diff-tree", "-r", "-z", "--name-only", "--no-renames", *flags, old, new)
        return [name for name in names.split("\0") if name]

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
        if now.head and await git(self._top, "rev-list", "-1", "--ignore-missing", "--stdin", *tips, stdin=known):
            taken["commit"] = "a commit was made"
        for name in (name for name in moved if name.startswith("refs/remotes/")):
            if "push" in (await attempt(self._top, "reflog", "-1", "--format=%gs", name) or ""):
                taken["push"] = f"{name.removeprefix('refs/remotes/')} was pushed"
        gone = [name for name in was.refs.keys() - now.refs.keys() if not name.startswith("refs/remotes/")]
        if gone or set(was.stashes) - set(now.stashes):
            taken["destroy"] = f"{min(gone, default='a stash')} was deleted"
        elif was.head and await attempt(self._top, "merge-base", "--is-ancestor", was.head, "HEAD") is None:
            taken["destroy"] = "HEAD was moved off the commit that the run started from"
        return taken

    async def _git(self, *words: str, stdin: str = "") -> str:
        return await git(self._top, *words, env=self._env, stdin=stdin)
