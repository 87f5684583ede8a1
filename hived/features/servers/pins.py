"""Tool definitions as this device first saw them. A server cannot change what agents read unnoticed."""

import json
from collections.abc import Mapping

from msgspec import Struct

from hived.core.device.device import Device
from hived.core.rpc import Json
from hived.features.servers.definitions import diff

Tools = Mapping[str, Json]


class _Stored(Struct):
    by_server: dict[str, str] = {}
    """Each as JSON text, because a server's strings need not be valid Unicode."""


class Pins:
    def __init__(self, device: Device) -> None:
        self._stored = device.document("tools", _Stored)
        self._tools: dict[str, Tools] = {id: json.loads(text) for id, text in self._stored.value.by_server.items()}

    def of(self, server: str) -> Tools | None:
        return self._tools.get(server)

    def pin(self, server: str, tools: Tools) -> None:
        pinned = {**self._tools.get(server, {}), **tools}
        with self._stored.edit() as stored:
            stored.by_server[server] = json.dumps(pinned)
        self._tools[server] = pinned

    def forget(self, server: str) -> None:
        with self._stored.edit() as stored:
            stored.by_server.pop(server, None)
        self._tools.pop(server, None)

    def holds(self, server: str, tool: Json) -> bool:
        """Whether a tool is new or changed, and so waits for approval."""
        pinned = self._tools.get(server, {}).get(tool["name"])
        return pinned is None or (pinned != tool and _meaning(pinned) != _meaning(tool))

    def difference(self, server: str, tools: Tools) -> str:
        pinned = self._tools.get(server, {})
        return "\n".join(
            f"{name} {'has changed' if name in pinned else 'is new'}:\n{diff(_lines(pinned.get(name)), _lines(tool))}"
            for name, tool in sorted(tools.items())
        )


def _meaning(tool: Json) -> Json:
    return {key: value for key, value in tool.items() if key not in ("_meta", "icons")}


def _lines(tool: Json | None) -> list[str]:
    text = json.dumps(_meaning(tool), indent=2, sort_keys=True, ensure_ascii=False) if tool else ""
    return text.encode(errors="backslashreplace").decode().split("\n") if text else []
