"""The work in a session that exists nowhere else."""

import itertools
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import trio

from hive_protocol.projections.sessions import Session
from hived.base.git.names import git_folder
from hived.base.git.repository import Repository
from hived.base.wording import counted
from hived.work.sessions import submodules
from hived.work.sessions.bases import base_of, is_merged, merging_into
from hived.work.sessions.ignored import own_ignored
from hived.work.sessions.store import SessionRecord, digest

_NAMED = 10
_FORMAT = "--format=%h %s on %S"


class Unsaved(NamedTuple):
    files: list[str]
    stashes: list[str]
    commits: list[str]
    is_guess: bool = False
    """The remote could not be asked, so only what its base was last seen to hold counts as saved."""
    is_broken: bool = False
    extras: Sequence[str] = ()
    """These exist only here too, but keep no session from ending: they go into a rescue copy unasked."""

    def phrases(self) -> list[str]:
        """One for each kind that there is."""
        if self.is_broken:
            return ["a broken repository, so hive cannot tell whether its files are saved"]
        where = "that may be on no remote, as hive could not look" if self.is_guess else "on no remote"
        kinds = {
            counted(len(self.files), "uncommitted or untracked file"): self.files,
            f"{len(self.stashes)} stash{('es' if len(self.stashes) != 1 else '')}": self.stashes,
            f"{counted(len(self.commits), 'commit')} {where}": self.commits,
        }
        return [
            f"{title} ({', '.join(items[:_NAMED])}{(', ...' if len(items) > _NAMED else '')})"
            for title, items in kinds.items()
            if items
        ]


async def unsaved(
    session: Session, place: SessionRecord, clone: Repository, look: Callable[[], Awaitable[bool]]
) -> Unsaved:
    """`look` refreshes the picture of the remote, if it can. Raises GitError if the repository cannot say."""
    files = await trio.to_thread.run_sync(_own_files, place, clone.folder, await changed_files(clone))
    stashes = (await clone.run("stash", "list", "--format=%gs")).splitlines()
    tips = ["--exclude=refs/stash", "--exclude=refs/remotes/*", "--exclude=refs/hive/*", "--all"]
    if session.strategy == "worktree":
        # Branches and stashes are shared with the other worktrees, so count those that this one has been on.
        moves = await clone.attempt("reflog", "--format=%gs") or ""
        visited = {place.branch, session.branch, *re.findall(r"^checkout: moving from \S+ to (\S+)$", moves, re.M)}
        branches = (await clone.run("for-each-ref", "--format=%(refname:short)", "refs/heads")).splitlines()
        tips = ["HEAD", *(f"refs/heads/{name}" for name in branches if name in visited)]
        stashes = [s for s in stashes if re.sub(r"^(WIP on|On) (.*?):.*", r"\2", s) in {*visited, "(no branch)"}]
    else:
        for other in re.findall("^worktree (.*)$", await clone.run("worktree", "list", "--porcelain"), re.M)[1:]:
            if Path(other).is_dir():
                files += [f"{other}/{name}" for name in await changed_files(clone.at(other))]
    commits, known, is_guess = [], [*place.tagged, *filter(None, [place.start])], False
    if await _log(clone, ["-1", *tips], known):
        is_guess = not await look()
        bases = [*{(await base_of(place, clone)).ref, await merging_into(place, clone)}, "refs/remotes/origin/HEAD"]
        commits = await _unmerged(
            place, clone, [*tips, *([] if is_guess else ["--not", "--remotes"])], known + bases, bases
        )
    commits += await _in_submodules(clone, place.tagged)
    return Unsaved(files, stashes, commits, is_guess, extras=[] if place.is_spare else await extras_of(place, clone))


async def extras_of(place: SessionRecord, clone: Repository) -> list[str]:
    return [
        *await own_ignored(place, clone),
        *(f"the commits up to {id[:10]}, from before a squash" for id in place.squashed),
        *(f"the commits up to {id[:10]}, which are on no branch" for id in await _left_detached(clone)),
    ]


async def _left_detached(clone: Repository) -> list[str]:
    """The commits that were made on a detached HEAD, and then left for a branch."""
    moves = [line.partition(" ")[::2] for line in (await clone.attempt("reflog", "--format=%H %gs") or "").splitlines()]
    return [
        id
        for (now, leaving), (id, making) in itertools.pairwise(moves)
        if now != id and leaving.startswith(f"checkout: moving from {id} ") and making.startswith("commit: ")
        if await clone.attempt("rev-list", "-1", id, "--not", "--branches", "--remotes")
    ]


async def given_commits(clone: Repository) -> tuple[str, ...]:
    """The tips of all that a new session starts with, which are not its work whatever becomes of the remote."""
    refs = (
        await clone.run("for-each-ref", "--format=%(objectname)", "refs/heads")
        if (clone.folder / ".git").is_dir()
        else ""
    )
    tagged = await clone.run("rev-list", "--max-count=1000", "--tags", "--not", "--remotes")
    inner = await submodules.filled(clone) if (clone.folder / ".gitmodules").exists() else []
    tips = [await one.run("rev-list", "--max-count=1000", "--all", "--not", "--remotes") for one in inner]
    return tuple(set(" ".join([refs, tagged, *tips]).split()))


async def changed_files(clone: Repository) -> list[str]:
    """The files that differ from the commit, also those that `git status` passes over."""
    files, listing = list(await clone.status()), await clone.run("ls-files", "-z", "-v", "--stage")
    # These are marked assume-unchanged or skip-worktree.
    for stored, name in re.findall(r"(?:^|\0)[Ssh] 100\d+ (\w+) \d\t([^\0]+)", listing):
        if (clone.folder / name).is_file() and await clone.run("hash-object", "--", name) != stored:
            files.append(name)
    for name in re.findall(r"(?:^|\0)\w 160000 \w+ \d\t([^\0]+)", listing):
        inner = clone.folder / name
        below = (
            await changed_files(clone.at(inner))
            if (inner / ".git").exists()
            else await trio.to_thread.run_sync(_all_in, inner)
        )
        files += [f"{name}/{one}" for one in below]
    return files


def _all_in(folder: Path) -> list[str]:
    return [str(file.relative_to(folder)) for file in folder.rglob("*") if file.is_symlink() or not file.is_dir()]


def _own_files(place: SessionRecord, top: Path, changed: Sequence[str]) -> list[str]:
    """A file that a rule copied or a check made is the session's own only once it has changed."""
    made = place.leftovers | place.copied
    own = [name for name in changed if name not in made]
    return own + [
        name
        for name in made
        if (name in place.copied or name in changed) and digest(top / name) not in (made[name], "")
    ]


async def _unmerged(
    place: SessionRecord, clone: Repository, tips: list[str], known: list[str], bases: list[str]
) -> list[str]:
    graph = [line.split() for line in await _log(clone, tips, known, "--format=%H %P")]
    for head in {line[0] for line in graph} - {parent for line in graph for parent in line[1:]}:
        if any([await is_merged(clone, head, base) for base in bases]) or await _is_in_checkout(place, clone, head):
            known = [*known, head]
    return await _log(clone, tips, known) if graph else []


async def _is_in_checkout(place: SessionRecord, clone: Repository, head: str) -> bool:
    """Whether the person has taken a commit into their own checkout, as it is or squashed."""
    checkout = clone.at(place.project)
    if await checkout.attempt("for-each-ref", "--count=1", "--contains", head, "refs/heads", "refs/tags"):
        return True
    if not (top := await checkout.top()) or not (theirs := await checkout.commit_of("HEAD")):
        return False
    await clone.attempt("fetch", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head", "--", top, theirs)
    return await is_merged(clone, head, theirs)


async def _in_submodules(clone: Repository, known: Sequence[str]) -> list[str]:
    """Their commits and stashes."""
    folders = {git_folder(inner.folder).resolve() for inner in await submodules.filled(clone)}
    folders |= await trio.to_thread.run_sync(lambda: set(submodules.stored_in(git_folder(clone.folder).resolve())))
    found = []
    for own in sorted(folders):
        env = {"GIT_DIR": str(own), "GIT_WORK_TREE": str(own)}
        found += [
            f"{line} in {own.name}" for line in await _log(clone, ["--all", "--not", "--remotes"], known, env=env)
        ]
    return found


async def _log(
    clone: Repository, tips: list[str], known: Sequence[str], shape: str = _FORMAT, env: Mapping[str, str] = {}
) -> list[str]:
    words = ("log", "--ignore-missing", "--no-show-signature", "--source", shape, "--stdin", *tips, "--")
    log = await clone.run(*words, env=env, stdin="".join(f"^{commit}\n" for commit in known))
    return [line.replace(" on refs/heads/", " on branch ") for line in log.splitlines()]
