"""The git settings that a checkout has and a fresh clone would lack, such as an identity for work."""

import os
from pathlib import Path

from hived.base.git.names import git_folder
from hived.base.git.repository import GitSettings, Repository

_IDENTITY = r"(user|author|committer|gpg)\..*|(commit|tag|push)\.(gpgsign|forcesignannotated)|core\.(autocrlf|eol)"
_ACCESS = r"(credential|http|url|protocol|ssh)\..*|core\.sshcommand"
_PUSHING = [("push.default", "current"), ("push.autosetupremote", "true")]


async def of_checkout(checkout: Repository, *, is_same_repository: bool) -> GitSettings:
    """What differs there from anywhere else, since a conditional include may hold it. Access stays with its remote."""
    wanted = f"^({_IDENTITY}|{_ACCESS}|remote\\.origin\\.pushurl)$" if is_same_repository else f"^({_IDENTITY})$"
    here = await checkout.settings(wanted)
    anywhere = await checkout.at("/").settings(wanted) if here else []
    differing = {key for key, _ in here if _values(here, key) != _values(anywhere, key)}
    return [(key, _whole(checkout.folder, key, value)) for key, value in here if key in differing]


async def write(clone: Repository, settings: GitSettings) -> None:
    """Give a clone some settings, and have a plain `git push` push its current branch."""
    scope = "--worktree" if (git_folder(clone.folder) / "commondir").exists() else "--local"
    for key, value in [*settings, *_PUSHING]:
        await clone.run("config", scope, "--add", "--", key, value)


def for_access(settings: GitSettings) -> GitSettings:
    """Those of some settings that hold before there is a repository, and so a remote with a name."""
    return [one for one in settings if not one[0].startswith("remote.")]


def _values(settings: GitSettings, key: str) -> list[str]:
    return [value for name, value in settings if name == key]


def _whole(project: Path, key: str, value: str) -> str:
    is_path = key.endswith(("signingkey", "file", "program")) and "/" in value
    return str(project / value) if is_path and os.path.exists(project / value) else value  # noqa: PTH110
