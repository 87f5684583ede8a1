"""The work in a session that exists nowhere else."""

import hashlib
import re
from pathlib import Path

from hive_protocol.projections.sessions import Session
from hived.core.git import attempt, git
from hived.core.wording import counted
from hived.features.sessions.store import SessionRecord

_NAMED = 10


def digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else ""


async def unsaved(session: Session, place: SessionRecord, path: Path) -> list[str]:
    """A phrase for each kind that there is. Raises GitError if the repository cannot say."""
    files = [name for name in await _files(path) if name not in place.copied]
    files += [name for name, copied in place.copied.items() if digest(path / name) not in (copied, "")]
    stashes = (await git(path, "stash", "list", "--format=%gs")).splitlines()
    tips = ["--exclude=refs/stash", "--all"]
    if session.strategy == "worktree":
        # Branches and stashes are shared with the other worktrees, so count those that this one has been on.
        moves = await attempt(path, "reflog", "--format=%gs") or ""
        visited = {place.branch, session.branch, *re.findall(r"^checkout: moving from \S+ to (\S+)$", moves, re.M)}
        branches = (await git(path, "for-each-ref", "--format=%(refname:short)", "refs/heads")).splitlines()
        tips = ["HEAD", *(f"refs/heads/{name}" for name in branches if name in visited)]
        stashes = [s for s in stashes if re.sub(r"^(WIP on|On) (.*?):.*", r"\2", s) in {*visited, "(no branch)"}]
    else:
        for other in re.findall("^worktree (.*)$", await git(path, "worktree", "list", "--porcelain"), re.M)[1:]:
            if Path(other).is_dir():
                files += [f"{other}/{name}" for name in await _files(Path(other))]
    commits = await _commits(path, tips, place.tagged)
    if (path / ".gitmodules").exists():
        listing = "git log --format='%h %s' --branches HEAD --not --remotes --tags; git stash list"
        commits += (await git(path, "submodule", "--quiet", "foreach", "--recursive", listing)).splitlines()
    kinds = {
        counted(len(files), "uncommitted or untracked file"): files,
        f"{len(stashes)} stash{'es' * (len(stashes) != 1)}": stashes,
        f"{counted(len(commits), 'commit')} on no remote": commits,
    }
    return [
        f"{title} ({', '.join(items[:_NAMED])}{', ...' * (len(items) > _NAMED)})"
        for title, items in kinds.items()
        if items
    ]


async def tagged_only(path: Path) -> tuple[str, ...]:
    return tuple((await git(path, "rev-list", "--max-count=1000", "--tags", "--not", "--remotes")).split())


async def _files(path: Path) -> list[str]:
    flags = ("--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules=none")
    files = [entry[3:] for entry in (await git(path, "status", *flags)).split("\0") if entry]
    # Status passes over what is marked assume-unchanged or skip-worktree.
    listing = await git(path, "ls-files", "-z", "-v", "--stage")
    for stored, name in re.findall(r"(?:^|\0)[Ssh] 100\d+ (\w+) \d\t([^\0]+)", listing):
        if (path / name).is_file() and await git(path, "hash-object", "--", name) != stored:
            files.append(name)
    return files


async def _commits(path: Path, tips: list[str], known: tuple[str, ...]) -> list[str]:
    words = (
        "log",
        "--ignore-missing",
        "--source",
        "--format=%h %s on %S",
        "--stdin",
        *tips,
        "--not",
        "--remotes",
        "--",
    )
    log = await git(path, *words, stdin="".join(f"^{commit}\n" for commit in known))
    return [line.replace(" on refs/heads/", " on branch ") for line in log.splitlines()]
