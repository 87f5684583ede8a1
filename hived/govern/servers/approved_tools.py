"""Tools and instructions as this device first saw them. A server cannot change what agents read unnoticed."""

import json
from collections.abc import Collection

from hived.base.rpc import Json, as_object
from hived.core.device.private import PrivateStore
from hived.core.runtime.changes import Topic
from hived.govern.servers.definitions import diff
from hived.govern.servers.listed_tools import ListedTools, unpacked
from hived.govern.servers.tool_changes import Tools, differs, laid_out


class ApprovedTools:
    def __init__(self, private: PrivateStore) -> None:
        self._private = private
        # Each as JSON text, because a server's strings need not be valid Unicode.
        self._texts = private.table("pins", str, Topic.TOOLS)
        self._instructions = private.table("pinned_instructions", str, Topic.TOOLS)
        self._earlier = private.table("earlier_pins", tuple[bytes, bytes])
        """The version before the last upgrade, to which an undo leads back, and its packed tools."""
        self._parsed: dict[str, tuple[str, Tools]] = {}

    def of(self, server: str) -> Tools | None:
        """None until the server has first been seen."""
        if (text := self._texts.get(server)) is None:
            return None
        if server not in self._parsed or self._parsed[server][0] is not text:
            self._parsed[server] = text, _parse(text)
        return self._parsed[server][1]

    async def approve(self, server: str, tools: Tools) -> None:
        async with self._private.transaction():
            await self._texts.put({server: json.dumps({**(self.of(server) or {}), **tools})})

    async def approve_first_sight(self, server: str, tools: Tools, instructions: str) -> None:
        if server in self._texts and server in self._instructions:
            return
        async with self._private.transaction():
            if server not in self._texts and not self._private.has_losses:
                await self.approve(server, tools)
            if server not in self._instructions and not self._private.has_losses:
                await self.approve_instructions(server, instructions)

    async def distrust_unknown(self, approved: Collection[str]) -> None:
        """After damage, a server with no approved tools may have lost them, and so all its tools wait for approval."""
        if self._private.has_losses:
            async with self._private.transaction():
                await self._texts.put({server: "{}" for server in approved if server not in self._texts})
                await self._instructions.put({server: "" for server in approved if server not in self._instructions})
                await self._private.accept_losses()

    async def forget(self, server: str) -> None:
        async with self._private.transaction():
            await self._texts.put({server: None})
            await self._instructions.put({server: None})
            await self._earlier.put({server: None})

    def instructions(self, server: str) -> str | None:
        """None until they have first been seen. Release 1 kept none, so its approvals cover the next that come."""
        return self._instructions.get(server)

    async def approve_instructions(self, server: str, text: str) -> None:
        await self._instructions.put({server: text})

    def instructions_need_approval(self, server: str, text: str) -> bool:
        return bool(text.strip()) and text.split() != (self.instructions(server) or "").split()

    def instructions_difference(self, server: str, text: str) -> str:
        return (
            f"Its instructions have changed:\n{diff((self.instructions(server) or '').splitlines(), text.splitlines())}"
        )

    def needs_approval(self, server: str, tool: Json) -> bool:
        """Whether a tool is new or changed, and so waits for approval."""
        return differs((self.of(server) or {}).get(tool["name"]), tool)

    def difference(self, server: str, tools: Tools) -> str:
        return laid_out(self.of(server) or {}, tools)

    def offer_difference(self, server: str, offer: ListedTools) -> str:
        """Empty if it offers what is approved."""
        old, text = self.of(server) or {}, offer.instructions or ""
        changed = {name: tool for name, tool in offer.told().items() if self.needs_approval(server, tool)}
        instructions = (
            self.instructions_difference(server, text) if self.instructions_need_approval(server, text) else ""
        )
        return "\n".join(filter(None, (laid_out(old, changed, old.keys() - offer.tools.keys()), instructions)))

    def earlier(self, server: str, version: bytes) -> ListedTools | None:
        offered_by, packed = self._earlier.get(server, (b"", b""))
        return unpacked(packed) if offered_by == version else None

    async def approve_offer(self, server: str, offer: ListedTools, left_version: bytes) -> None:
        before = ListedTools(dict(self.of(server) or {}), self.instructions(server))
        kept = {name: tool for name, tool in (self.of(server) or {}).items() if name in offer.tools}
        async with self._private.transaction():
            await self._earlier.put({server: (left_version, before.packed())})
            await self._texts.put({server: json.dumps(kept | offer.told())})
            if offer.instructions is not None:
                await self.approve_instructions(server, offer.instructions)


def _parse(text: str) -> Tools:
    try:
        return as_object(json.loads(text))
    except ValueError:
        return {}
