"""Which repository a folder belongs to, and which branch it is on."""

import re
from contextlib import suppress
from pathlib import Path

from hived.api.errors import HiveError
from hived.core.device.device import Device
from hived.core.device.texts import stamp_of
from hived.core.git import attempt, remote_of, without_credentials
from hived.core.runtime.changes import Topic


def repository_name(url: str) -> str:
    """The same for every way to write a remote, such as `github.com/acme/api`."""
    name = re.sub(r"^(?:[\w+]+://)?(?:[^/]*@)?", "", without_credentials(url.strip())) if ":" in url else url
    name = re.sub(r"^([^/:]+):\d+/" if "://" in url else r"^([^/:]+):/?", r"\1/", name)
    return name.rstrip("/").removesuffix(".git").lower()[:256]


class Repositories:
    def __init__(self, device: Device) -> None:
        self._names = device.private.table("repositories", str, Topic.POLICY)
        self._configs: dict[Path, tuple[Path, object]] = {}

    def name_of(self, project: Path | None) -> str:
        """Empty if it has no remote."""
        return self._names.get(str(project), "")

    async def refresh(self, project: Path, *, is_trusted: bool) -> None:
        """An agent that changes a remote must not change which rules bind it, so only a person's command does."""
        known = self._configs.get(project)
        if (known and known[1] == stamp_of(known[0])) or (self.name_of(project) and not is_trusted):
            return
        config = project / ".git/config"
        with suppress(HiveError):
            if found := await attempt(project, "rev-parse", "--path-format=absolute", "--git-path", "config"):
                config = Path(found)
            stamp, name = stamp_of(config), repository_name(await remote_of(project) or "") if found else ""
            if name != self.name_of(project):
                await self._names.put({str(project): name or None})
            self._configs[project] = config, stamp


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
