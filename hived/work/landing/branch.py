"""The steps of a landing in git. One that fails leaves the session's branch with all its work."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path, PurePath

import trio

from hived.api.errors import HiveError
from hived.base.git.command import GitError
from hived.base.git.names import git_folder
from hived.base.git.repository import Repository
from hived.base.processes import Processes
from hived.work.sessions import submodules
from hived.work.sessions.bases import Base
from hived.work.sessions.changes import Uncommitted, stage
from hived.work.sessions.store import SessionRecord
from hived.work.sessions.unsaved import changed_files


class WorkError(HiveError):
    """A fault in the work itself, which the session's agent could put right."""

    def __init__(self, message: str, hint: str, task: str) -> None:
        super().__init__(message, hint)
        self.task = task


class SessionBranch:
    def __init__(self, processes: Processes, place: SessionRecord, clone: Repository) -> None:
        self._processes = processes
        self._place = place
        self._clone = clone
        self._path = clone.folder

    async def name(self) -> str:
        """Raises unless the clone is at rest on a branch."""
        own = git_folder(self._path)
        marks = ("rebase-merge", "rebase-apply", "MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD")
        if any((own / mark).exists() for mark in marks) or await self._clone.run("ls-files", "--unmerged"):
            raise WorkError("a merge or a rebase is unfinished", f"finish or abort it in {self._path}", "Finish it.")
        if (ref := await self._clone.attempt("symbolic-ref", "-q", "HEAD")) is None:
            raise HiveError("the session is on no branch", f"run `git switch -c NAME` in {self._path}")
        return ref.removeprefix("refs/heads/")

    async def head(self) -> str:
        return await self._clone.commit_of("HEAD") or ""

    async def subjects(self, base: str | None) -> list[str]:
        """The subjects of the branch's commits since a base, oldest first."""
        since = [f"^{base}"] if base else []
        return (
            await self._clone.attempt("log", "--no-show-signature", "--reverse", "--format=%s", "HEAD", *since, "--")
            or ""
        ).splitlines()

    async def commit(self, files: Uncommitted, message: str) -> None:
        """Afterwards the working tree differs from the commit only in the files that are set aside."""
        if nested := [name for name in files.untracked if name.endswith("/")]:
            raise HiveError(f"{nested[0]} is a repository of its own", "make it a submodule, or move it out")
        if files.tracked:
            await self._clone.run(
                "add", "--update", "--", ".", *(f":(exclude,literal){name}" for name in files.set_aside)
            )
        await stage(self._clone, files.untracked)
        if await self._clone.attempt("diff", "--cached", "--quiet") is None:
            try:
                await self._as_person("commit", "--quiet", "--message", message)
            except GitError as error:
                raise WorkError(
                    error.message, f"commit by hand in {self._path}", "Put that right, and commit."
                ) from error
        if stray := [name for name in await changed_files(self._clone) if name not in files.set_aside]:
            raise WorkError(
                f"{', '.join(stray[:10])} cannot be committed here",
                "commit and push inside a submodule, or undo the change",
                "Commit it where it belongs, or undo it.",
            )

    @asynccontextmanager
    async def without_copies(self, files: Uncommitted) -> AsyncIterator[None]:
        """A tracked file that a rule overwrote is put back as committed, for the rebase and the checks."""
        contents = {
            name: (self._path / name).read_bytes() for name, is_tracked in files.set_aside.items() if is_tracked
        }
        for name in contents:
            await self._clone.run("checkout", "--", f":(literal){name}")
        try:
            yield
        finally:
            for name, content in contents.items():
                (self._path / name).write_bytes(content)

    async def rebase(self, base: Base, tip: str) -> None:
        if await self._clone.is_ancestor(tip, "HEAD"):
            return
        with trio.CancelScope(shield=True):
            try:
                await self._as_person("rebase", "--quiet", "--no-autosquash", "--no-autostash", tip)
            except GitError as error:
                names = ", ".join((await self._clone.run("diff", "--name-only", "--diff-filter=U")).splitlines()[:10])
                await self._clone.attempt("rebase", "--abort")
                line = f"git rebase {base.ref.removeprefix('refs/remotes/')}"
                cause = f"it conflicts with {base.name} in {names}" if names else error.message
                raise WorkError(
                    cause, f"run `{line}` in {self._path}, and resolve it", f"Run `{line}`, and resolve it."
                ) from error
        for name in await submodules.paths_in(self._clone):  # the base may have moved them
            if (self._path / name / ".git").exists():
                await self._as_person("submodule", "update", "--recursive", "--", f":(literal){name}")

    async def merge(self, source: Path, commit: str, message: str) -> list[str]:
        """Take in a commit of another clone. Returns the files that conflict, in which case nothing has changed."""
        await self._as_person(
            "fetch", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head", "--", str(source), commit
        )
        if names := await self._in_the_way(commit):
            raise HiveError(
                f"nothing was merged: uncommitted work in {self._path} would be overwritten: {', '.join(names[:10])}",
                "commit, move or undo that, and merge again",
            )
        with trio.CancelScope(shield=True):
            try:
                await self._as_person("merge", "--quiet", "--ff", "--no-autostash", "--message", message, commit)
            except GitError as error:
                names = (await self._clone.run("diff", "--name-only", "--diff-filter=U")).splitlines()
                await self._clone.attempt("merge", "--abort")
                if not names:
                    raise HiveError(error.message, "commit your own changes, and merge again") from error
                return names
        return []

    async def _in_the_way(self, commit: str) -> list[str]:
        """The uncommitted files that a merge would write over. git refuses that too, except for ignored ones."""
        incoming = (await self._clone.run("diff", "--name-only", "-z", "--no-renames", f"HEAD...{commit}")).split("\0")
        loose = [
            *await self._clone.status(),
            *(await self._clone.run("ls-files", "-z", "-oi", "--exclude-standard")).split("\0"),
        ]
        written = set(map(PurePath, filter(None, incoming)))
        touched = written.union(*(path.parents for path in written))
        return [
            name
            for name in loose
            if name and (PurePath(name) in touched or not written.isdisjoint(PurePath(name).parents))
        ]

    async def squashed(self, tip: str | None, message: str) -> str:
        """One commit with the branch's files. The branch keeps its own."""
        signing = ["-S"] if await self._clone.attempt("config", "--type=bool", "commit.gpgsign") == "true" else []
        words = ["commit-tree", *signing, *(["-p", tip] if tip else []), "HEAD^{tree}"]
        return await self._clone.run(*words, stdin=f"{message}\n")

    async def push(self, source: str, commit: str, branch: str) -> None:
        """Never by force. The branch that the person's checkout is on moves with its files, if those are unchanged."""
        is_checkout = source != "origin" or self._place.url == await self._clone.at(self._place.project).top()
        flags = ["--receive-pack=git -c receive.denyCurrentBranch=updateInstead receive-pack"] if is_checkout else []
        flags += ["--recurse-submodules=check"] if not is_checkout else []
        await self._as_person("push", "--no-follow-tags", *flags, "--", source, f"{commit}:refs/heads/{branch}")

    async def _as_person(self, *words: str) -> None:
        await self._clone.transfer(self._processes, *words)
