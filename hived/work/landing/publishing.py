"""Moving a branch elsewhere to a commit, never by force, and finding out whether that happened."""

from pathlib import Path

import trio

from hived.base.git.command import GitError
from hived.base.git.repository import Repository
from hived.base.processes import Processes
from hived.work.landing.combining import require_room
from hived.work.landing.committing import branch_at_rest
from hived.work.landing.job import Job
from hived.work.landing.journal import Destination

_FETCH = ("fetch", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head")
_OBJECTS_A_PUSH = 500


async def publish(job: Job, commit: str, to: Destination, lfs_objects: list[str]) -> None:
    # The hook that uploads these may be missing, and the clone that holds them is about to be reset.
    for start in range(0, len(lfs_objects), _OBJECTS_A_PUSH):
        remote, batch = Path(to.source).as_uri() if to.is_local else to.source, lfs_objects[start:][:_OBJECTS_A_PUSH]
        await job.clone.transfer(job.processes, "lfs", "push", "--object-id", remote, *batch)
    refspec = f"{commit}:refs/heads/{to.branch}"
    if not to.is_local:
        flags = ("--no-follow-tags", "--recurse-submodules=check")
        await job.clone.transfer(job.processes, "push", *flags, "--", to.source, refspec)
        return
    # The work may itself bring a hook into the checkout, as with husky, and the merge would run that.
    if await (there := job.unhooked.at(to.source)).branch() != to.branch:
        await there.run(*_FETCH, "--", str(job.clone.folder), refspec)
    else:
        await branch_at_rest(there)
        await there.run(*_FETCH, "--", str(job.clone.folder), commit)
        if await there.commit_of("HEAD"):
            await require_room(there, "HEAD", commit)
        # No kill of the daemon ends this git, so the person's checkout is never left half way.
        with trio.CancelScope(shield=True):
            await there.run("merge", "--quiet", "--ff-only", "--no-autostash", commit)


async def has_arrived(processes: Processes, clone: Repository, commit: str, to: Destination) -> bool:
    """Raises GitError if it cannot look."""
    ref = f"refs/heads/{to.branch}"
    if to.is_local:
        return await clone.at(to.source).is_ancestor(commit, ref)
    tracking = f"refs/remotes/{to.source}/{to.branch}"
    try:
        await clone.transfer(processes, *_FETCH, "--", to.source, f"+{ref}:{tracking}")
    except GitError as error:
        if "couldn't find remote ref" in error.message:
            return False
        raise
    return await clone.is_ancestor(commit, tracking)
