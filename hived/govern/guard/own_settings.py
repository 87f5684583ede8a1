"""While a policy rules an agent's own tools, the agent may not use them to switch that off."""

from collections.abc import Sequence

import trio

from hived import hook
from hived.api.environment import Variables
from hived.api.errors import HiveError
from hived.base.checkout import MARKER
from hived.clients.agents.known import HARNESSES
from hived.core.device.device import Device
from hived.govern.enforcing.policies import Policies
from hived.policy.actions import Attempt, FileUse, Part
from hived.policy.globs import path_matches


class OwnSettings:
    def __init__(self, device: Device, policies: Policies) -> None:
        self._folder = device.folder
        self._terminals = device.terminals
        self._policies = policies

    async def limit(self, attempt: Attempt) -> None:
        if self._policies.is_guarding():
            globs = self._globs(self._terminals.of_caller(attempt.caller).variables())
            if part := await trio.to_thread.run_sync(_lifting, attempt, globs):
                raise HiveError(f"{part} could turn off the team's policy, so it is denied", "ask the user to do it")

    def _globs(self, variables: Variables) -> list[str]:
        own = ("workspaces", "edits", "hook.sh", "machine.json", "off")
        globs = [*(str(self._folder.home.path / name) for name in own), str(self._folder.socket("hook")), hook.__file__]
        globs += [str(MARKER), f"**/{MARKER}"]
        for harness in HARNESSES.values():
            for name in harness.hooks.guard_files:
                globs += [name, f"**/{name}", str(harness.client.home_file(name, variables))]
        return globs


def _lifting(attempt: Attempt, globs: Sequence[str]) -> Part | None:
    for part in attempt.parts:
        if (
            isinstance(part, FileUse)
            and part.verb == "write"
            and path_matches(globs, part, attempt.situation) is not False
        ):
            return part
    return None
