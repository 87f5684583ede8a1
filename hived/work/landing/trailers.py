"""A landed commit names its todos, so that the base itself tells whether one has landed."""

from collections.abc import Iterable, Sequence

from hive_protocol.projections.board import TodoState
from hived.api.errors import HiveError
from hived.base.git.repository import Repository
from hived.work.landing.job import Job

TRAILER = "Hive-Todo"
_SKEW_S = 7 * 86_400


class AlreadyLandedError(HiveError):
    def __init__(self, todo: str, commit: str) -> None:
        super().__init__(
            f"the todo {todo} has landed already, as {commit[:10]}",
            f"to land this as well, first run `hive todo done {todo}`",
        )
        self.commit = commit


async def landed_as(clone: Repository, todo: TodoState, tip: str) -> str | None:
    """A todo that was opened again may land again, so the landings that its log knows of do not count."""
    since_s = max(todo.created.time_ms // 1000 - _SKEW_S, 0)
    found = await clone.run("rev-list", f"--max-age={since_s}", "-E", f"--grep=^ *{TRAILER}: {todo.id}$", tip, "--")
    known = [write.event.commit for write in todo.landings]
    for commit in found.split():
        if not any([await clone.is_ancestor(commit, earlier) for earlier in known]):
            return commit
    return None


async def require_unlanded(job: Job, todos: Iterable[TodoState], tip: str | None) -> None:
    for todo in todos:
        if tip and (commit := await landed_as(job.clone, todo, tip)):
            raise AlreadyLandedError(todo.id, commit)


async def name_todos(job: Job, todos: Sequence[TodoState]) -> None:
    """Add the trailers to the last commit, whose files and author stay as they are."""
    message = await job.clone.run("log", "--no-show-signature", "-1", "--format=%B") if todos else ""
    if missing := [line for todo in todos if (line := f"{TRAILER}: {todo.id}") not in message.splitlines()]:
        flags = ("--quiet", "--amend", "--only", "--allow-empty", "--no-edit", "--cleanup=whitespace")
        await job.unhooked.transfer(job.processes, "commit", *flags, *(f"--trailer={line}" for line in missing))
