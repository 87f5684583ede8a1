"""Saying that there is mail: to the owner on the desktop, and to a waiting agent in its pane."""

from hived.api.caller import Caller
from hived.api.command import Outcome
from hived.api.inbox import SetInboxAlerts
from hived.base.wording import counted
from hived.core.approvals.announcing import announce
from hived.core.core import Core
from hived.core.runtime.changes import Topic
from hived.work.agents.feature import AgentsFeature
from hived.work.inbox.inbox import Inbox

NOTICE = "You have mail. Read it with the inbox tool."
"""All that is ever typed because of a peer."""


class InboxAlerts:
    def __init__(self, core: Core, agents: AgentsFeature, inbox: Inbox) -> None:
        self._writer = core.writer
        self._tmux = core.tmux
        self._terminals = core.device.terminals
        self._agent_store = agents.store
        self._monitor = agents.monitor
        self._pane_input = agents.input
        self._inbox = inbox
        self._allowed = core.device.private.table("mail_notices", bool, Topic.INBOX)

    @SetInboxAlerts.handler
    async def allow(self, caller: Caller, request: SetInboxAlerts) -> Outcome:
        was_on = bool(self._allowed)
        await self._allowed.put({"agents": request.on or None})
        told = "told when it has mail, so a teammate can make it take a turn" if request.on else "not told of mail"
        return Outcome(changed=was_on != request.on, notes=[f"a waiting agent on this device is {told}"])

    async def tell_owner(self) -> None:
        if not self._writer.failure and (news := await self._inbox.take_news(Caller())):
            what = f"{news[0]['kind']} from {news[0]['author']}" if len(news) == 1 else counted(len(news), "item")
            await announce(self._tmux, self._terminals.latest(), f"{what}: hive inbox")

    async def tell_agents(self) -> None:
        """A report comes from an agent on this device, and so needs nobody's leave."""
        for record in self._agent_store.all():
            is_waiting = record.has_pane and record.program.harness and self._monitor.of(record).state == "ready"
            if (
                is_waiting
                and (self._allowed or self._inbox.has_reports(record))
                and not self._pane_input.has_messages(record)
                and await self._inbox.take_news(record.caller(), None if self._allowed else ["report"])
            ):
                await self._pane_input.queue(record, NOTICE)
