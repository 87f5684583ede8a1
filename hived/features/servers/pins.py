"""Tools and instructions as this device first saw them. A server cannot change what agents read unnoticed."""

import json
from collections.abc import Collection, Mapping
from typing import Any

from hived.core.device.private import PrivateStore
from hived.core.rpc import Json, as_object
from hived.core.runtime.changes import Topic
from hived.features.servers.definitions import diff

Tools = Mapping[str, Json]
_SETS = ("required", "enum", "type", "anyOf", "oneOf", "allOf")
_DATA = ("default", "const", "examples")


class Pins:
    def __init__(self, private: PrivateStore) -> None:
        self._private = private
        # Each as JSON text, because a server's strings need not be valid Unicode.
        self._texts = private.table("pins", str, Topic.TOOLS)
        self._instructions = private.table("pinned_instructions", str, Topic.TOOLS)
        self._parsed: dict[str, tuple[str, Tools]] = {}

    def of(self, server: str) -> Tools | None:
        """None until the server has first been seen."""
        if (text := self._texts.get(server)) is None:
            return None
        if server not in self._parsed or self._parsed[server][0] is not text:
            self._parsed[server] = text, _parse(text)
        return self._parsed[server][1]

    async def pin(self, server: str, tools: Tools) -> None:
        async with self._private.transaction():
            await self._texts.put({server: json.dumps({**(self.of(server) or {}), **tools})})

    async def pin_first_sight(self, server: str, tools: Tools, instructions: str) -> None:
        if server in self._texts and server in self._instructions:
            return
        async with self._private.transaction():
            if server not in self._texts and not self._private.has_losses:
                await self.pin(server, tools)
            if server not in self._instructions and not self._private.has_losses:
                await self.pin_instructions(server, instructions)

    async def distrust_unpinned(self, approved: Collection[str]) -> None:
        """After damage, a server with no pins may have lost them, and so all its tools wait for approval."""
        if self._private.has_losses:
            async with self._private.transaction():
                await self._texts.put({server: "{}" for server in approved if server not in self._texts})
                await self._instructions.put({server: "" for server in approved if server not in self._instructions})
                await self._private.accept_losses()

    async def forget(self, server: str) -> None:
        async with self._private.transaction():
            await self._texts.put({server: None})
            await self._instructions.put({server: None})

    def instructions(self, server: str) -> str | None:
        """None until they have first been seen. Release 1 pinned none, so its approvals cover the next that come."""
        return self._instructions.get(server)

    async def pin_instructions(self, server: str, text: str) -> None:
        await self._instructions.put({server: text})

    def holds_instructions(self, server: str, text: str) -> bool:
        return bool(text.strip()) and text.split() != (self.instructions(server) or "").split()

    def instructions_difference(self, server: str, text: str) -> str:
        return (
            f"Its instructions have changed:\n{diff((self.instructions(server) or '').splitlines(), text.splitlines())}"
        )

    def holds(self, server: str, tool: Json) -> bool:
        """Whether a tool is new or changed, and so waits for approval."""
        pinned = (self.of(server) or {}).get(tool["name"])
        return pinned is None or (pinned != tool and _meaning(pinned) != _meaning(tool))

    def difference(self, server: str, tools: Tools) -> str:
        pinned = self.of(server) or {}
        return "\n".join(
            f"{name} {'has changed' if name in pinned else 'is new'}:\n{diff(_lines(pinned.get(name)), _lines(tool))}"
            for name, tool in sorted(tools.items())
        )


def _parse(text: str) -> Tools:
    try:
        return as_object(json.loads(text))
    except ValueError:
        return {}


def _meaning(tool: Json) -> Json:
    return {key: _unordered(value) for key, value in tool.items() if key not in ("_meta", "icons")}


def _unordered(value: Any, key: str = "") -> Any:
    """Servers build some of a schema's lists from sets."""
    if isinstance(value, dict):
        return {
            name: item if name in _DATA and key != "properties" else _unordered(item, name)
            for name, item in value.items()
        }
    if isinstance(value, list):
        items = [_unordered(item) for item in value]
        return sorted(items, key=lambda item: json.dumps(item, sort_keys=True)) if key in _SETS else items
    return value


def _lines(tool: Json | None) -> list[str]:
    text = json.dumps(_meaning(tool), indent=2, sort_keys=True, ensure_ascii=False) if tool else ""
    return text.encode(errors="backslashreplace").decode().split("\n") if text else []
