"""Comparing a policy file with what is in force, applying it, and taking a policy away."""

import re

from hive_protocol.draft import Draft
from hive_protocol.events import spell
from hive_protocol.membership import Membership
from hive_protocol.projections import catalog, policy
from hive_protocol.projections.grants import Authority, GrantRevoked
from hive_protocol.projections.people import People
from hive_protocol.projections.policy import Policy, PolicyApplied, PolicyRemoved
from hive_protocol.registers import View, Write
from hived.api.caller import Caller
from hived.api.command import Outcome
from hived.api.errors import ConfirmationError, HiveError, nearest
from hived.api.policy import (
    AppliedPolicy,
    ApplyPolicy,
    ComparePolicy,
    GrantReport,
    ListPolicies,
    MovedTool,
    PolicyCheck,
    PolicyDifference,
    PolicyReport,
    RemovePolicy,
)
from hived.base.texts import parsed_in_thread
from hived.base.wording import bulleted
from hived.core.core import Core
from hived.core.log.feed import iso_time
from hived.core.log.log import now_ms
from hived.core.runtime.pacing import paced
from hived.govern.enforcing.policies import Policies
from hived.govern.rules.known_tools import KnownTools
from hived.govern.servers.definitions import diff
from hived.policy.actions import ToolUse
from hived.policy.checking import check_policy, outranked
from hived.policy.deciding import RuleSet, decide
from hived.policy.file import PolicyFile, as_toml


class PolicyCommands:
    def __init__(self, core: Core, policies: Policies, tools: KnownTools) -> None:
        self._writer = core.writer
        self._replica = core.writer.replica
        self._policies = policies
        self._secrets = core.device.secrets
        self._tools = tools

    @ListPolicies.handler
    async def show(self, caller: Caller, request: ListPolicies) -> list[PolicyReport]:
        name = request.name and self._name(request.name)
        reports = policy_reports(self._replica.state, self._replica.membership)
        for one in reports:
            one["grants"] = self._grants_under(one["name"])
        return [one for one in reports if name in (None, one["name"])]

    def _grants_under(self, name: str) -> list[GrantReport]:
        name_of = self._policies.people().name_of
        return [
            GrantReport(
                grant=write.event.grant,
                event=spell(write.id),
                to=name_of(write.event.to),
                by=name_of(write.author),
                rule=self._policies.number_of(name, write.event.exemption.rule_id) or 0,
                scope=write.event.exemption.scope,
                until=iso_time(write.event.until_ms),
                is_for_one_conversation=bool(write.event.conversation),
            )
            for write in self._policies.grants()
            if write.event.exemption.policy == name and write.event.until_ms > now_ms()
        ]

    @ComparePolicy.handler
    async def compare(self, caller: Caller, request: ComparePolicy) -> PolicyDifference:
        file, check = await _read(request.content, request.source)
        return await self._difference(
            caller,
            file.name,
            file.with_keys(self._replica.membership, self._policies.people()),
            check["failures"] + check["warnings"],
        )

    @ApplyPolicy.handler
    async def apply(self, caller: Caller, request: ApplyPolicy) -> AppliedPolicy:
        self._writer.require_admin("apply a policy")
        file, check = await _read(request.content, request.source)
        if check["failures"]:
            raise HiveError(f"{request.source}, {'; '.join(check['failures'][:5])}", "correct the rules or the tests")
        wanted, before = file.with_keys(self._replica.membership, self._policies.people()), self._versions(file.name)
        if self._secrets.mask(text := repr(wanted)) != text:
            raise HiveError(
                f"{request.source} holds one of this device's secrets", "take it out: the log keeps a policy for good"
            )
        difference = await self._difference(caller, file.name, wanted, check["warnings"])
        if not difference["changed"]:
            return AppliedPolicy(changed=False, notes=[], diff="")
        if not request.yes:
            raise ConfirmationError(
                f"applying the policy {file.name} needs confirmation", preview=difference["preview"]
            )
        await self._append(PolicyApplied(file.name, wanted, self._secrets.mask(request.reason), must=True), before)
        return AppliedPolicy(changed=True, notes=difference["warnings"], diff=difference["diff"])

    @RemovePolicy.handler
    async def remove(self, caller: Caller, request: RemovePolicy) -> Outcome:
        self._writer.require_admin("remove a policy")
        before = self._versions(name := self._name(request.name))
        if not request.yes:
            raise ConfirmationError(
                f"removing the policy {name} needs confirmation",
                preview=(await self._difference(caller, name, None, []))["preview"],
            )
        await self._append(PolicyRemoved(name), before)
        return Outcome(changed=True, notes=[])

    async def _append(self, event: PolicyApplied | PolicyRemoved, replaced: list[Write[PolicyApplied]]) -> None:
        def append(draft: Draft) -> None:
            self._writer.require_admin("change a policy")
            if [write for write in policy.in_force(draft) if write.event.name == event.name] != replaced:
                raise HiveError(f"{event.subject()} has just been changed", "try again")
            before = Authority(draft, self._replica.membership).grants()
            draft.append(event)
            # These have ended with their rules, and must not come back if a rule does.
            after = Authority(draft, self._replica.membership)
            for grant in (one.event for one in before if one.event.until_ms > now_ms()):
                if not after.rules(grant.exemption):
                    draft.append(GrantRevoked(grant.grant))

        await self._writer.append(append)

    def _name(self, wanted: str) -> str:
        if wanted.lower() not in (names := [rule_set.name for rule_set in self._policies.in_force()]):
            raise HiveError(f"there is no policy {wanted}", nearest(wanted, names, "see `hive policy show`"))
        return wanted.lower()

    def _versions(self, name: str) -> list[Write[PolicyApplied]]:
        return [write for write in policy.in_force(self._replica.state) if write.event.name == name]

    async def _difference(
        self, caller: Caller, name: str, wanted: Policy | None, warnings: list[str]
    ) -> PolicyDifference:
        membership, versions = self._replica.membership, self._versions(name)
        people = self._policies.people()
        new = as_toml(name, wanted, membership, people).splitlines() if wanted else []
        olds = [as_toml(name, write.event.policy, membership, people).splitlines() for write in versions] or [[]]
        text = "\n\n".join(_near_changes(diff(old, new)) for old in olds if old != new)
        tools = await self._moved(caller, name, wanted)
        warnings = [
            *warnings,
            *outranked(wanted or Policy(), [one for one in self._policies.in_force() if one.name != name]),
            *self._turned_off(wanted),
            *(unknown.sentence() for unknown in self._tools.unknown_in(name, wanted or Policy())),
            *self._tools.unmarked_for(wanted or Policy()),
        ]
        moved = [f"{tool['server']} {tool['tool']}: {tool['before']} -> {tool['after']}" for tool in tools]
        changed = [write.event.policy for write in versions] != [wanted]
        shown = [text or "It settles a conflict."] if changed else [f"The policy {name} is in force as it is."]
        shown += ([f"\nFor this device, in this project:\n{bulleted(moved, 50)}"] if moved else []) + [
            f"warning: {one}" for one in warnings
        ]
        return PolicyDifference(
            name=name,
            changed=changed,
            diff=text,
            tools=tools,
            warnings=warnings,
            preview="\n".join(shown),
        )

    async def _moved(self, caller: Caller, name: str, wanted: Policy | None) -> list[MovedTool]:
        def move(use: ToolUse) -> MovedTool | None:
            rulings = (decide(rulebook, use, situation) for rulebook in (now, then))
            before, after = (ruling.level + (", or by its arguments" if ruling.varies else "") for ruling in rulings)
            return MovedTool(server=use.server, tool=use.tool, before=before, after=after) if before != after else None

        now, situation = self._policies.rulebook(), self._policies.situation(caller)
        then = now._replace(
            policies=[*(one for one in now.policies if one.name != name), *([RuleSet(name, wanted)] if wanted else [])]
        )
        return await paced(map(move, self._tools.all()))

    def _turned_off(self, wanted: Policy | None) -> list[str]:
        if wanted is None or wanted.servers == "members":
            return []
        state, membership = self._replica.state, self._replica.membership
        admins = {key for key in membership.storable if membership.role(key) == "admin"}
        return [
            f"a member set up {id}, so it is off until an admin runs `hive mcp enable {id}`"
            for id in (write.event.server for write in catalog.installations(state))
            if catalog.is_enabled(state, id) and not catalog.is_enabled(state, id, authors=admins)
        ]


async def _read(content: bytes, source: str) -> tuple[PolicyFile, PolicyCheck]:
    return await parsed_in_thread(source, lambda: (file := PolicyFile(content, source), check_policy(file)))


def _near_changes(marked: str) -> str:
    """Keep only the tables of a diff in which something changes."""
    tables = re.split(r"\n(?=. \[)", marked)
    return "\n".join(table for table in tables if re.search(r"(?m)^[+-] \S", table))


def policy_reports(view: View, membership: Membership) -> list[PolicyReport]:
    people = People(view, membership)
    return [
        PolicyReport(
            name=write.event.name,
            event=spell(write.id),
            author=membership.name_of(write.author),
            time=iso_time(write.time_ms),
            reason=write.event.reason,
            rules=len(write.event.policy.rules),
            text=as_toml(write.event.name, write.event.policy, membership, people),
        )
        for write in policy.in_force(view)
    ]
