"""Committing what a session has left uncommitted."""

from hived.api.errors import HiveError
from hived.base.git.command import GitError
from hived.base.git.names import git_folder
from hived.base.git.repository import Repository
from hived.base.wording import listed
from hived.work.landing import vetting
from hived.work.landing.job import Job, WorkError
from hived.work.sessions.changes import Uncommitted
from hived.work.sessions.unsaved import changed_files

_UNFINISHED = ("rebase-merge", "rebase-apply", "MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD")


async def branch_at_rest(clone: Repository) -> str:
    """The branch that a repository is on. Raises unless it is at rest there."""
    own = git_folder(clone.folder)
    if any((own / mark).exists() for mark in _UNFINISHED) or await clone.run("ls-files", "--unmerged"):
        raise WorkError(
            "a merge or a rebase is unfinished",
            f"finish or abort it in {clone.folder}",
            "Resolve what is left of it, and run `git add` and `git commit`.",
        )
    if (branch := await clone.branch()) is None:
        raise HiveError("the session is on no branch", f"run `git switch -c NAME` in {clone.folder}")
    return branch


async def commit_leftovers(job: Job, files: Uncommitted, message: str, *, may_amend: bool = False) -> None:
    """Afterwards the working tree differs from the commit only in the files that are set aside."""
    if nested := [name for name in files.untracked if name.endswith("/")]:
        task = "If its files belong to this repository, delete the .git in it. Otherwise move it out."
        raise WorkError(f"{nested[0]} is a repository of its own", "make it a submodule, or move it out", task)
    if names := files.tracked + files.untracked:
        clone = job.insisting_on((await vetting.require_filters(job, names, await job.head())).values())
        await vetting.require_no_markers(job, names, await job.head())
        if staged := [name for name, is_tracked in files.set_aside.items() if is_tracked]:
            await job.clone.run("reset", "--quiet", "--", *(f":(literal){name}" for name in staged))
        if await clone.snapshot(files.set_aside) != await job.clone.attempt("rev-parse", "HEAD^{tree}"):
            await commit(job, None if may_amend and await _is_earlier_attempt(job, message) else message)
    if stray := [name for name in await changed_files(job.clone) if name not in files.set_aside]:
        raise WorkError(
            f"{listed(stray)} cannot be committed here",
            "commit and push inside a submodule, or undo the change",
            "Commit it where it belongs, or undo it.",
        )


async def _is_earlier_attempt(job: Job, message: str) -> bool:
    """Whether the last commit is one of the same leftovers, which has not left the session."""
    words = ("log", "--no-show-signature", "--no-merges", "--format=%H %s", "HEAD", "--not", "--remotes")
    own = await job.clone.attempt(*words, *filter(None, [job.place.start]), "--") or ""
    return own.partition("\n")[0] == f"{await job.head()} {message.splitlines()[0]}"


async def commit(job: Job, message: str | None) -> None:
    """Commit the index as the person would, with their hooks and their signature. With no message, amend."""
    (file := git_folder(job.clone.folder) / "HIVE_MESSAGE").write_text(f"{message}\n", "utf-8", "surrogateescape")
    flags = ["--amend", "--no-edit", "--allow-empty"] if message is None else [f"--file={file}"]
    try:
        await job.clone.transfer(job.processes, "commit", "--quiet", "--cleanup=whitespace", *flags)
    except GitError as error:
        raise WorkError(
            error.message, f"put that right in {job.clone.folder}", "Put that right, and commit."
        ) from error
