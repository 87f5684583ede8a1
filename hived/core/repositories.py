"""Which repository a folder belongs to."""

import re
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from hive_protocol.projections import repositories
from hive_protocol.projections.repositories import RepositoryLinked
from hived.api.errors import HiveError
from hived.base.checkout import marked_workspace
from hived.base.git.command import without_credentials
from hived.base.git.names import repository_name
from hived.base.git.remotes import hosted_names
from hived.base.git.repository import Repository
from hived.base.texts import stamp_of
from hived.base.wording import printable
from hived.core.device.device import Device
from hived.core.log.writer import Writer
from hived.core.runtime.changes import Topic


class _Checkout(Struct, frozen=True):
    birth: int
    """When its git folder was made. Another clone in the same place is not a rename."""
    hosted: tuple[str, ...]
    """These are the names that its remote has now."""
    earlier: tuple[str, ...]
    unconfirmed: tuple[str, ...] = ()
    """No person's command has seen these yet, so they carry restrictions and nothing else."""


class Repositories:
    def __init__(self, device: Device, writer: Writer) -> None:
        self._names = device.private.table("repositories", str, Topic.POLICY)
        self._checkouts = device.private.table("checkouts", _Checkout, Topic.POLICY)
        self._private = device.private
        self._terminals = device.terminals
        self._writer = writer
        self._configs: dict[Path, tuple[Path, object, bool]] = {}
        self._shared: dict[tuple[Path, str], str] = {}
        self._linked = device.changes.cached([Topic.POLICY], lambda: set(repositories.linked(writer.replica.state)))
        self._groups = device.changes.cached([Topic.POLICY], lambda: self._find_groups(is_confirmed=False))
        self._confirmed = device.changes.cached([Topic.POLICY], lambda: self._find_groups(is_confirmed=True))

    def open(self, folder: Path) -> Repository:
        """The repository in a folder, with the variables of the person's latest terminal there."""
        return Repository(folder, self._terminals.of(folder).variables())

    def name_of(self, project: Path | None) -> str:
        """Empty if it has no remote."""
        return self._names.get(str(project), "")

    def public_name(self, project: Path | None, name: str = "") -> str:
        """What the audit calls a project. If that or its remote is only a folder, just the last part is shared."""
        name = name or self.name_of(project) or str(project or "")
        return printable(name.rpartition("/")[2] if name.startswith(("/", ".", "~")) else name)[:256]

    def aliases(self, name: str) -> frozenset[str]:
        """Every name of a repository, its own included."""
        return self._groups().get(name) or frozenset([name])

    def confirmed_aliases(self, name: str) -> frozenset[str]:
        """The names that no agent can have added."""
        return self._confirmed().get(name) or frozenset([name])

    def all_aliases(self) -> dict[str, frozenset[str]]:
        return self._groups()

    async def shared_name(self, folder: Path | None) -> str:
        """The name under which a repository's todos are stored. Empty if the folder is none."""
        if folder is None:
            return ""
        if (known := self._checkouts.get(str(folder))) and self.name_of(folder) in known.hosted:
            return self.name_of(folder)
        if not self._shared.get(key := (folder, self.name_of(folder))):
            self._shared[key] = await _shared_name(self.open(folder))
        return self._shared[key]

    async def shared_names(self, folder: Path | None) -> frozenset[str]:
        """All the names under which it may have todos."""
        return self.confirmed_aliases(name) if (name := await self.shared_name(folder)) else frozenset()

    async def is_linked(self, folder: Path) -> bool:
        """Whether some member has linked a clone of this repository."""
        names = await self.shared_names(folder) if self._linked() else frozenset[str]()
        return any(name in names for name, _ in self._linked())

    async def announce(self, project: Path) -> None:
        """Tell the team that a linked checkout's repository is the workspace's, and under which names."""
        known = self._checkouts.get(str(project))
        if known and not self._writer.refusal() and (name := await self.shared_name(project)):
            others = {name, *known.hosted, *(one for one in known.earlier if known.hosted and one[0] not in "/.~")}
            missing = sorted({(name, other) for other in others} - self._linked())
            if missing and marked_workspace(project):
                await self._writer.append(lambda draft: [draft.append(RepositoryLinked(*pair)) for pair in missing])

    async def refresh(self, project: Path, *, is_trusted: bool) -> None:
        """An agent that changes a remote must not change which rules bind it, so only a person's command does."""
        seen = self._configs.get(project)
        if seen and seen[1] == stamp_of(seen[0]) and (seen[2] or not is_trusted):
            return
        config, stamp = project / ".git/config", None
        with suppress(HiveError):
            if found := await self.open(project).own_file("config"):
                config, stamp = found, stamp_of(found)
                await self._read(project, found.with_name("description"), is_trusted=is_trusted)
            elif is_trusted:
                await self._names.put({str(project): None})
            self._configs[project] = config, stamp, is_trusted

    async def _read(self, project: Path, oldest_file: Path, *, is_trusted: bool) -> None:
        checkout, key = self.open(project), str(project)
        hosted, birth = await hosted_names(checkout), oldest_file.stat().st_mtime_ns if oldest_file.exists() else 0
        known = self._checkouts.get(key) or _Checkout(birth, (), ())
        before = [name for name in (self.name_of(project), *known.hosted, *known.earlier) if name]
        before = before if known.birth == birth else []
        name = hosted[0] if hosted else repository_name(await checkout.remote() or "")
        name = self.name_of(project) if before and not is_trusted else name
        seen = _Checkout(birth, tuple(hosted), tuple(sorted({*before} - {*hosted})))
        if before and not is_trusted:
            seen = _Checkout(birth, known.hosted, known.earlier, tuple(hosted))
        gone = dict.fromkeys(folder for folder in self._checkouts if not Path(folder).exists())
        async with self._private.transaction():
            await self._names.put(gone | {key: name or None})
            await self._checkouts.put(gone | {key: seen})

    def _find_groups(self, *, is_confirmed: bool) -> dict[str, frozenset[str]]:
        own = (
            (self._names[folder], other)
            for folder, known in self._checkouts.items()
            for other in (*known.hosted, *known.earlier, *(() if is_confirmed else known.unconfirmed))
            if folder in self._names
        )
        return repositories.grouped([*self._linked(), *own])


async def _shared_name(repository: Repository) -> str:
    """Todos are stored under this, so it can never change."""
    url = without_credentials(await repository.remote() or "")
    hosted = re.fullmatch(r"(?:\w+://)?(?:[^@/]+@)?([\w.-]+)(?::\d+)?[:/]/?(.+?)(?:\.git)?/?", url)
    if hosted and ":" in url and not url.startswith("file:"):
        return f"{hosted[1]}/{hosted[2]}".lower()
    # A path differs between machines, but the first commit does not.
    return (await repository.attempt("rev-list", "--first-parent", "--max-parents=0", "HEAD") or "")[:12]
