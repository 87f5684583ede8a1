"""What only a person does: going to an agent, answering its prompt, and bringing back all that is down."""

import hashlib
import re

from hived.api.agents import Attachment
from hived.api.caller import Caller
from hived.api.crew import (
    AgentScreen,
    AnswerAgent,
    AttachAgent,
    PreviewAgent,
    ResumeAgent,
    ResumeAll,
    Resumed,
)
from hived.api.errors import HiveError
from hived.api.sessions import AttachSession
from hived.base.tmux import Pane
from hived.work.agents.feature import AgentsFeature
from hived.work.agents.store import LocalAgent
from hived.work.crew.rules import SpawnRules
from hived.work.crew.workers import Workers
from hived.work.sessions.feature import SessionsFeature

PROMPT_LINES = 300


class Attending:
    def __init__(self, rules: SpawnRules, agents: AgentsFeature, sessions: SessionsFeature, workers: Workers) -> None:
        self._rules = rules
        self._agent_store = agents.store
        self._monitor = agents.monitor
        self._agent_reports = agents.reports
        self._tmux = agents.tmux
        self._starter = sessions.starter
        self._workers = workers

    @AttachAgent.handler
    async def attach(self, caller: Caller, request: AttachAgent) -> Attachment:
        pane = await self._pane(record := self._rules.find(caller, request.agent))
        await self._monitor.mark_read(record)
        await self._tmux.run(["select-window", "-t", pane.id], ["select-pane", "-t", pane.id])
        return Attachment(tmux=self._tmux.words(), target=pane.id, name=pane.tmux_name)

    @PreviewAgent.handler
    async def preview(self, caller: Caller, request: PreviewAgent) -> AgentScreen:
        pane = await self._pane(record := self._rules.find(caller, request.agent))
        if request.whole:
            await self._monitor.mark_read(record)
        text = await self._tmux.tail(pane.id, PROMPT_LINES)
        # What blinks or spins is left out, and where the cursor stands is not.
        token = hashlib.sha256("".join(re.findall(r"[!-~\w\u276f\u203a]", text)).encode()).hexdigest()
        return AgentScreen(text=text, token=token if self._monitor.of(record).state == "needs-approval" else None)

    @AnswerAgent.handler
    async def answer(self, caller: Caller, request: AnswerAgent) -> None:
        pane = await self._pane(record := self._rules.find(caller, request.agent))
        if (await self.preview(caller, PreviewAgent(agent=record.id)))["token"] != request.token:
            raise HiveError(f"{record.name} no longer shows that prompt, so nothing was pressed", "read it again")
        if pane.is_scrolled:
            await self._tmux.run(["send-keys", "-X", "-t", pane.id, "cancel"])
        await self._tmux.run(["send-keys", "-t", pane.id, request.key])

    @ResumeAll.handler
    async def resume(self, caller: Caller, request: ResumeAll) -> Resumed:
        await self._monitor.keep_looking()
        down = [one for one in self._agent_store.all() if one.has_pane and self._monitor.of(one).state == "not-found"]
        result = Resumed(resumed=[], failed={})
        for record in sorted(down, key=lambda one: one.shared.role == "worker"):
            address = self._agent_reports.own(record)["address"]
            try:
                if record.shared.role == "window" and record.shared.session:
                    await self._starter.attach(caller, AttachSession(session=record.shared.session))
                await self._monitor.look()
                if (now := self._agent_store.get(record.id)) and now.has_pane and not self._monitor.of(now).pane:
                    await self._workers.resume(caller, ResumeAgent(agent=record.id))
                result["resumed"].append(address)
            except HiveError as error:
                result["failed"][address] = error.sentence()
        return result

    async def _pane(self, record: LocalAgent) -> Pane:
        await self._monitor.look([record])
        return self._monitor.pane_of(record)
