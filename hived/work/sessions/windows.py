"""A session's side of tmux."""

import os
import shutil
from pathlib import Path

from msgspec.structs import replace

from hive_protocol.projections.agents import Agent
from hive_protocol.projections.sessions import Session
from hived.api.environment import Environment
from hived.api.errors import HiveError, nearest
from hived.base.tmux import Pane, PaneCommand
from hived.clients.agents.known import LAUNCHERS
from hived.core.config.projects import Configs
from hived.core.config.schema import Window
from hived.core.device.ids import new_id
from hived.work.agents import programs
from hived.work.agents.feature import AgentsFeature
from hived.work.agents.programs import Program
from hived.work.agents.store import LocalAgent
from hived.work.sessions.rules import rule_for
from hived.work.sessions.store import LocalSession, SessionRecord, SessionStore

Plan = list[tuple[Window, Program | None]]


class SessionWindows:
    def __init__(self, configs: Configs, session_store: SessionStore, agents: AgentsFeature) -> None:
        self._configs = configs
        self._session_store = session_store
        self._agent_store = agents.store
        self._launcher = agents.launcher
        self._monitor = agents.monitor
        self._panes = agents.panes
        self._tmux = agents.tmux

    async def plan(self, project: Path, url: str, environment: Environment, harness: str | None = None) -> Plan:
        """Raises if tmux or an agent's program is missing, before anything is made."""
        self._tmux.require()
        config, plan = await self._configs.of(project), Plan()
        windows = list((await rule_for(config, url)).windows or (Window("shell"),))
        if harness:
            if harness not in config.agents.profiles and harness.lower() not in LAUNCHERS:
                known = [*LAUNCHERS, *config.agents.profiles]
                raise HiveError(
                    f"{harness} is not a harness or a profile",
                    nearest(harness, known, f"use one of {', '.join(known)}"),
                )
            first = next((window for window in windows if window.agent), None)
            windows = [Window(harness, harness), *(window for window in windows if window is not first)]
        for window in windows:
            program = None
            if window.agent:
                profile = programs.named(config.agents, window.agent)
                programs.require_installed(
                    program := programs.resolve(config.agents, profile, window.agent, project, environment), environment
                )
            plan.append((window, program))
        return plan

    async def plan_again(self, own: LocalSession, environment: Environment) -> Plan:
        """In a session of the runner's, the person gets its agent's conversation, and a shell."""
        if (record := self._unattended(own.session.id)) is None:
            return await self.plan(Path(own.place.project), own.place.url, environment, own.place.harness)
        resumed: Plan = [(Window(record.name, record.name), record.program)] if record.program.harness else []
        return [*resumed, (Window("shell"), None)]

    def _unattended(self, id: str) -> LocalAgent | None:
        return next(
            (record for record in self.agents(id) if record.is_unattended and not record.shared.read_only), None
        )

    def agents(self, id: str) -> list[LocalAgent]:
        return [record for record in self._agent_store.all() if record.shared.session == id and not record.is_closed]

    async def open(
        self, session: Session, place: SessionRecord, plan: Plan, environment: Environment, prompt: str = ""
    ) -> list[LocalAgent]:
        """Returns the agents, which are yet to be announced. Those that it had before resume their conversations."""
        path, env = self._session_store.path(place) / place.opens_in, self._session_store.variables(session.id)
        path = Path(os.path.normpath(path)) if place.opens_in and path.is_dir() else self._session_store.folder(place)
        earlier = {record.name: record for record in self.agents(session.id) if record.shared.role == "window"}
        if taken := self._unattended(session.id):
            earlier[taken.name] = replace(taken, shared=replace(taken.shared, role="window"))
        records, launches = list[LocalAgent](), []
        for window, program in plan:
            if program is None:
                words = ["sh", "-c", f'{window.command}\nexec "${{SHELL:-sh}}"'] if window.command else []
                launches.append((window.name, PaneCommand(words, path)))
                continue
            name = window.name[:64] or program.title
            shared = Agent(new_id(), name, "window", program.title, program.read_only, session=session.id)
            record = LocalAgent(
                shared, program, place.project, str(path), program.brief, env, repository=place.repository
            )
            if (old := earlier.pop(name, None)) and old.program == program:
                record = replace(old, cwd=str(path), env=env, repository=place.repository)
            first = "" if records else prompt
            self._monitor.expect(record, has_prompt=bool(first))
            launches.append((window.name, await self._launcher.in_pane(record, environment, first)))
            records.append(record)
        await self._agent_store.put(*records)
        names = [place.slug, f"{place.slug}-{session.id}", f"{place.slug}-{new_id()}"]
        if place.is_whole and (restored := await self._adopt(session.id, place)):
            await self._panes.reopen(restored, launches, environment.variables() | env)
        else:
            await self._panes.open(session.id, names, launches, environment.variables() | env)
        return records

    async def end(self, id: str) -> None:
        if shutil.which("tmux"):
            own = {record.id for record in self.agents(id)}
            if place := self._session_store.by_id.get(id):
                await self._adopt(id, place)
            panes = await self._tmux.panes()
            await self._panes.end([pane for pane in panes if pane.label == id or pane.agent in own])

    async def _adopt(self, id: str, place: SessionRecord) -> list[Pane]:
        names = (place.slug, f"{place.slug}-{id}")
        return await self._panes.adopt(id, names, self._session_store.path(place)) if place.folder else []
