"""What a repository is called, and where its folders are."""

import re
from pathlib import Path

from hived.base.git.command import without_credentials


def repository_name(url: str) -> str:
    """A name such as `github.com/acme/api`, which is the same for every way to write a remote."""
    name = re.sub(r"^(?:[\w+]+://)?(?:[^/]*@)?", "", without_credentials(url.strip())) if ":" in url else url
    name = re.sub(r"^([^/:]+):\d+/" if "://" in url else r"^([^/:]+):/?", r"\1/", name)
    return name.rstrip("/").removesuffix(".git").lower()[:256]


def top_folder(folder: Path) -> Path:
    """The top of the repository that a folder is in, or else that folder."""
    return next((one for one in (folder, *folder.parents) if (one / ".git").exists()), folder)


def git_folder(path: Path) -> Path:
    marker = path / ".git"
    return marker if marker.is_dir() else path / marker.read_text("utf-8").removeprefix("gitdir:").strip()


def common_folder(path: Path) -> Path:
    """The git folder that all the worktrees of a repository share."""
    link = (own := git_folder(path)) / "commondir"
    return own / link.read_text("utf-8").strip() if link.exists() else own


def located(url: str, folder: Path) -> str:
    """A remote's address, which if it is a path is made whole."""
    return url if re.match(r"[^/]*:", url) else str((folder / Path(url).expanduser()).resolve())
