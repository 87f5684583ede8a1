"""The hook in a person's own harness: in a connected project, and in the clones of its sessions."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import trio

from hived.api.errors import HiveError
from hived.base.paths import Folder
from hived.base.rpc import Json
from hived.clients.agents.harness import Harness
from hived.clients.agents.hooks import hook_commands, is_hives, portable_guard
from hived.clients.agents.known import HARNESSES
from hived.clients.settings_file import SettingsFile, open_settings
from hived.core.work import Scopes, SessionClone
from hived.govern.connecting.tracking import exclude, is_tracked

HOOKS = ("hooks", "PreToolUse")


async def guard_group(harness: Harness, folder: Folder, checkout: Path) -> Json:
    """`checkout` is the project, or a clone of it."""
    name = harness.client.name
    is_shared = await is_tracked(checkout, checkout / harness.hooks.hook_file)
    return harness.hooks.guard_group(portable_guard(name) if is_shared else hook_commands(folder, name, checkout).guard)


def with_guard(file: SettingsFile, group: Json) -> list[Any]:
    """Put the guard where an earlier one was, since Codex knows the hooks that it trusts by their places."""
    groups = [group if is_hives(one) else one for one in file.items(HOOKS)]
    return groups if group in groups else [*groups, group]


async def has_guard(harness: Harness, checkout: Path) -> bool:
    with suppress(HiveError):
        return any(map(is_hives, (await open_settings(checkout / harness.hooks.hook_file)).items(HOOKS)))
    return False


class CloneHooks:
    """A person may start a harness by hand in a session's shell, and git does not bring the hook there."""

    def __init__(self, folder: Folder, scopes: Scopes) -> None:
        self._folder = folder
        self._scopes = scopes
        self._done: set[tuple[str, str]] = set()

    async def furnish(self) -> None:
        for clone in self._scopes.clones():
            for name, harness in HARNESSES.items():
                key = (clone.session, name)
                is_due = key not in self._done and clone.folder / harness.hooks.hook_file not in clone.copied
                if is_due and await has_guard(harness, clone.project):
                    with self._scopes.occupying(clone.session), suppress(HiveError, OSError):
                        await self._add(harness, clone)
                        self._done.add(key)

    async def _add(self, harness: Harness, clone: SessionClone) -> None:
        file = await open_settings(clone.folder / harness.hooks.hook_file)
        is_active = clone.session in self._scopes.active_ids()
        if is_active and file.path.is_relative_to(clone.folder) and not await is_tracked(clone.folder, file.path):
            await exclude(clone.folder, file.path)
            group = await guard_group(harness, self._folder, clone.folder)
            await trio.to_thread.run_sync(lambda: file.write(file.edited({HOOKS: with_guard(file, group)})))
