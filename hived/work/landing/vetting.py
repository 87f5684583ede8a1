"""What must not be published: conflict markers, unfiltered or copied files, and submodules that nobody can fetch."""

import re
import shlex
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import trio

from hived.api.errors import HiveError
from hived.base.git.command import GitError
from hived.base.wording import listed, plain
from hived.work.landing.job import Job, WorkError, since
from hived.work.sessions import submodules
from hived.work.sessions.store import digest

_TEXT_BYTES = 16 << 20
_SUBMODULE = "160000"
_LFS_POINTER = re.compile(rb"version https://git-lfs.*?^oid sha256:(\w{64})$", re.DOTALL | re.MULTILINE)
_REWRITE = "leave it out of the commits, or add --squash if the last one is right"


class NewVersion(NamedTuple):
    name: str
    blob: str
    is_added: bool


async def vet(job: Job, commit: str, known: Sequence[str | None]) -> list[str]:
    """Look at every version of a file that a push would publish. Returns the LFS objects that must go with it."""
    words = ("log", "--no-show-signature", "--format=", "-z", "--raw", "--no-abbrev", "--no-renames", "--root", "-c")
    raw = await job.clone.run(*words, commit, *since(*known), "--")
    rows = re.findall(r":+(?:\d+ )*(100\d+|160000) (?:\w{40,} )*(\w{40,}) ([A-Z]+)\0([^\0]+)", raw)
    versions = {NewVersion(name, blob, set(how) == {"A"}) for mode, blob, how, name in rows if mode != _SUBMODULE}
    links = [NewVersion(name, commit, "M" not in how) for mode, commit, how, name in rows if mode == _SUBMODULE]
    names, base = {version.name for version in versions}, next(filter(None, known), "")
    _require_no_copies(job, versions)
    if links:
        await _require_fetchable(job, links)
    await require_no_markers(job, names, base)
    filters, objects = await require_filters(job, names, base), []
    for version in (version for version in versions if version.name in filters):
        content = await job.clone.raw("cat-file", "blob", version.blob)
        if filters[version.name] == "lfs" and (pointer := _LFS_POINTER.match(content)):
            objects.append(pointer[1].decode())
        elif not await _is_filtered(job, version, content, filters[version.name]):
            cause = f"a commit holds {plain(version.name)} as it was before its filter, {plain(filters[version.name])}"
            raise WorkError(cause, f"run `git add --renormalize .`, and then {_REWRITE}", "Redo it with the filter on.")
    return objects


async def _require_fetchable(job: Job, links: Sequence[NewVersion]) -> None:
    """Whoever checks the work out must be able to fill in each repository that it points to."""
    undeclared = (await submodules.paths_in(job.clone)).keys() - await submodules.declared_in(job.clone)
    for name, commit, is_added in links:
        if is_added and name in undeclared:
            line = shlex.join(["git", "rm", "--cached", "--", name])
            raise WorkError(
                f"{plain(name)} is a repository of its own, whose files would not land",
                f"make it a submodule, or run `{line}` and delete the .git in it",
                f"Run `{line}`. If its files belong to this repository, delete the .git in it. Otherwise move it out.",
            )
        inner = job.clone.at(job.clone.folder / name)
        if (inner.folder / ".git").exists() and await inner.attempt("rev-list", "-1", commit, "--not", "--remotes"):
            raise HiveError(f"the commit {commit[:10]} of the submodule {plain(name)} is on no remote", "push it first")


def _require_no_copies(job: Job, versions: Collection[NewVersion]) -> None:
    copied, top = job.place.copied, job.clone.folder
    for name, _, is_added in versions:
        if name in copied and (is_added or digest(top / name) == copied[name]):
            cause = f"a commit holds {plain(name)}, which a rule copied from your checkout"
            raise WorkError(cause, _REWRITE, "Take it out of the commits.")


async def require_filters(job: Job, names: Collection[str], base: str) -> dict[str, str]:
    """The filter of each of some files that has one. Raises unless all can run, since git would go on without."""
    filters = await job.clone.attributes("filter", names)
    if base and any(Path(name).name == ".gitattributes" for name in await _changed_since(job, base)):
        async with job.clone.scratch() as before:
            await before.run("read-tree", base)
            for name, filter in (await before.attributes("filter", names, "--cached")).items():
                if filter not in ("lfs", filters.get(name)) and (job.clone.folder / name).exists():
                    cause = f"{plain(name)} would lose its filter, {plain(filter)}, which may be what keeps it secret"
                    raise WorkError(
                        cause, "put back its line in .gitattributes, or push by hand", "Put its filter back."
                    )
    for name, filter in filters.items():
        if not job.likeness.has_filter(filter) and not await job.clone.attempt("config", f"filter.{filter}.clean"):
            raise HiveError(
                f"{plain(name)} needs the git filter {plain(filter)}, which your checkout does not have",
                "set it up there, as with `git-crypt unlock` or `git lfs install`; "
                f"if the file may go as it is, run `git config filter.{plain(filter)}.clean cat` there",
            )
    return filters


async def _changed_since(job: Job, base: str) -> list[str]:
    """The files that set attributes, and that differ from a commit or are new."""
    pattern = ":(glob)**/.gitattributes"
    changed = await job.clone.names("diff", "-z", "--name-only", "--no-renames", base, "--", pattern)
    return changed + await job.clone.names("ls-files", "-z", "--others", "--", pattern)


async def _is_filtered(job: Job, version: NewVersion, content: bytes, filter: str) -> bool:
    """Whether the filter would store this as it is, or makes it again from what a checkout of it gives.

    That the two differ proves nothing, since git-crypt turns a short plain text into an empty file.
    """

    async def stored(text: bytes) -> str:
        words = ("hash-object", "--stdin", f"--path={version.name}")
        return (await job.insisting_on([filter]).raw(*words, stdin=text)).decode().strip()

    with suppress(GitError):
        if await stored(content) == version.blob:
            return True
        smudged = await job.clone.raw("cat-file", "--filters", f"--path={version.name}", version.blob)
        if (again := await stored(smudged)) == version.blob:
            return True
        # A filter that encrypts with a random nonce never gives the same bytes twice.
        is_changed = smudged.replace(b"\r", b"") not in (b"", content.replace(b"\r", b""))
        return is_changed and await stored(smudged) != again
    return False


async def require_no_markers(job: Job, names: Collection[str], base: str) -> None:
    """A file may keep the lines that it had in the base, such as those of a test's conflict."""
    counts = await trio.to_thread.run_sync(lambda: {name: _markers(_read(job.clone.folder / name)) for name in names})
    marked = [name for name in sorted(names) if counts[name]]
    sizes = await job.clone.attributes("conflict-marker-size", marked)
    new = []
    for name in marked:
        size, before = int(sizes[name]) if sizes.get(name, "").isdecimal() else 7, b""
        with suppress(GitError):
            before = await job.clone.raw("cat-file", "--filters", f"{base}:{name}") if base else b""
        if counts[name].count(size) > _markers(before).count(size):
            new.append(name)
    if new:
        hint = "resolve them; for a file that is meant to hold some, set conflict-marker-size in .gitattributes"
        raise WorkError(f"there are conflict markers in {listed(new)}", hint, "Resolve them.")


def _read(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() and not path.is_symlink() and path.stat().st_size < _TEXT_BYTES else b""


def _markers(content: bytes) -> list[int]:
    """The length of each marker that opens or closes a conflict."""
    return [] if b"\0" in content else list(map(len, re.findall(rb"^(<{7,}|>{7,}) \S", content, re.MULTILINE)))
