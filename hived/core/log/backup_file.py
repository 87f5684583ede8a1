"""Commits in a file, parents first: a backup, or what was salvaged from a damaged database.

The file is a CBOR sequence: a label, each commit as on the wire, and then the number of commits,
so that a file that was cut short is noticed.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, Literal

import cbor2
from msgspec import Struct

from hive_protocol import codec
from hive_protocol.codec import Hash
from hive_protocol.commit import Commit, Packed, try_unpack
from hive_protocol.errors import MalformedError
from hived.api.errors import HiveError
from hived.base.atomic import write_atomically
from hived.core.log.checking import paged


class _Label(Struct):
    format: Literal["hive backup 1"]
    workspace: Hash


def write(path: Path, workspace: bytes, commits: Iterable[Packed]) -> int:
    count = 0

    def items() -> Iterator[object]:
        nonlocal count
        yield _Label("hive backup 1", workspace)
        for packed in commits:
            count += 1
            yield packed
        yield count

    write_atomically(path, (codec.encode(codec.unshaped(item)) for item in items()))
    return count


class Reader:
    """Reads one in pages. What is damaged is passed over, and named in `problems`."""

    def __init__(self, file: BinaryIO) -> None:
        self.problems: list[str] = []
        self._bad = 0
        self._decoder = cbor2.CBORDecoder(file, max_depth=2)
        try:
            self.workspace = codec.shaped(self._decoder.decode(), _Label).workspace
        except (cbor2.CBORError, MalformedError) as error:
            raise HiveError(f"{file.name} is not a hive backup", "`hive backup FILE` makes one") from error

    def pages(self) -> Iterator[list[Commit]]:
        for page in paged(self._packed(), lambda packed: packed.size):
            commits = [commit for commit in map(try_unpack, page) if isinstance(commit, Commit)]
            self._bad += len(page) - len(commits)
            if commits:
                yield commits
        if self._bad:
            self.problems.insert(0, f"{self._bad} of its commits failed verification")

    def _packed(self) -> Iterator[Packed]:
        seen = 0
        try:
            while not isinstance(item := self._decoder.decode(), int):
                seen += 1
                try:
                    yield codec.shaped(item, Packed)
                except MalformedError:
                    self._bad += 1
        except cbor2.CBORError:
            item = -1
        if item != seen:
            self.problems.append(f"it is cut short or unreadable after {seen} commits")
