"""Which repository a folder belongs to."""

import re
from contextlib import suppress
from pathlib import Path

from hived.api.errors import HiveError
from hived.base.git.command import without_credentials
from hived.base.git.names import repository_name
from hived.base.git.repository import Repository
from hived.base.texts import stamp_of
from hived.core.device.device import Device
from hived.core.runtime.changes import Topic


class Repositories:
    def __init__(self, device: Device) -> None:
        self._names = device.private.table("repositories", str, Topic.POLICY)
        self._terminals = device.terminals
        self._configs: dict[Path, tuple[Path, object]] = {}
        self._shared: dict[tuple[Path, str], str] = {}

    def open(self, folder: Path) -> Repository:
        """The repository in a folder, with the variables of the person's latest terminal there."""
        return Repository(folder, self._terminals.of(folder).variables())

    def name_of(self, project: Path | None) -> str:
        """Empty if it has no remote."""
        return self._names.get(str(project), "")

    async def shared_name(self, folder: Path | None) -> str:
        """The same for each teammate's checkout or clone of a repository. Empty if it is none."""
        if folder is None:
            return ""
        if not self._shared.get(key := (folder, self.name_of(folder))):
            self._shared[key] = await _shared_name(self.open(folder))
        return self._shared[key]

    async def refresh(self, project: Path, *, is_trusted: bool) -> None:
        """An agent that changes a remote must not change which rules bind it, so only a person's command does."""
        known = self._configs.get(project)
        if (known and known[1] == stamp_of(known[0])) or (self.name_of(project) and not is_trusted):
            return
        config = project / ".git/config"
        with suppress(HiveError):
            checkout = self.open(project)
            config = (found := await checkout.own_file("config")) or config
            stamp, name = stamp_of(config), repository_name(await checkout.remote() or "") if found else ""
            if name != self.name_of(project):
                await self._names.put({str(project): name or None})
            self._configs[project] = config, stamp


async def _shared_name(repository: Repository) -> str:
    """Todos are stored under this, so it can never change."""
    url = without_credentials(await repository.remote() or "")
    hosted = re.fullmatch(r"(?:\w+://)?(?:[^@/]+@)?([\w.-]+)(?::\d+)?[:/]/?(.+?)(?:\.git)?/?", url)
    if hosted and ":" in url and not url.startswith("file:"):
        return f"{hosted[1]}/{hosted[2]}".lower()
    # A path differs between machines, but the first commit does not.
    return (await repository.attempt("rev-list", "--first-parent", "--max-parents=0", "HEAD") or "")[:12]
