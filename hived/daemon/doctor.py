"""`hive doctor`. It runs in the daemon, because what matters is what the daemon can find and reach."""

from collections.abc import Mapping, Sequence

import trio

from hived.api.caller import Caller
from hived.api.errors import HiveError, from_os
from hived.api.status import FindingReport, RunDoctor, flagged
from hived.base.device_checks import check_device
from hived.core.core import Core
from hived.core.runtime.feature import Check, Feature

CHECK_S = 4


class Doctor:
    def __init__(self, checks: Mapping[str, Check]) -> None:
        self._checks = checks

    @RunDoctor.handler
    async def examine(self, caller: Caller, request: RunDoctor) -> list[FindingReport]:
        """All checks run at once, and one that fails or dawdles costs only its own findings."""
        found = {
            name: [flagged(name, f"this check took over {CHECK_S} s", "run `hive doctor` again")]
            for name in self._checks
        }

        async def run(name: str, check: Check) -> None:
            try:
                found[name] = await check(caller)
            except (HiveError, OSError) as error:
                cause = error if isinstance(error, HiveError) else from_os(error)
                found[name] = [flagged(name, cause.message, cause.hint, "problem")]

        with trio.move_on_after(CHECK_S):
            async with trio.open_nursery() as nursery:
                for name, check in self._checks.items():
                    nursery.start_soon(run, name, check)
        return [finding for findings in found.values() for finding in findings]


def build(core: Core, features: Sequence[Feature]) -> Feature:
    async def device(caller: Caller) -> list[FindingReport]:
        return await trio.to_thread.run_sync(check_device, core.device.folder, abandon_on_cancel=True)

    checks: dict[str, Check] = {"device": device}
    return Feature(handlers=[Doctor(checks | {name: check for f in features for name, check in f.checks.items()})])
