"""Making a new session's clone like the checkout: its branch, git settings, submodules, copied files and set-up."""

from typing import NamedTuple

import trio
from msgspec.structs import replace

from hive_protocol.projections.sessions import Session
from hived.api.errors import HiveError
from hived.base.git import settings as git_settings
from hived.base.git.repository import Repository
from hived.base.wording import counted
from hived.core.config.schema import Rule
from hived.core.device.device import Device
from hived.work.sessions import rules, submodules
from hived.work.sessions.bases import Fetcher, base_of, private_ref
from hived.work.sessions.clones import Clones
from hived.work.sessions.ignored import stamped
from hived.work.sessions.likeness import likeness_of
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
        likeness = await likeness_of(person, place.url)
        checkout = person.at(likeness.checkout) if likeness.checkout else None
        clone = person.at(path)
        reaching = clone.with_settings(await git_settings.access_of(checkout) if checkout else [])
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        repository, notes = await self._clones.obtain(
            place.url, reaching, session.strategy, likeness.value("remote.origin.partialclonefilter")
        )
        place = await self._placed(place, repository, checkout, beginning)
        await self._clones.check_out(repository, clone, session.branch, place.start or None, likeness)
        notes += await submodules.fill(self._processes, reaching, checkout)
        base = await base_of(place, clone)
        place = replace(place, base_tip=await clone.commit_of(base.ref) or "")
        if checkout and not (place.is_base_local or beginning.commit):
            notes += await _lacking(checkout, base.name, place.start)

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
        await self._session_store.update(session.id, furnished=await stamped(clone))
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
        if wanted == "HEAD" and (tip := await from_checkout(wanted)):
            return replace(place, start=own or tip)
        for name in dict.fromkeys([wanted, wanted.removeprefix("origin/")]):
            if tip := await repository.commit_of(f"refs/remotes/origin/{name}"):
                return replace(place, base="" if name == "HEAD" else name, start=own or tip)
        if tip := await from_checkout(f"refs/heads/{wanted}"):
            await repository.run("update-ref", private_ref(place.branch), tip)
            return replace(place, base=wanted, is_base_local=True, start=own or tip)
        if tip := await from_checkout(wanted) or await repository.commit_of(wanted):
            return replace(place, start=own or tip)
        raise HiveError(f"there is no branch {wanted}, on the remote or in the checkout", "name another with --base")


async def _lacking(checkout: Repository, base: str, start: str) -> list[str]:
    """A note for the base, and for the branch that the checkout is on, if it has commits that were never pushed."""
    notes = []
    for branch in filter(None, dict.fromkeys([base, await checkout.branch()])):
        known = ["--remotes", *filter(None, [start])]
        count = await checkout.attempt(
            "rev-list", "--count", "--ignore-missing", f"refs/heads/{branch}", "--not", *known
        )
        if count not in (None, "0"):
            notes.append(
                f"it lacks {counted(int(count or 0), 'commit')} of your {branch}, not pushed yet; "
                f"to start from there, push first or add --base {'HEAD' if branch == base else branch}"
            )
    return notes
