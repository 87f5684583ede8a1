"""Making a new session's clone like the checkout: its branch, git settings, submodules, copied files and set-up."""

import re
from pathlib import Path
from typing import NamedTuple

import trio
from msgspec.structs import replace

from hive_protocol.projections.sessions import Session
from hived.api.errors import HiveError
from hived.base.git import settings as git_settings
from hived.base.git.names import repository_name
from hived.base.git.repository import Repository
from hived.core.config.schema import Rule
from hived.core.device.device import Device
from hived.work.sessions import rules, submodules
from hived.work.sessions.bases import Fetcher, private_ref
from hived.work.sessions.clones import Clones
from hived.work.sessions.store import SessionRecord, SessionStore
from hived.work.sessions.unsaved import given_commits


class Beginning(NamedTuple):
    """Where a session is to start."""

    base: str | None = None
    """A branch of the remote's or the checkout's, or else any commit."""
    continues: bool = False
    """Whether the session's own branch exists already."""
    commit: str | None = None
    """One of the remote's or the checkout's, in place of the base's tip."""
    base_folder: str = ""
    outer: tuple[str, ...] = ()
    source: str = ""
    """These three are as in its record."""


class ClonePreparation:
    def __init__(self, device: Device, session_store: SessionStore, clones: Clones, fetcher: Fetcher) -> None:
        self._processes = device.processes
        self._session_store = session_store
        self._clones = clones
        self._fetcher = fetcher

    async def prepare(self, session: Session, rule: Rule, beginning: Beginning, person: Repository) -> list[str]:
        """Make the clone, for the person whose repository is the project. Returns notes."""
        place = self._session_store.by_id[session.id]
        path, project, variables = self._session_store.path(place), person.folder, person.variables
        checkout = await checkout_of(person, place.url)
        settings = await git_settings.of_checkout(person, is_same_repository=checkout is not None)
        clone = person.at(path).with_settings(git_settings.for_access(settings))
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        repository, notes = await self._clones.obtain(place.url, clone, session.strategy)
        place = await self._placed(place, repository, checkout, beginning)
        await self._clones.check_out(repository, clone, session.branch, place.start or None, settings)
        notes += await submodules.fill(self._processes, clone, checkout)

        within = str(project.relative_to(checkout.folder)) if checkout and checkout.folder in project.parents else ""
        (path / within).mkdir(parents=True, exist_ok=True)
        copied, missing = await trio.to_thread.run_sync(rules.copy_files, rule, project, path, within)
        place = replace(place, within=within, copied=copied, tagged=await given_commits(clone))
        await self._session_store.put({session.id: place})
        await rules.run_commands(
            rule,
            self._processes,
            path / within,
            {**variables, **self._session_store.variables(session.id)},
            person.tell,
        )
        return notes + missing

    async def _placed(
        self, place: SessionRecord, repository: Repository, checkout: Repository | None, beginning: Beginning
    ) -> SessionRecord:
        """Fill in a session's base, and the commit that it starts on."""

        async def from_checkout(name: str) -> str | None:
            if checkout and (commit := await checkout.commit_of(name)):
                if not await repository.commit_of(commit):
                    await self._fetcher.from_checkout(
                        repository, str(checkout.folder), commit, private_ref(place.branch)
                    )
                return commit
            return None

        own = None
        if place.base_folder and beginning.base:
            ref = private_ref(place.branch)
            await self._fetcher.from_checkout(repository, place.base_folder, f"refs/heads/{beginning.base}", ref)
            return replace(place, base=beginning.base, is_base_local=True, start=await repository.commit_of(ref) or "")
        if beginning.continues:
            own = await repository.commit_of(f"refs/remotes/origin/{place.branch}")
            local = await from_checkout(f"refs/heads/{place.branch}")
            own = local if local and (not own or await repository.is_ancestor(own, local)) else own
            if own is None:
                raise HiveError(
                    f"there is no branch {place.branch} to continue", "check its name, or leave out --branch"
                )
        elif beginning.commit:
            own = await repository.commit_of(beginning.commit) or await from_checkout(beginning.commit)
            if own is None:
                raise HiveError(
                    f"the commit {beginning.commit[:10]}, which it is to start from, could not be fetched",
                    "check that the remote can be reached, and still has its branch",
                )
        if (wanted := beginning.base) is None:
            tip = await repository.commit_of("origin/HEAD") or await repository.commit_of("HEAD")
            return replace(place, start=own or tip or "")
        for name in dict.fromkeys([wanted, wanted.removeprefix("origin/")]):
            if tip := await repository.commit_of(f"refs/remotes/origin/{name}"):
                return replace(place, base="" if name == "HEAD" else name, start=own or tip)
        if tip := await from_checkout(f"refs/heads/{wanted}"):
            await repository.run("update-ref", private_ref(place.branch), tip)
            return replace(place, base=wanted, is_base_local=True, start=own or tip)
        if tip := await from_checkout(wanted) or await repository.commit_of(wanted):
            return replace(place, start=own or tip)
        raise HiveError(f"there is no branch {wanted}, on the remote or in the checkout", "name another with --base")


async def checkout_of(project: Repository, url: str) -> Repository | None:
    """The top of the project's checkout, if that is of the repository at some address."""
    if (top := await project.top()) is None:
        return None
    remote = await project.remote() or top
    remote = remote if re.match("[^/]*:", remote) else str((Path(top) / Path(remote).expanduser()).resolve())
    return project.at(top) if repository_name(url) in map(repository_name, (top, remote)) else None
