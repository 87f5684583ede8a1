"""Which branch a clone is on, read from its files."""

from pathlib import Path

from hived.base.git.names import git_folder
from hived.base.git.repository import Repository
from hived.base.texts import stamp_of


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
            name = await Repository(path).branch() or ""
            self._from_reftable[path] = stamp, name
        return self._from_reftable[path][1]
