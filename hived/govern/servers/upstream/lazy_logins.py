"""OAuth, loaded when it is first needed: the SDK takes a second to import."""

import importlib
from typing import TYPE_CHECKING

import trio

from hived.core.device.device import Device

if TYPE_CHECKING:
    from hived.govern.servers.upstream.oauth import Logins


class LazyLogins:
    def __init__(self, device: Device) -> None:
        self._tokens = device.folder.path / "oauth"
        # A pre-registered client's secret goes only to the provider that its owner logged in with.
        self._issuers = device.private.table("issuers", str)
        self._loaded: Logins | None = None

    async def get(self) -> "Logins":
        if self._loaded is None:
            module = await trio.to_thread.run_sync(importlib.import_module, f"{__package__}.oauth")
            self._loaded = self._loaded or module.Logins(self._tokens, self._issuers)
        assert self._loaded
        return self._loaded
