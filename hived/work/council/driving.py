"""`hive council run`: the daemon gives each turn to an agent of its own."""

import functools
import time
import typing
from pathlib import Path

import trio
from msgspec.structs import replace

from hive_protocol.projections.agents import Agent
from hive_protocol.projections.runs import Role, Run
from hived.api.caller import Caller
from hived.api.environment import Environment
from hived.api.errors import HiveError, sole_error
from hived.core.config.projects import Configs
from hived.core.device.ids import new_id
from hived.core.runtime.tasks import Tasks
from hived.work.agents import programs
from hived.work.agents.feature import AgentsFeature
from hived.work.agents.programs import Program
from hived.work.agents.store import LocalAgent
from hived.work.council.briefs import brief
from hived.work.council.scope import may_write
from hived.work.council.store import RunStore

ATTEMPTS = 3
LAST_WORDS_S = 5
"""An agent that goes on after its handoff is stopped after this long."""


class RunDriver:
    def __init__(self, run_store: RunStore, configs: Configs, agents: AgentsFeature, tasks: Tasks) -> None:
        self._run_store = run_store
        self._configs = configs
        self._agent_store = agents.store
        self._turns = agents.turns
        self._terminals = agents.terminals
        self._tasks = tasks
        self._driving: dict[str, tuple[trio.CancelScope, trio.Event]] = {}
        self._turn_scopes: dict[str, trio.CancelScope] = {}

    async def resume(self) -> None:
        for id, local in self._run_store.local_runs.items():
            if local.deadline_s and id not in self._driving and (run := self._run_store.find(id)) and not run.end:
                self._driving[id] = trio.CancelScope(), trio.Event()
                self._tasks.start_job(f"drive the run {id}", functools.partial(self._drive, id, local.deadline_s))

    async def halt(self, id: str) -> None:
        if id in self._driving:
            scope, over = self._driving[id]
            scope.cancel()
            await over.wait()

    def end_turn_soon(self, id: str) -> None:
        if id in self._turn_scopes:
            self._turn_scopes[id].relative_deadline = LAST_WORDS_S

    async def wait(self, id: str) -> None:
        if id in self._driving:
            await self._driving[id][1].wait()

    async def require_programs(self, caller: Caller) -> None:
        for role in typing.get_args(Role):
            is_writer = role in ("forger", "scribe")
            await self._program(
                caller.require_project(), role, self._terminals.of_caller(caller), read_only=not is_writer
            )

    async def _program(self, project: Path, role: Role, environment: Environment, *, read_only: bool) -> Program:
        config = await self._configs.of(project)
        name = config.council.roles.get(role, config.agents.default)
        profile = programs.named(config.agents, name)
        program = programs.resolve(config.agents, profile, name, project, environment)
        # Any other program cannot be confined, but what it changes is measured all the same.
        if read_only and program.harness:
            program = programs.resolve(config.agents, replace(profile, read_only=True), name, project, environment)
        programs.require_allowed(config.agents, program, environment)
        programs.require_installed(program, environment)
        return program

    async def _drive(self, id: str, deadline_s: float) -> None:
        scope, over = self._driving[id]
        stop = None
        with scope:
            try:
                await self._close_agents(id)
                with trio.move_on_after(max(0, deadline_s - time.time())):
                    if not self._run_store.run(id).steps:
                        await self._run_store.try_checks(id)
                    while (run := self._run_store.run(id)).role:
                        await self._play(run, run.role)
                stop = "the time limit was reached", f"run `hive council resume {id}`"
            except Exception as group:
                error = sole_error(group)
                stop = (error.message, error.hint) if isinstance(error, HiveError) else (repr(error), "run it again")
        try:
            await self._close_agents(id)
            if stop:
                await self._run_store.stop(id, *stop)
        finally:
            del self._driving[id]
            self._turn_scopes.pop(id, None)
            over.set()

    async def _play(self, run: Run, role: Role) -> None:
        run_store, local, read_only = self._run_store, self._run_store.local_runs[run.id], not may_write(run, role)
        program = await self._program(Path(local.project), role, run_store.environment(run.id), read_only=read_only)
        shared = Agent(
            new_id(),
            f"{role}-{run.id}",
            "conversation",
            program.title,
            read_only or program.read_only,
            1,
            session=run.start.session,
        )
        record = LocalAgent(shared, program, local.project, local.folder, program.brief, owner=run.id)
        await run_store.update(run.id, agent=record.id, refusal="")
        message = brief(run, role, await run_store.tree(run.id))
        for _ in range(ATTEMPTS):
            with trio.CancelScope() as self._turn_scopes[run.id]:
                await self._turns.take(record, message, float("inf"), run_store.environment(run.id))
            if len((now := run_store.run(run.id)).steps) > len(run.steps) or now.end:
                return await self._close_agents(run.id)
            message = f"No handoff of yours was accepted. {run_store.local_runs[run.id].refusal} Call council_handoff."
        cause = run_store.local_runs[run.id].refusal or f"{role} made no handoff"
        raise HiveError(f"after {ATTEMPTS} turns, {cause}", f"see the work: hive session attach {run.start.session}")

    async def _close_agents(self, id: str) -> None:
        await self._agent_store.close([r for r in self._agent_store.all() if r.owner == id and not r.is_closed])
