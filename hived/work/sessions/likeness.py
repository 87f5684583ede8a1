"""Making a clone behave as the person's checkout does: its settings, filters and their keys, excludes and hooks.

A session's clone is matched when it is made, and again before anything is committed there, since both may have changed.
"""

import os
import re
import shutil
from pathlib import Path
from typing import NamedTuple

import trio

from hived.api.errors import HiveError
from hived.base.git import settings as git_settings
from hived.base.git.names import common_folder, git_folder, located, repository_name
from hived.base.git.repository import SPARSE_FILE, GitSettings, Repository

_OF_ONE_REPOSITORY = re.compile(
    r"(extensions|branch|include|includeif|submodule|maintenance|gc|index|worktree|safe|init|gui|remotes)\..*"
    r"|core\.(repositoryformatversion|bare|worktree|filemode|symlinks|ignorecase|precomposeunicode|logallrefupdates"
    r"|sparsecheckout.*|fsmonitor|untrackedcache|splitindex|hookspath)"
    r"|remote\.origin\.(?!pushurl|receivepack|uploadpack|proxy|lfs|gh-resolved).*|remote\..*\.(mirror|push|promisor)"
    r"|lfs\.(storage|repositoryformatversion)|push\.(default|autosetupremote)|remote\.pushdefault"
)
_ROUTING = r"url\..*|remote\.origin\.(pushurl|receivepack)|core\.(sshcommand|attributesfile)"
"""A clone that had one of these by itself would send its work elsewhere than the checkout does, or in another form."""
_PUSHING = [("push.default", "current"), ("push.autosetupremote", "true"), ("remote.pushdefault", "origin")]
_KEY_FOLDERS = ("git-crypt", "crypt")
"""git-crypt and transcrypt keep their keys and scripts in these, inside the git folder."""


class Likeness(NamedTuple):
    checkout: Path | None
    """This is None if the session is of another repository, which takes only the person's identity."""
    settings: GitSettings
    hooks: Path | None

    def value(self, key: str) -> str:
        return dict(self.settings).get(key, "")

    def has_filter(self, name: str) -> bool:
        return bool(self.value(f"filter.{name}.clean") or self.value(f"filter.{name}.process"))

    def remotes(self) -> dict[str, str]:
        urls = reversed(git_settings.matching(self.settings, r"remote\..*\.url"))
        return {key[len("remote.") : -len(".url")]: url for key, url in urls}


async def checkout_of(project: Repository, url: str) -> Repository | None:
    """The top of the project's checkout, if that is of the repository at some address."""
    if (top := await project.top()) is None:
        return None
    remotes = [located(remote, Path(top)) for remote in await project.remotes()]
    return project.at(top) if repository_name(url) in map(repository_name, (top, *remotes)) else None


async def likeness_of(project: Repository, url: str) -> Likeness:
    if (checkout := await checkout_of(project, url)) is None:
        taken = f"{git_settings.IDENTITY}|filter\\..*"
        hooks = dict(await project.at("/").settings(r"^core\.hookspath$")).get("core.hookspath", "")
        return Likeness(None, git_settings.matching(await git_settings.portable(project), taken), _whole(hooks))
    settings = await git_settings.portable(checkout)
    origin = located(dict(settings).get("remote.origin.url", url), checkout.folder)
    if repository_name(origin) != repository_name(url):  # The clone's origin is another of the checkout's remotes.
        settings = git_settings.matching(settings, r"(?!remote\.origin\.).*")
    return Likeness(checkout.folder, settings, await checkout.own_file("hooks"))


def _whole(hooks: str) -> Path | None:
    return path if (path := Path(hooks).expanduser()).is_absolute() else None


async def furnish(clone: Repository, likeness: Likeness) -> None:
    """Match a clone that has no files yet. It gets copies of the hooks, which its own tools may then replace."""
    settings = list(_PUSHING)
    if likeness.checkout and likeness.hooks:
        if likeness.value("core.hookspath"):
            settings.append(("core.hookspath", str(likeness.hooks)))
        elif likeness.hooks.is_dir():
            await trio.to_thread.run_sync(_copy_tree, likeness.hooks, common_folder(clone.folder) / "hooks")
        if likeness.value("core.sparsecheckout") == "true":
            _copy(git_folder(likeness.checkout) / SPARSE_FILE, git_folder(clone.folder) / SPARSE_FILE)
            settings += git_settings.matching(likeness.settings, r"core\.sparsecheckout.*")
    await match(clone, likeness, settings)


async def match(clone: Repository, likeness: Likeness, more: GitSettings = []) -> None:
    own = await clone.settings(".")
    wanted = [one for one in likeness.settings if not _OF_ONE_REPOSITORY.fullmatch(one[0])] + more
    wanted += [(f"remote.{name}.skipfetchall", "true") for name in likeness.remotes() if name != "origin"]
    had, wanted_values = git_settings.by_key(own), git_settings.by_key(wanted)
    changes = {key: values for key, values in wanted_values.items() if had.get(key, [])[-len(values) :] != values}
    if likeness.checkout:
        changes |= {key: [] for key, _ in git_settings.matching(own, _ROUTING) if key not in wanted_values}
        await trio.to_thread.run_sync(_match_files, likeness.checkout, clone.folder)
    unfiltered = await _unfiltered(clone, {key.split(".")[1] for key in changes if key.startswith("filter.")})
    is_worktree = common_folder(clone.folder) != git_folder(clone.folder)
    for key, values in changes.items():
        scope = "--worktree" if is_worktree and not re.match(r"remote\.(?!origin\.).*\.", key) else "--local"
        if key in had:
            await clone.attempt("config", scope, "--unset-all", "--", key)
        for value in values:
            await clone.run("config", scope, "--add", "--", key, value)
    if unfiltered:
        for name in unfiltered:
            os.utime(clone.folder / name, (0, 0))  # Otherwise git takes the file to be current.
        await clone.run("checkout-index", "--force", "-u", "-z", "--stdin", stdin="\0".join(unfiltered))


async def as_checkout(clone: Repository, project: Path, url: str) -> tuple[Repository, Likeness]:
    """Match a clone anew, and return it with the checkout's hooks in place of any that it holds."""
    likeness = await likeness_of(clone.at(project), url)
    if (origin := await clone.attempt("config", "--get-all", "remote.origin.url")) != url:
        raise HiveError(
            f"the session's origin has been changed{'' if origin else ', to nothing'}",
            f"run `git remote set-url origin URL` in {clone.folder}, with the address that it was cloned from",
        )
    await match(clone, likeness)
    return clone.with_settings([("core.hooksPath", str(likeness.hooks or os.devnull))]), likeness


async def is_plain(clone: Repository) -> bool:
    """Whether a clone would be the same without its own settings. Only then is it worth keeping as a spare."""
    particular = r"^(filter\.|core\.sparsecheckout$|remote\..*\.promisor$)"
    return not await clone.attempt("config", "--local", "--get-regexp", particular)


async def _unfiltered(clone: Repository, filters: set[str]) -> list[str]:
    """The unchanged files that were checked out before the clone had their filters."""
    if not filters or not (git_folder(clone.folder) / "index").exists():
        return []
    named, changed = await clone.attributes("filter", await clone.names("ls-files", "-z")), await clone.status()
    found = (name for name, filter in named.items() if filter in filters and name not in changed)
    return [name for name in found if (clone.folder / name).is_file() and not (clone.folder / name).is_symlink()]


def _match_files(checkout: Path, clone: Path) -> None:
    theirs, ours = common_folder(checkout), common_folder(clone)
    _copy(theirs / "info/attributes", ours / "info/attributes")
    wanted, had = (one.read_bytes() if (one := top / "info/exclude").exists() else b"" for top in (theirs, ours))
    if wanted not in had:
        (ours / "info").mkdir(exist_ok=True)
        (ours / "info/exclude").write_bytes(had + b"\n" + wanted)
    for name in _KEY_FOLDERS:
        if source := next((top / name for top in (git_folder(checkout), theirs) if (top / name).is_dir()), None):
            for top in {git_folder(clone), ours}:
                _copy_tree(source, top / name)


def _copy(source: Path, target: Path) -> None:
    target.unlink(missing_ok=True)
    if source.exists():
        target.parent.mkdir(exist_ok=True)
        shutil.copyfile(source, target)


def _copy_tree(source: Path, target: Path) -> None:
    def unwanted(folder: str, names: list[str]) -> list[str]:
        return [name for name in names if name.endswith(".sample") or not Path(folder, name).exists()]

    shutil.copytree(source, target, ignore=unwanted, dirs_exist_ok=True)
