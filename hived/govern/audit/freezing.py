"""`hive freeze` and `hive thaw`. A freeze is a policy, so it holds offline, and devices confirm it as they do any."""

import hashlib

import trio

from hive_protocol.draft import Draft
from hive_protocol.projections import policy
from hive_protocol.projections.policy import FREEZE, Policy, PolicyApplied, PolicyRemoved, PolicyRule
from hived.api.asking import Freeze, FreezeReport, ShowFreeze, Thaw
from hived.api.caller import Caller
from hived.api.command import Outcome
from hived.api.errors import ConfirmationError, HiveError, HiveWarning
from hived.base.wording import bulleted, listed
from hived.core.core import Core
from hived.govern.audit.devices import Devices
from hived.govern.enforcing.policies import Policies
from hived.govern.servers.servers import Servers
from hived.policy.deciding import RuleSet
from hived.team.members import find_person


class Freezing:
    def __init__(self, core: Core, policies: Policies, servers: Servers, devices: Devices) -> None:
        self._writer = core.writer
        self._replica = core.writer.replica
        self._policies = policies
        self._servers = servers
        self._devices = devices

    @Freeze.handler
    async def freeze(self, caller: Caller, request: Freeze) -> FreezeReport:
        self._writer.require_admin("freeze")
        name, rule = self._scope(request.server, request.member, self._writer.screen.mask(request.reason))
        # Release 2 takes a rule with no condition to be about MCP calls alone.
        own_tools = PolicyRule(
            "deny", run=("*",), read=("/",), write=("/",), fetch=("*",), who=rule.who, reason=rule.reason
        )
        frozen = Policy(rules=(rule,) if rule.server else (rule, own_tools))
        if not request.yes:
            preview = f"This stops {self._described(RuleSet(name, frozen))}, until an admin runs `hive thaw`."
            raise ConfirmationError("freezing needs confirmation", preview=preview)
        # It is written even if it is in force, so that it beats a thaw which this device has not heard of.
        await self._writer.append(lambda draft: draft.append(PolicyApplied(name, frozen, rule.reason, must=True)))
        with trio.move_on_after(request.timeout):
            while (position := self._writer.log.position) and (await self.show(caller, ShowFreeze()))["waiting_for"]:
                await self._writer.changed(position)
        return await self.show(caller, ShowFreeze())

    @ShowFreeze.handler
    async def show(self, caller: Caller, request: ShowFreeze) -> FreezeReport:
        report = FreezeReport(frozen=list(map(self._described, self._frozen())), stopped=[], waiting_for=[])
        reports, rules = (
            await self._devices.reports() if report["frozen"] else {},
            [one.policy.rules[0] for one in self._frozen()],
        )
        for member in self._replica.membership.present():
            devices = self._policies.people().devices(member.key)
            if not member.is_shared and any(not rule.who or not devices.isdisjoint(rule.who) for rule in rules):
                has_it = member.key == self._writer.key or (
                    member.key in reports and self._devices.has_current_policy(reports[member.key])
                )
                report["stopped" if has_it else "waiting_for"].append(member.name)
        return report

    @Thaw.handler
    async def thaw(self, caller: Caller, request: Thaw) -> Outcome:
        self._writer.require_admin("thaw")
        only = self._scope(request.server, request.member, "")[0] if request.server or request.member else None
        if not (ended := {one.name: self._described(one) for one in self._frozen() if only in (None, one.name)}):
            raise HiveError("that is not frozen" if only else "nothing is frozen", "`hive status` shows what is")
        if not request.yes:
            raise ConfirmationError(
                "thawing needs confirmation", preview=f"This ends the freeze of:\n{bulleted(list(ended.values()))}"
            )

        def remove(draft: Draft) -> None:
            for name in ended:
                draft.append(PolicyRemoved(name))

        await self._writer.append(remove)
        return Outcome(changed=True, notes=[f"still frozen: {self._described(one)}" for one in self._frozen()])

    async def warnings(self, caller: Caller) -> list[HiveWarning]:
        if not self._frozen():
            return []
        report = await self.show(caller, ShowFreeze())
        late = f"; not confirmed by {listed(report['waiting_for'])}" if report["waiting_for"] else ""
        return [
            HiveWarning("frozen", f"frozen: {'; '.join(report['frozen'])}{late}", "an admin ends that with `hive thaw`")
        ]

    def _frozen(self) -> list[RuleSet]:
        return [one for one in self._policies.in_force() if policy.is_freeze(one.name) and one.policy.rules]

    def _scope(self, server: str | None, member: str | None, reason: str) -> tuple[str, PolicyRule]:
        people, servers = self._policies.people(), (self._servers.get(server).id,) if server else ()
        who = tuple(sorted(people.devices(find_person(people, self._replica.membership, member)))) if member else ()
        name = hashlib.sha256(repr((servers, who[:1])).encode()).hexdigest()[:8] if servers or who else "all"
        return FREEZE + name, PolicyRule("deny", server=servers, who=who, reason=reason)

    def _described(self, frozen: RuleSet) -> str:
        rule = frozen.policy.rules[0]
        whose = f"{self._policies.people().name_of(bytes.fromhex(rule.who[0]))}'s agents" if rule.who else "every agent"
        what = f"the server {rule.server[0]}, for" if rule.server else "every call of"
        return f"{what} {whose}" + (f" ({rule.reason})" if rule.reason else "")
