"""What one version of a server offers, as the log carries it from whoever upgrades to those who approve."""

import json
import zlib
from collections.abc import Callable

import msgspec
from msgspec import Struct

from hive_protocol import limits
from hived.base.rpc import Json

PACKED_BYTES = limits.EVENT_BYTES // 2
UNPACKED_BYTES = 4 << 20


class ListedTools(Struct):
    """None stands for what is not told. If that has changed, it is held when it is first seen."""

    tools: dict[str, Json | None]
    instructions: str | None

    def told(self) -> dict[str, Json]:
        return {name: tool for name, tool in self.tools.items() if tool}

    def only(self, keeps: Callable[[Json | str], bool]) -> "ListedTools":
        instructions = self.instructions if self.instructions is not None and keeps(self.instructions) else None
        return ListedTools(
            {name: tool if tool and keeps(tool) else None for name, tool in self.tools.items()}, instructions
        )

    def packed(self) -> bytes:
        """Empty if it is too large for an event."""
        text = json.dumps(msgspec.structs.asdict(self), separators=(",", ":")).encode()
        packed = zlib.compress(text, 9) if len(text) <= UNPACKED_BYTES else b""
        return packed if len(packed) <= PACKED_BYTES else b""


def unpacked(packed: bytes) -> ListedTools | None:
    try:
        offer = msgspec.convert(json.loads(zlib.decompressobj().decompress(packed, UNPACKED_BYTES)), ListedTools)
    except (zlib.error, ValueError, RecursionError, msgspec.ValidationError):
        return None
    return offer if all(tool.get("name") == name for name, tool in offer.told().items()) else None
