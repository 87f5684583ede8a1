"""What a repository is called, where its folders are, and which branch it is on."""

import re
from pathlib import Path

from hived.base.git.command import attempt, without_credentials
from hived.base.texts import stamp_of


def repository_name(url: str) -> str:
    """The same for every way to write a remote, such as `github.com/acme/api`."""
    name = re.sub(r"^(?:[\w+]+://)?(?:[^/]*@)?", "", without_credentials(url.strip())) if ":" in url else url
    name = re.sub(r"^([^/:]+):\d+/" if "://" in url else r"^([^/:]+):/?", r"\1/", name)
    return name.rstrip("/").removesuffix(".git").lower()[:256]


def top_folder(folder: Path) -> Path:
    """Of the repository that a folder is in, or else that folder."""
    return next((one for one in (folder, *folder.parents) if (one / ".git").exists()), folder)


class Branches:
    """Which branch each clone is on. This is asked every few seconds, so git is run only where it must be."""

    def __init__(self) -> None:
        self._from_reftable: dict[Path, tuple[object, str]] = {}

    async def of(self, path: Path) -> str:
        own = git_folder(path)
        head = (own / "HEAD").read_text("utf-8", "replace").strip()
        if head != "ref: refs/heads/.invalid":  # which is all that the file says beside a reftable
            return head.removeprefix("ref: refs/heads/") if head.startswith("ref:") else ""
        stamp = stamp_of(own / "reftable/tables.list")
        if path not in self._from_reftable or self._from_reftable[path][0] != stamp:
            name = await attempt(path, "symbolic-ref", "--quiet", "HEAD") or ""
            self._from_reftable[path] = stamp, name.removeprefix("refs/heads/")
        return self._from_reftable[path][1]


def git_folder(path: Path) -> Path:
    marker = path / ".git"
    return marker if marker.is_dir() else path / marker.read_text("utf-8").removeprefix("gitdir:").strip()
