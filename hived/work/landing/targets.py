"""Where a session's work is to land, and which of its commits are its own."""

import re
from pathlib import Path
from typing import NamedTuple

from hived.api.errors import HiveError, nearest
from hived.base.git.names import repository_name
from hived.work.landing.job import Job
from hived.work.landing.journal import Destination
from hived.work.sessions.bases import Base, Fetcher, base_of, is_merged, private_ref


class LandingTarget(NamedTuple):
    base: Base
    tip: str | None
    """This is None while the remote is empty."""
    given: str | None
    """This is a commit of an earlier base that the session holds and this base lacks. It is not the session's work."""
    destination: Destination
    notes: list[str]


async def find_target(job: Job, fetcher: Fetcher, wanted: str | None, *, for_review: bool) -> LandingTarget:
    """Fetch, and look at the base as it is now."""
    place, clone = job.place, job.clone
    notes: list[str] = []
    seen = await clone.commit_of((await base_of(place, clone)).ref)
    earlier = [one for one in (seen, place.base_tip) if one] or ([place.start] if place.base and place.start else [])
    if seen and seen != place.base_tip and await clone.is_ancestor(seen, "HEAD"):
        await job.store.update(job.id, base_tip=seen)  # The fetch may be about to forget it.
    clone.tell("Fetching the base")
    base = await fetcher.everything(place, clone)
    given = await clone.attempt("merge-base", "HEAD", *earlier) if earlier else None
    if wanted:
        base = await _named(job, fetcher, wanted)
    elif not await clone.commit_of(base.ref):
        base = await _successor(job, base, [*earlier, *filter(None, [given])], notes)
    if for_review:
        base, destination = await _for_review(job, base)
    else:
        is_checkout = job.likeness.checkout and base.source == "origin" and Path(place.url) == job.likeness.checkout
        destination = Destination(place.url if is_checkout else base.source, base.name)
    tip = await clone.commit_of(base.ref)
    is_foreign = (
        given
        and tip
        and not await clone.is_ancestor(given, tip)
        and (wanted or base.source in ("origin", destination.source) or not for_review)
    )
    return LandingTarget(base, tip, given if is_foreign else None, destination, notes)


async def _named(job: Job, fetcher: Fetcher, wanted: str) -> Base:
    name, checkout = wanted.removeprefix("origin/"), job.likeness.checkout
    if await job.clone.commit_of(ref := f"refs/remotes/origin/{name}") and name != "HEAD":
        return Base(name, ref, "origin")
    if checkout and await job.clone.at(checkout).commit_of(f"refs/heads/{wanted}"):
        await fetcher.from_checkout(
            job.clone, str(checkout), f"refs/heads/{wanted}", ref := private_ref(job.place.branch)
        )
        return Base(wanted, ref, str(checkout))
    known = (await job.clone.run("for-each-ref", "--format=%(refname:lstrip=3)", "refs/remotes/origin")).split()
    raise HiveError(
        f"there is no branch {wanted}, on the remote or in the checkout", nearest(name, known, "name another")
    )


async def _successor(job: Job, gone: Base, tips: list[str], notes: list[str]) -> Base:
    """The remote's default branch, if that has taken in a base which is gone."""
    if not gone.name and not job.place.start:  # The remote is empty.
        name = await job.clone.attempt("config", "init.defaultBranch") or "main"
        return Base(name, f"refs/remotes/origin/{name}", "origin")
    default = await job.clone.attempt("symbolic-ref", "-q", "refs/remotes/origin/HEAD")
    if default and not job.place.base_folder and any([await is_merged(job.clone, tip, default) for tip in tips]):
        notes.append(f"its base {gone.name} was merged and deleted, so it goes to the remote's default branch")
        return Base(default.removeprefix("refs/remotes/origin/"), default, "origin")
    raise HiveError(f"its base {gone.name or 'branch'} is gone", "name another with --base")


async def _for_review(job: Job, base: Base) -> tuple[Base, Destination]:
    """In a fork, the branch goes to the person's own repository, and the base is the upstream's."""
    if base.source != "origin" or job.branch == base.name:
        raise HiveError(f"a pull request needs a branch besides {base.name}, and that on the remote", "leave out --pr")
    remotes, likeness = job.likeness.remotes(), job.likeness
    chosen = (name for name in remotes if likeness.value(f"remote.{name}.gh-resolved") == "base")
    upstream, fork = next(chosen, "upstream"), likeness.value("remote.pushdefault")
    if upstream != "origin" and upstream in remotes:
        await _fetch(job, upstream)
        if await job.clone.commit_of(ref := f"refs/remotes/{upstream}/{base.name}"):
            base = Base(base.name, ref, upstream)
            await job.store.update(job.id, upstream=(await job.clone.run("ls-remote", "--get-url", upstream), ref))
    if fork in remotes and fork != "origin":
        await _fetch(job, fork)
    return base, Destination(fork if fork in remotes else "origin", job.branch)


async def _fetch(job: Job, remote: str) -> None:
    flags = ("--no-tags", "--no-recurse-submodules", "--prune")
    await job.clone.transfer(job.processes, "fetch", *flags, "--", remote, f"+refs/heads/*:refs/remotes/{remote}/*")


def hosted_name(job: Job, remote: str, *, for_pushing: bool = False) -> str | None:
    """A remote as `HOST/OWNER/NAME`, if its address has that shape."""
    url = job.place.url if remote == "origin" else job.likeness.remotes()[remote]
    name = repository_name((for_pushing and job.likeness.value(f"remote.{remote}.pushurl")) or url)
    return name if re.fullmatch(r"[^/]+/[^/]+/[^/]+", name) else None
