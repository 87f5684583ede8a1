"""The hook in a person's own harness: in a connected project, and in the clones of its sessions."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import trio

from hived.api.errors import HiveError
from hived.core.device.paths import Folder
from hived.core.rpc import Json
from hived.features.agents.harnesses.harness import Harness
from hived.features.agents.harnesses.known import HARNESSES
from hived.features.agents.hooks import hook_commands, is_hives, portable_guard
from hived.features.clients.settings_file import SettingsFile, open_settings
from hived.features.clients.tracking import exclude, is_tracked
from hived.features.sessions.store import LocalSession, SessionStore

HOOKS = ("hooks", "PreToolUse")


async def guard_group(harness: Harness, folder: Folder, checkout: Path) -> Json:
    """`checkout` is the project, or a clone of it."""
    name = harness.client.name
    is_shared = await is_tracked(checkout, checkout / harness.hook_file)
    return harness.guard_group(portable_guard(name) if is_shared else hook_commands(folder, name, checkout).guard)


def with_guard(file: SettingsFile, group: Json) -> list[Any]:
    """In the place of an earlier one, since Codex knows the hooks that it trusts by their places."""
    groups = [group if is_hives(one) else one for one in file.items(HOOKS)]
    return groups if group in groups else [*groups, group]


async def has_guard(harness: Harness, checkout: Path) -> bool:
    with suppress(HiveError):
        return any(map(is_hives, (await open_settings(checkout / harness.hook_file)).items(HOOKS)))
    return False


class CloneHooks:
    """A person may start a harness by hand in a session's shell, and git does not bring the hook there."""

    def __init__(self, folder: Folder, session_store: SessionStore) -> None:
        self._folder = folder
        self._session_store = session_store
        self._done: set[tuple[str, str]] = set()

    async def furnish(self) -> None:
        for own in self._session_store.all("active"):
            for name, harness in HARNESSES.items():
                key, project = (own.session.id, name), Path(own.place.project)
                is_due = (
                    own.place.folder
                    and key not in self._done
                    and str(Path(own.place.within, harness.hook_file)) not in own.place.copied
                )
                if is_due and await has_guard(harness, project):
                    with self._session_store.occupying(own.session.id), suppress(HiveError, OSError):
                        await self._add(harness, own)
                        self._done.add(key)

    async def _add(self, harness: Harness, own: LocalSession) -> None:
        clone = self._session_store.folder(own.place)
        file = await open_settings(clone / harness.hook_file)
        is_active = own.session.id in self._session_store.active_ids()
        if is_active and file.path.is_relative_to(clone) and not await is_tracked(clone, file.path):
            await exclude(clone, file.path)
            group = await guard_group(harness, self._folder, clone)
            await trio.to_thread.run_sync(lambda: file.write(file.edited({HOOKS: with_guard(file, group)})))
