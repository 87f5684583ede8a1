"""`hive policy explain`: what would happen, and why."""

import dataclasses
from collections.abc import Callable

import trio

from hive_protocol.projections.catalog import in_session
from hived.api.caller import Caller
from hived.api.policy import ExplainAction, GetTrust, Level, RulingReport
from hived.core.core import Core
from hived.govern.enforcing.policies import Policies
from hived.govern.rules.known_tools import KnownTools
from hived.govern.servers.servers import Servers
from hived.policy.actions import Action
from hived.policy.checking import own_action
from hived.policy.deciding import Ruling, decide
from hived.team.members import find_person


class Explaining:
    def __init__(
        self,
        core: Core,
        policies: Policies,
        servers: Servers,
        tools: KnownTools,
        scope: Callable[[str | None], str | None],
    ) -> None:
        self._replica = core.writer.replica
        self._machine = core.device.machine
        self._policies = policies
        self._servers = servers
        self._tools = tools
        self._scope = scope

    @ExplainAction.handler
    async def explain(self, caller: Caller, request: ExplainAction) -> RulingReport:
        ruling, answer = await self.answer(caller, request)
        return RulingReport(
            level=ruling.level,
            policy=ruling.policy,
            rule=ruling.rule,
            reason=self._policies.reason(ruling),
            varies=ruling.varies,
            answer=answer,
        )

    async def answer(self, caller: Caller, request: ExplainAction) -> tuple[Ruling, str]:
        """The ruling, and the same in words. `hive why` gives this answer too."""
        caller = dataclasses.replace(caller, session=self._scope(request.session) or caller.session)
        people, membership = self._policies.people(), self._replica.membership
        device = find_person(people, membership, request.member) if request.member else None
        situation, notes = await self._policies.situation_now(caller, device), []
        if request.server and request.tool:
            action: Action = self._tools.use(request.server, request.tool, request.arguments)
            if request.server not in self._tools.ids():
                notes.append(f"There is no server {request.server} yet.")
            elif request.tool not in (self._tools.of(request.server) or ()):
                notes.append("This device has not seen that tool, and takes it to have no annotations.")
        else:
            action = own_action(request.run, request.read, request.write, request.fetch)
        rulebook = self._servers.rulebook(request.server or "")
        ruling = await trio.to_thread.run_sync(decide, rulebook, action, self._policies.travelling(situation))
        if not request.server and self._machine.excepted():
            notes.append("That is for this project; some other folders here are exempt.")
        if ruling.varies:
            notes.append("Its arguments could change that.")
        subject = f"{action}{in_session(request.session)}" if request.server else str(ruling.part or "this call")
        return ruling, " ".join([f"{ruling.level}: {subject}, because {self._policies.cause(ruling)}.", *notes])

    @GetTrust.handler
    async def level(self, caller: Caller, request: GetTrust) -> Level:
        return self._tools.ruling(
            dataclasses.replace(caller, session=self._scope(request.session)), request.server, request.tool
        ).level
