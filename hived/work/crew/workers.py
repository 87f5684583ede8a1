"""Starting, resuming and closing the agents that run in tmux panes."""

import itertools
import os
import re
from dataclasses import replace as changed
from pathlib import Path

import trio
from msgspec.structs import replace

from hive_protocol.projections.agents import Agent
from hived.api.agents import Attachment
from hived.api.caller import Caller
from hived.api.crew import CloseAgent, Layout, OpenLead, Placement, Receipt, ReceiptDetails, ResumeAgent, SpawnWorker
from hived.api.environment import Environment
from hived.api.errors import HiveError
from hived.base.git.repository import Repository
from hived.clients.agents.known import LAUNCHERS
from hived.core.config.projects import Configs
from hived.core.config.schema import Agents, Profile
from hived.core.device.device import Device
from hived.core.device.ids import new_id
from hived.core.log.writer import Writer
from hived.work.agents import programs
from hived.work.agents.feature import AgentsFeature
from hived.work.agents.launching import require_short
from hived.work.agents.monitor import GLANCE_S, GONE
from hived.work.agents.programs import Program, RefusedError
from hived.work.agents.store import LocalAgent
from hived.work.crew.briefs import worker_brief
from hived.work.crew.own_sessions import WorkerSessions
from hived.work.crew.placement import PanePlacement
from hived.work.crew.rules import SpawnRules, depth_of, id_of, is_read_only, require_depth
from hived.work.crew.shared_folders import SharedFolders
from hived.work.sessions.store import SessionStore
from hived.work.todos.feature import TodosFeature

START_S = 20
PLAIN_START_S = 0.5
TAIL_LINES = 15


class Workers:
    def __init__(
        self,
        writer: Writer,
        device: Device,
        configs: Configs,
        rules: SpawnRules,
        agents: AgentsFeature,
        session_store: SessionStore,
        worker_sessions: WorkerSessions,
        shared_folders: SharedFolders,
        todos: TodosFeature,
    ) -> None:
        self._writer = writer
        self._device = device
        self._rules = rules
        self._configs = configs
        self._agent_store = agents.store
        self._launcher = agents.launcher
        self._monitor = agents.monitor
        self._agent_reports = agents.reports
        self._panes = agents.panes
        self._tmux = agents.tmux
        self._terminals = agents.terminals
        self._session_store = session_store
        self._worker_sessions = worker_sessions
        self._shared_folders = shared_folders
        self._todos = todos
        self._placement = PanePlacement(writer, agents)
        self._one_at_a_time = trio.Lock()

    @SpawnWorker.handler
    async def spawn(self, caller: Caller, request: SpawnWorker) -> Receipt:
        async with self._rules.recording(caller, "agent_spawn"), self._one_at_a_time:
            require_short(request.prompt)
            there = self._destination(caller, request.project_id, request.session)
            project, folder = there.require_project(), await _folder(there, request.cwd)
            config, environment = await self._configs.of(project), self._terminals.for_project(caller, project)
            chosen = request.harness or config.agents.default
            profile = Profile(command=request.command) if request.command else _profile(config.agents, request.harness)
            profile = replace(
                profile,
                model=request.model or profile.model,
                extra_args=profile.extra_args + request.extra_args,
                read_only=request.read_only or profile.read_only or is_read_only(caller),
            )
            program = programs.resolve(config.agents, profile, None if request.command else chosen, folder, environment)
            programs.require_allowed(config.agents, program, environment)
            for binding in (config, await self._configs.of(caller.project or project)):
                require_depth(binding, caller, program.profile or program.title)
            self._rules.require_room(config)
            todo = (await self._todos.todos.linkable(project, request.todo_id)).id if request.todo_id else None
            name, own, warnings = self._free_name(project, request.name), None, list[str]()
            if request.own_session:
                self._worker_sessions.require_room(caller, request, config)
                programs.require_installed(program, environment)
                own, warnings = await self._worker_sessions.create(changed(there, environment=environment), name)
                there, folder = changed(there, session=own.session.id), self._session_store.folder(own.place)
            depth, parent = depth_of(caller) + 1, id_of(caller)
            shared = Agent(
                new_id(), name, "worker", program.title, program.read_only, depth, parent, there.session, todo
            )
            record = self._new_worker(caller, shared, program, project, folder, has_own_session=bool(own))
            try:
                arranged = await self._start(record, environment, request.prompt, request.placement, request.layout)
            except HiveError:
                if own:
                    await self._worker_sessions.discard(caller, own)
                raise
            warnings += await self._claim(caller, record) + await self._shared_folders.warnings(record)
        receipt = await self._receipt(record, arranged)
        if project != caller.project:
            receipt["landed_in_project"] = str(project)
        if warnings:
            receipt["warnings"] = warnings
        return receipt

    def _new_worker(
        self, caller: Caller, shared: Agent, program: Program, project: Path, folder: Path, *, has_own_session: bool
    ) -> LocalAgent:
        spawner, store = caller.agent.name if caller.agent else "the user", self._session_store
        brief = worker_brief(shared, folder if has_own_session else project, spawner, program.brief, has_own_session)
        place = store.by_id.get(shared.session or "")
        return LocalAgent(
            shared,
            program,
            str(project),
            str(folder),
            brief,
            store.variables(shared.session),
            repository=place.repository if place and folder.is_relative_to(store.path(place)) else "",
            has_own_session=has_own_session,
        )

    async def _claim(self, caller: Caller, record: LocalAgent) -> list[str]:
        """A writer takes its todo, unless its spawner has. Returns a warning if someone else has."""
        if (todo := record.shared.todo) is None or record.shared.read_only:
            return []
        holder, giver = self._todos.assignees.holder(record.caller()), self._todos.assignees.holder(caller)
        refusal = await self._writer.append(lambda draft: self._todos.claims.take(draft, todo, holder, giver))
        return [f"{refusal}, so the work may be done twice"] if refusal else []

    @OpenLead.handler
    async def lead(self, caller: Caller, request: OpenLead) -> Attachment:
        require_short(request.prompt)
        project = caller.require_project()
        agents, environment = (await self._configs.of(project)).agents, self._terminals.of_caller(caller)
        program = programs.resolve(
            agents, _profile(agents, request.harness), request.harness or agents.default, project, environment
        )
        async with self._one_at_a_time:
            leads = [
                r
                for r in self._agent_store.all()
                if r.has_pane and r.shared.role == "lead" and r.project == str(project)
            ]
            await self._monitor.look()
            if leads and self._is_running(leads[0]):
                if request.prompt or (request.harness and leads[0].program != program):
                    raise HiveError("the lead is running already", "use `hive agent send lead`, or close it first")
                record = leads[0]
            else:
                await self._panes.end_agents(leads)
                record = leads[0] if leads and leads[0].program == program else self._new_lead(project, program)
                await self._agent_store.close([old for old in leads if old is not record])
                await self._start(record, environment, request.prompt, "window", None)
                await self._monitor.look()
        if (pane := self._monitor.of(record).pane) is None:
            raise HiveError("the lead's pane has gone", "try again")
        return Attachment(tmux=self._tmux.words(), target=pane.id, name=pane.tmux_name)

    @ResumeAgent.handler
    async def resume(self, caller: Caller, request: ResumeAgent) -> Receipt:
        async with self._rules.recording(caller, "agent_resume"), self._one_at_a_time:
            record = self._rules.find(caller, request.agent)
            self._rules.require_command_of(caller, record)
            if record.shared.role == "conversation":
                raise HiveError(f"{request.agent} is a conversation", f"continue it with spawn and the key {record.id}")
            await self._monitor.look()
            if self._is_running(record):
                raise HiveError(f"{record.name} is still running", "send it a message instead")
            if not Path(record.cwd).is_dir() or record.shared.session not in (None, *self._session_store.active_ids()):
                raise HiveError(f"the folder or session of {record.name} has gone", "spawn another")
            environment = self._terminals.for_project(caller, Path(record.project))
            if record.shared.role == "worker":
                config = await self._configs.of(Path(record.project))
                programs.require_allowed(config.agents, record.program, environment)
                self._rules.require_room(config)
            await self._panes.end_agents([record])
            record = replace(record, is_closed=False)
            arranged = await self._start(
                record, environment, "", None if record.shared.role == "worker" else "window", None
            )
        return await self._receipt(record, arranged)

    @CloseAgent.handler
    async def close(self, caller: Caller, request: CloseAgent) -> Receipt:
        async with self._rules.recording(caller, "agent_close"):
            record = self._rules.find(caller, request.agent)
            self._rules.require_command_of(caller, record)
        held = [
            todo.id
            for todo in self._todos.board().claimed_on(self._writer.key)
            if todo.claims[0].event.holder.agent == record.id
        ]
        notes = [f"its todo {id} is not marked done, and so is free again" for id in held]
        if not record.is_closed:
            with trio.CancelScope(shield=True):
                await self._panes.end_agents([record])
                await self._agent_store.close([record])
        if own := self._worker_sessions.of(record):
            notes.append(await self._worker_sessions.end(caller, own))
        details: ReceiptDetails = {"note": "; ".join(notes)} if notes else {}
        return {**self._agent_reports.own(replace(record, is_closed=True)), **details}

    async def _start(
        self,
        record: LocalAgent,
        environment: Environment,
        prompt: str,
        placement: Placement | None,
        layout: Layout | None,
    ) -> str:
        """Returns the layout that it got."""
        agents, earlier = (await self._configs.of(Path(record.project))).agents, self._agent_store.get(record.id)
        self._tmux.require()
        programs.require_installed(record.program, environment)
        self._writer.require_writable()
        self._monitor.expect(record, has_prompt=bool(prompt))
        with trio.CancelScope(shield=True):
            try:
                await self._agent_store.put(record)
                launch = await self._launcher.in_pane(record, environment, prompt)
                arranged = await self._placement.place(
                    record, launch, placement or agents.placement, layout or agents.layout
                )
                await self._writer.append(lambda draft: self._agent_store.announce(draft, [record]))
            except Exception:
                await self._panes.end_agents([record])
                await (self._agent_store.put(earlier) if earlier else self._agent_store.forget(record))
                raise
        return arranged

    async def _receipt(self, record: LocalAgent, layout: str) -> Receipt:
        """Make the receipt once an agent can take a message, or has shown why not."""
        harness = record.program.harness
        seen, project = self._monitor.of(record), Path(record.project)
        with trio.move_on_after(START_S if harness else PLAIN_START_S):
            while seen.state not in GONE and (seen.screen_state == "unknown" or not harness):
                await self._monitor.look([record])
                await trio.sleep(GLANCE_S)
        await self._monitor.look([record])
        details: ReceiptDetails = {"layout": layout}
        receipt: Receipt = {**self._agent_reports.own(record), **details}
        reading = await self._configs.reading(project)
        if warnings := reading.warnings + reading.caveat():
            receipt["config_warnings"] = warnings
        receipt["ready"] = bool(harness) and seen.state == "ready"
        receipt["exited"] = seen.state in GONE
        if seen.pane:
            receipt["instructions"] = f"To watch: {' '.join(self._tmux.words())} attach -t {seen.pane.tmux_name}"
            if seen.state not in ("ready", "working"):
                receipt["tail"] = await self._tmux.tail(seen.pane.id, TAIL_LINES)
        if harness is None:
            receipt["note"] = "hive cannot classify this program's screen, so never types into it; see brief_path"
        elif seen.state == "needs-approval":
            receipt["note"] = "it shows a dialog, which a person must answer"
        if harness:
            LAUNCHERS[harness].complete_receipt(receipt, self._agent_store.folder(record))
        return receipt

    def _destination(self, caller: Caller, project_id: str | None, session: str | None) -> Caller:
        """The caller, as if it stood where the worker is to run."""
        there = caller
        if project_id:
            projects = self._device.projects()
            found = [path for path in projects if project_id in (path.name, str(path))]
            if len(found) != 1:
                raise HiveError(
                    f"{project_id} is not the name of exactly one linked project",
                    f"use one of: {', '.join(map(str, projects))}",
                )
            there = caller if found[0] == caller.project else Caller(found[0], agent=caller.agent)
        if session:
            own = self._session_store.mine(session, "active")
            there = Caller(Path(own.place.project), own.session.id, self._session_store.folder(own.place), caller.agent)
        if (
            caller.agent
            and caller.agent.is_locked
            and (there.project, there.session) != (caller.project, caller.session)
        ):
            raise RefusedError("locked to its project", "you are locked to your project and session", "stay in them")
        # A session may narrow trust, which must bind whoever its agents start.
        return changed(there, session=caller.session) if caller.agent and caller.session else there

    def _free_name(self, project: Path, name: str | None) -> str:
        here = [record for record in self._agent_store.all() if record.project == str(project)]
        if name is None:
            numbered = (f"worker-{number}" for number in itertools.count(1))
            return next(name for name in numbered if all(record.name != name for record in here))
        if not re.fullmatch(r"\w[\w .-]{0,39}", name):
            raise HiveError("that cannot be an agent's name", "use up to 40 letters, digits, spaces, . _ and -")
        if any(record.name == name and not record.is_closed for record in here):
            raise RefusedError("name taken", f"there is an agent {name} already", "close it, or choose another name")
        return name

    def _new_lead(self, project: Path, program: Program) -> LocalAgent:
        shared = Agent(new_id(), "lead", "lead", program.title, program.read_only)
        return LocalAgent(shared, program, str(project), str(project), program.brief)

    def _is_running(self, record: LocalAgent) -> bool:
        pane = self._monitor.of(record).pane
        return not record.is_closed and pane is not None and not pane.is_dead


def _profile(agents: Agents, harness: str | None) -> Profile:
    return agents.profiles.get(harness, Profile(harness)) if harness else programs.named(agents, agents.default)


async def _folder(there: Caller, cwd: str | None) -> Path:
    home = there.folder or there.require_project()
    folder = Path(os.path.realpath(home / os.path.expanduser(cwd or "")))  # noqa: PTH111
    if not folder.is_dir():
        raise HiveError(f"{folder} is not a folder", "create it first")
    if there.agent and there.agent.is_locked and not folder.is_relative_to(home):
        shared = ("rev-parse", "--path-format=absolute", "--git-common-dir")
        if not (repository := await Repository(folder).attempt(*shared)) or repository != await Repository(
            home
        ).attempt(*shared):
            raise RefusedError("locked to its project", f"{folder} is outside your project", "stay in it")
    return folder
