"""Telling an admin, once, that the starter policy which the team applied has a better successor."""

from hived.api.caller import Caller
from hived.api.policy import TakeNotices
from hived.core.core import Core
from hived.govern.enforcing.policies import Policies

_OLD_STARTERS_RUN = ("git reset --hard", "git clean -f", "sudo")
_BETTER_STARTER = (
    "the starter policy now stops far more accidents, and asks less: move .hive/policy.toml away, run "
    "`hive policy init`, and compare with `hive policy try`"
)


class StarterNotice:
    def __init__(self, core: Core, policies: Policies) -> None:
        self._writer = core.writer
        self._policies = policies
        self._told = core.device.private.table("notices", bool)

    @TakeNotices.handler
    async def take(self, caller: Caller, request: TakeNotices) -> list[str]:
        rules, membership = self._policies.rules(), self._writer.replica.membership
        is_old = any(rule.run == _OLD_STARTERS_RUN for rule in rules) and not any(rule.risk for rule in rules)
        if caller.agent or not is_old or "starter" in self._told or membership.role(self._writer.key) != "admin":
            return []
        await self._told.put({"starter": True})
        return [_BETTER_STARTER]
