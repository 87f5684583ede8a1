"""Putting a session's work on top of its base, so that the tree is the one that `git merge` gives.

The work is done on a detached HEAD, and the branch moves only once it is whole. A rebase keeps the history straight,
but drops what a merge commit changed and can come out differently, so it is used only where its tree is the merge's.
"""

from collections.abc import Collection
from pathlib import PurePath

from hived.api.errors import HiveError
from hived.base.git.command import GitError
from hived.base.git.repository import Repository
from hived.base.wording import listed
from hived.work.landing.committing import commit
from hived.work.landing.job import Job, WorkError, since
from hived.work.sessions import submodules
from hived.work.sessions.bases import Base
from hived.work.sessions.ignored import ignored_in


async def combine(job: Job, base: Base, tip: str, given: str | None) -> None:
    """`given` is a commit of an earlier base that this one lacks. Only the work since then is taken."""
    git, head = job.unhooked, await job.head()
    if not given and await git.is_ancestor(tip, head):
        return
    tree = await _merged_tree(job, base, tip, given)
    is_straight = not await git.run("rev-list", "--merges", "-1", head, *since(tip, given))
    if not (is_straight and await _rebased(job, head, tip, given) == tree):
        await git.run("checkout", "--quiet", "--force", "--detach", tip)
        if given:
            await git.run("read-tree", "--reset", "-u", tree)
            await commit(job, await squashed_message(job, head, [tip, given], ""))
            await note_squash(job, head, [tip, given])
        else:
            await git.run("merge", "--quiet", "--no-ff", "--no-commit", "--no-autostash", head)
            await commit(job, f"Merge {job.name} into {base.name}")
    await git.run("checkout", "--quiet", "-B", job.branch)
    await update_submodules(job)


async def _merged_tree(job: Job, base: Base, tip: str, given: str | None) -> str:
    git, head = job.unhooked, await job.head()
    if given:
        change = await git.run("commit-tree", "--no-gpg-sign", "-p", given, "-m", job.name, f"{head}^{{tree}}")
        words = ["cherry-pick", "--no-commit", change]
    else:
        words = ["merge", "--quiet", "--no-ff", "--no-commit", "--no-autostash", "--no-verify-signatures", head]
    await git.run("checkout", "--quiet", "--detach", tip)
    try:
        await git.run(*words)
    except GitError as error:
        names = await git.names("diff", "-z", "--name-only", "--diff-filter=U")
        if not names:
            odd = await git.names("diff-files", "-z", "--name-only")
            hint = (
                f"git takes {listed(odd)} for changed, as it does an empty file under a filter" if odd else error.hint
            )
            raise HiveError(f"git cannot merge it with {base.name}: {error.message}", hint) from error
        ref = base.ref.removeprefix("refs/remotes/")
        line = f"git rebase --onto {ref} {given[:12]}" if given else f"git merge {ref}"
        cause = f"it conflicts with {base.name} in {listed(names)}"
        raise WorkError(
            cause, f"run `{line}` in {git.folder}, and resolve it", f"Run `{line}`, resolve it, and commit."
        ) from error
    return await git.run("write-tree")


async def _rebased(job: Job, head: str, tip: str, given: str | None) -> str | None:
    """The tree that a rebase gives, if it goes through."""
    await job.unhooked.run("checkout", "--quiet", "--force", "--detach", head)
    flags = ("--quiet", "--no-autosquash", "--no-autostash", "--no-fork-point")
    try:
        await job.unhooked.transfer(job.processes, "rebase", *flags, "--onto", tip, given or tip)
    except GitError:
        await job.unhooked.attempt("rebase", "--abort")
        return None
    return await job.unhooked.run("rev-parse", "HEAD^{tree}")


async def update_submodules(job: Job) -> None:
    """The base may have moved them."""
    if (job.clone.folder / ".gitmodules").exists():
        for name in await submodules.paths_in(job.clone):
            if (job.clone.folder / name / ".git").exists():
                words = ("submodule", "update", "--checkout", "--recursive", "--", f":(literal){name}")
                await job.unhooked.transfer(job.processes, *words)


async def squash(job: Job, tip: str | None, subject: str) -> None:
    """Leave HEAD detached on one commit with the branch's files. The branch keeps its own commits."""
    head, git = await job.head(), job.unhooked
    message = await squashed_message(job, head, [tip], subject)
    if tip:
        await git.run("update-ref", "--no-deref", "HEAD", tip)
        await commit(job, message)
    else:
        signing = ["-S"] if job.likeness.value("commit.gpgsign") == "true" else []
        root = await git.run("commit-tree", *signing, f"{head}^{{tree}}", stdin=f"{message}\n")
        await git.run("update-ref", "--no-deref", "HEAD", root)


async def squashed_message(job: Job, head: str, known: list[str | None], subject: str) -> str:
    """Every commit's subject and body, and then each trailer once, with the other authors."""
    shape = "--format=%P%x00%s%x00%b%x00%(trailers:only,unfold)%x00%an <%ae>"
    fields = (
        await job.clone.run(
            "log", "--no-show-signature", "--topo-order", "--reverse", "-z", shape, head, *since(*known)
        )
    ).split("\0")
    person = (await job.clone.run("var", "GIT_AUTHOR_IDENT")).rsplit(" ", 2)[0]
    parts, trailers = [subject] if subject else [], []
    for parents, title, body, own, author in zip(*[iter(fields)] * 5, strict=False):
        trailers += [*own.splitlines(), *([f"Co-authored-by: {author}"] if author != person else [])]
        text = "\n".join(line for line in body.splitlines() if line not in own.splitlines()).strip()
        if text or (" " not in parents and title != subject):
            parts.append("\n\n".join(filter(None, [f"* {title}" if parts else title, text])))
    return "\n\n".join(filter(None, [*parts, "\n".join(dict.fromkeys(trailers))])) or job.name


async def note_squash(job: Job, head: str, known: list[str | None]) -> None:
    """Keep the commits behind a squash, if one of them holds a version of a file that a later one replaced."""
    words = ("log", "--no-show-signature", "--format=", "-z", "--name-only", "--no-renames", "-c", head, *since(*known))
    names = [name.lstrip("\n") for name in await job.clone.names(*words)]
    if len(names) != len(set(names)) and head not in job.place.squashed:
        await job.unhooked.run("update-ref", f"refs/hive/squashed-{head[:12]}", head)
        await job.store.update(job.id, squashed=(*job.place.squashed, head))


async def require_room(repository: Repository, old: str, new: str, but: Collection[str] = ()) -> None:
    """Raise if going from one commit to another would write over a file that git does not hold.

    git refuses that too, except for ignored files.
    """
    written = {
        PurePath(name) for name in await repository.names("diff", "-z", "--name-only", "--no-renames", f"{old}...{new}")
    }
    touched = written.union(*(path.parents for path in written))
    loose = [*await repository.status(), *await ignored_in(repository)] if written else []
    loose = [name for name in loose if name not in but]
    near = [name for name in loose if PurePath(name) in touched or not written.isdisjoint(PurePath(name).parents)]
    # An ignored folder may gain a file that git tracks, as long as none of its own has that name.
    names = [name for name in near if PurePath(name) in written or _collides(repository, name, written)]
    if names:
        raise HiveError(
            f"uncommitted work in {repository.folder} would be overwritten: {listed(names)}",
            "commit, move or undo that, and try again",
        )


def _collides(repository: Repository, name: str, written: set[PurePath]) -> bool:
    if not (repository.folder / name).is_dir() or not written.isdisjoint(PurePath(name).parents):
        return True
    return any((repository.folder / path).exists() for path in written if path.is_relative_to(name))
