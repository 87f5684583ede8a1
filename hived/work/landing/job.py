"""What the steps of a landing work with."""

from collections.abc import Iterable
from dataclasses import dataclass

from hived.api.environment import Variables
from hived.api.errors import HiveError
from hived.base.git.repository import Repository
from hived.base.processes import Processes
from hived.work.sessions.likeness import Likeness
from hived.work.sessions.store import SessionRecord, SessionStore


class WorkError(HiveError):
    """A fault in the work itself, which the session's agent could put right."""

    def __init__(self, message: str, hint: str, task: str) -> None:
        super().__init__(message, hint)
        self.task = task


@dataclass(frozen=True)
class Job:
    id: str
    """This is the session's id."""
    name: str
    branch: str
    clone: Repository
    """Its commands run the checkout's hooks."""
    variables: Variables
    """These are the person's own, for the checks."""
    likeness: Likeness
    store: SessionStore
    processes: Processes

    @property
    def place(self) -> SessionRecord:
        return self.store.by_id[self.id]

    @property
    def unhooked(self) -> Repository:
        """The clone, for the steps in between, which make no commit of the person's."""
        return self.clone.with_settings([("core.hooksPath", "/dev/null"), ("rerere.enabled", "false")])

    def insisting_on(self, filters: Iterable[str]) -> Repository:
        """The clone, with some filters required. Otherwise git stores a file as it is when its filter fails."""
        return self.clone.with_settings([(f"filter.{name}.required", "true") for name in set(filters)])

    async def head(self) -> str:
        return await self.clone.commit_of("HEAD") or ""

    async def subjects(self, *known: str | None) -> list[str]:
        """The subjects of the commits that some others lack, oldest first."""
        words = ("log", "--no-show-signature", "--reverse", "--format=%s", "HEAD", *since(*known), "--")
        return (await self.clone.attempt(*words) or "").splitlines()


def since(*known: str | None) -> list[str]:
    return [f"^{commit}" for commit in known if commit]
