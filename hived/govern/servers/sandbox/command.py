"""`hive mcp sandbox`."""

import os
from pathlib import Path

from msgspec.structs import replace

from hived.api.caller import Caller
from hived.api.errors import HiveError
from hived.api.servers import SandboxServer, ServerChange
from hived.clients.manifests.entry import require_launchable, sandbox_of
from hived.core.core import Core
from hived.govern.servers.changing import ChangePlan, ServerChanges


class SandboxCommand:
    def __init__(self, core: Core, changes: ServerChanges) -> None:
        self._device = core.device
        self._changes = changes

    @SandboxServer.handler
    async def sandbox(self, caller: Caller, request: SandboxServer) -> ServerChange:
        server = self._changes.changeable(request.id)
        write, read = ([_portable(path, caller) for path in paths] for paths in (request.write, request.read))
        definition = replace(server.definition, sandbox=None if request.off else sandbox_of(write, read, request.hosts))
        require_launchable(server.id, definition)
        if self._device.secrets.mask(text := repr(definition.sandbox)) != text:
            raise HiveError("this sandbox holds a secret, which would stay in the log", "write ${NAME} for it")
        is_narrower = server.definition.narrowed_to(definition) == definition and not self._changes.adopts(server)
        return await self._changes.carry_out(
            caller, ChangePlan(server, definition, None, []), yes=request.yes or is_narrower
        )


def _portable(path: str, caller: Caller) -> str:
    """A shell has made `~/notes` this machine's path, which would mean nothing to a teammate."""
    if not path.startswith("/"):
        return path
    given = Path(os.path.normpath(path))
    if caller.folder and given.is_relative_to(caller.folder):
        return str(given.relative_to(caller.folder))
    return str("~" / given.relative_to(Path.home())) if given.is_relative_to(Path.home()) else str(given)
