"""Taking hive out of one checkout."""

from contextlib import suppress
from pathlib import Path

from hived.api.caller import Caller
from hived.api.clients import UnlinkProject
from hived.api.command import Outcome
from hived.api.errors import HiveError
from hived.base.checkout import MARKER
from hived.core.core import Core
from hived.govern.connecting.connecting import ClientRegistration
from hived.govern.connecting.tracking import is_tracked
from hived.work.agents.store import AgentStore
from hived.work.sessions.store import SessionStore

_GENERATED = (
    "workspace",
    "keeper",
    ".gitignore",
    "schemas/*",
    ".previous/*",
    "mcp-servers.json",
    "trust.toml",
    "sessions.toml",
    "status.json",
)


class Unlinking:
    def __init__(
        self, core: Core, agent_store: AgentStore, session_store: SessionStore, registration: ClientRegistration
    ) -> None:
        self._settings = core.device.settings
        self._keeping = core.device.keeping
        self._idle = core.idle
        self._agent_store = agent_store
        self._session_store = session_store
        self._registration = registration

    @UnlinkProject.handler
    async def unlink(self, caller: Caller, request: UnlinkProject) -> Outcome:
        project = caller.require_project()
        if names := [
            own.session.name for own in self._session_store.all("active") if own.place.project == str(project)
        ]:
            raise HiveError(
                f"this project still has sessions: {', '.join(names)}", "end them with `hive session delete`"
            )
        if names := [one.name for one in self._agent_store.all() if one.has_pane and one.project == str(project)]:
            raise HiveError(f"this project still has agents: {', '.join(names)}", "end them with `hive agent close`")
        return Outcome(changed=True, notes=await self.remove(project))

    async def leave_machine(self) -> list[str]:
        return [f"took hive out of {path}" for path in await self._registration.leave_machine()]

    async def remove(self, project: Path) -> list[str]:
        """What people wrote, and what git tracks, stays. Returns notes."""
        notes = [f"put {path} back as it was" for path in await self._registration.leave_project(project)]
        async with self._settings.edit() as settings:
            settings.projects = [other for other in settings.projects if other != str(project)]
        await self._idle()  # so that no file is still being written
        folder = project / ".hive"
        if self._keeping.is_others(project):
            return [*notes, f"another device's daemon keeps {folder}, so it stays"]
        for file in [file for pattern in _GENERATED for file in folder.glob(pattern)]:
            if not file.parent.is_symlink() and not file.is_dir() and not await is_tracked(project, file):
                file.unlink(missing_ok=True)
        for own in (folder / "schemas", folder / ".previous", folder):
            with suppress(OSError):
                own.rmdir()
        if (project / MARKER).exists():
            notes.append(f"git tracks {project / MARKER}, so it stays, and the next `hive` command here uses it")
        elif folder.exists():
            notes.append(f"what people wrote in {folder} stays")
        return notes
