"""The council's commands, tools and prompt."""

import time
from collections.abc import Mapping
from pathlib import Path

import msgspec

from hive_protocol.projections import runs
from hive_protocol.projections.runs import Contract, Handoff, Role, Run
from hived.api.caller import Caller
from hived.api.council import (
    BeginOwnRun,
    CancelRun,
    CheckOutput,
    CouncilTurn,
    GetTurn,
    HandOff,
    ListRuns,
    ResumeRun,
    RunCheck,
    RunChecks,
    RunReport,
    RunStep,
    ShowRun,
    StartRun,
)
from hived.api.errors import HiveError
from hived.api.inbox import InboxItem, need
from hived.base.git.repository import Repository
from hived.core.config.projects import Configs
from hived.core.device.ids import new_id
from hived.core.log.writer import Writer
from hived.work.council.briefs import brief
from hived.work.council.driving import RunDriver
from hived.work.council.store import RunStore
from hived.work.sessions.feature import SessionsFeature
from hived.work.todos.feature import TodosFeature
from hived.work.todos.reports import brief as todo_brief

TEXT_BYTES = 24 << 10
"""A contract may hold this much text, and so may a handoff."""
OUTPUT_CHARACTERS = 4000
RUN_S = 3600


async def opening(arguments: Mapping[str, str]) -> str:
    """The gateway's `council` prompt."""
    goal = arguments.get("goal") or "the task that I give you next"
    start = (
        f'Call council_status with run_id "{arguments["run"]}".'
        if arguments.get("run")
        else f"Call council_start with measurable criteria for this goal: {goal}"
    )
    return (
        f"{start}\n\nThen play each role in turn: do what its brief says, and end it with council_handoff, which "
        "gives the next brief. Go on until the run ends, and then show me its review unchanged."
    )


class CouncilCommands:
    def __init__(
        self,
        writer: Writer,
        configs: Configs,
        run_store: RunStore,
        driver: RunDriver,
        sessions: SessionsFeature,
        todos: TodosFeature,
    ) -> None:
        self._writer = writer
        self._replica = writer.replica
        self._configs = configs
        self._run_store = run_store
        self._driver = driver
        self._sessions = sessions.starter
        self._session_store = sessions.store
        self._todos = todos

    @StartRun.handler
    async def start(self, caller: Caller, request: StartRun) -> RunReport:
        checks = request.checks
        if request.todo:
            todo = await self._todos.todos.linkable(caller.require_project(), request.todo)
            request.todo, text = todo.id, todo_brief(self._todos.board(), todo, self._writer.key)
            request.goal, request.criteria = f"{request.goal}\n\n{text}".strip(), request.criteria or (todo.title,)
        if not request.goal.strip() or not request.criteria:
            raise HiveError("a run needs a goal and a criterion", "give GOAL and --criterion, or --todo")
        project, id = caller.require_project(), new_id()
        checks = tuple(dict.fromkeys(checks or (await self._configs.of(project)).all_checks))
        _require_small(
            contract := Contract(
                request.goal, request.criteria, checks, request.constraints, request.preset, request.allow
            )
        )
        folder, session, deadline_s, notes = (
            caller.folder or project,
            caller.session,
            None,
            await self._configs.caveat(project),
        )
        if request.with_agents:
            await self._driver.require_programs(caller)
            if await Repository(project).has_tracked_changes():
                notes.append("it starts from your last commit, without your uncommitted changes")
            made = await self._sessions.create_bare(caller, f"council-{id}", request.todo)
            within, notes = await Repository(project).attempt("rev-parse", "--show-prefix") or "", notes + made["notes"]
            folder, session = Path(made["path"] or "", within), made["id"]
            deadline_s = time.time() + (request.timeout_s or RUN_S)
        run = await self._run_store.open(id, contract, caller, folder, session, deadline_s)
        await self._driver.resume()
        notes += ["it has no checks, so its evidence can only be inspected"] if not checks else []
        return self._report(run) | {"notes": list(dict.fromkeys(notes))}

    async def audit(self, caller: Caller, id: str, goal: str, criterion: str, limit_s: float) -> RunReport:
        """Have the council judge the work in a caller's session, and wait for its end. It may have begun before."""
        if self._run_store.find(id) is None:
            await self._driver.require_programs(caller)
            contract = Contract(goal[: TEXT_BYTES // 8], (criterion,), (), (), "audit", ())
            folder = caller.folder or caller.require_project()
            await self._run_store.open(id, contract, caller, folder, caller.session, time.time() + limit_s)
        await self._driver.resume()
        await self._driver.wait(id)
        return self._report(self._run_store.run(id))

    async def needs(self, caller: Caller) -> list[InboxItem]:
        """A blocked run waits for as long as its session lasts."""
        runs, active = (
            filter(None, map(self._run_store.find, self._run_store.local_runs)),
            self._session_store.active_ids(),
        )
        return [
            need("council", run.id, f"the council run {run.id}", "is blocked", f"hive council review {run.id}")
            for run in runs
            if run.status == "blocked" and run.start.session in active
        ]

    @BeginOwnRun.handler
    async def begin(self, caller: Caller, request: BeginOwnRun) -> CouncilTurn:
        start = StartRun(
            goal=request.goal, criteria=request.criteria, constraints=request.constraints, preset=request.preset
        )
        return await self._turn((await self.start(caller, start))["run_id"])

    @GetTurn.handler
    async def turn(self, caller: Caller, request: GetTurn) -> CouncilTurn:
        return await self._turn(request.run_id)

    async def _turn(self, id: str) -> CouncilTurn:
        run = self._run_store.run(id)
        turn = CouncilTurn(
            run_id=run.id, preset=run.preset, role=run.role, status=run.status, fix_cycles=run.fix_cycles
        )
        if run.end:
            return turn | {"review": run.end.review}
        assert run.role
        return turn | {"brief": brief(run, run.role, await self._run_store.tree(id))}

    @RunChecks.handler
    async def check(self, caller: Caller, request: RunChecks) -> list[CheckOutput]:
        self._require_role(caller, request.run_id, None)
        return [
            CheckOutput(
                **_check(check),
                output=self._run_store.output(request.run_id, check.number).read_text("utf-8")[-OUTPUT_CHARACTERS:],
            )
            for check in await self._run_store.check(request.run_id)
        ]

    @HandOff.handler
    async def hand_off(self, caller: Caller, request: HandOff) -> CouncilTurn:
        id = request.run_id
        self._require_role(caller, id, request.role)
        _require_small(handoff := msgspec.convert(request, Handoff, from_attributes=True))
        try:
            run = await self._run_store.hand_off(id, handoff)
        except HiveError as error:
            await self._run_store.update(id, refusal=error.message)
            raise
        if self._run_store.local_runs[id].deadline_s:
            self._driver.end_turn_soon(id)
            return CouncilTurn(run_id=run.id, status=run.status, note="Accepted. Your turn is over: stop now.")
        return await self._turn(id)

    @ListRuns.handler
    async def list_runs(self, caller: Caller, request: ListRuns) -> list[RunReport]:
        return [self._report(run) for run in runs.everyones(self._replica.state)]

    @ShowRun.handler
    async def status(self, caller: Caller, request: ShowRun) -> RunReport:
        # A run is shown as ended only once its last agent is gone, so that its session can land at once.
        if (own := self._run_store.find(request.run_id.lower())) and own.end:
            await self._driver.wait(own.id)
        state = self._replica.state
        for device in (self._writer.key, *self._replica.membership.members):
            if run := runs.read(state, request.run_id.lower(), device):
                return self._report(run)
        raise HiveError(f"there is no run {request.run_id}", "see `hive council list`")

    @CancelRun.handler
    async def cancel(self, caller: Caller, request: CancelRun) -> RunReport:
        run_id = request.run_id
        if (run := self._run_store.run(run_id)).end:
            raise HiveError(f"the run {run_id} has ended: {run.status}", f"see `hive council review {run_id}`")
        await self._driver.halt(run_id)
        return self._report(
            await self._run_store.stop(run_id, "a person cancelled it", f"run `hive council resume {run_id}`")
        )

    @ResumeRun.handler
    async def resume(self, caller: Caller, request: ResumeRun) -> RunReport:
        id = request.run_id.lower()
        if self._run_store.run(id).end:
            await self._driver.halt(id)
        await self._run_store.reopen(id, caller, request.note, time.time() + (request.timeout_s or RUN_S))
        await self._driver.resume()
        is_driven = self._run_store.local_runs[id].deadline_s
        return self._report(self._run_store.run(id)) | {
            "notes": [] if is_driven else ["tell its agent to call council_status"]
        }

    def _require_role(self, caller: Caller, id: str, role: Role | None) -> None:
        self._run_store.run(id)
        local, agent = self._run_store.local_runs[id], caller.agent
        has_role = agent is not None and agent.id == local.agent and role in (None, agent.name.partition("-")[0])
        if (local.deadline_s and not has_role) or str(caller.project) != local.project:
            raise HiveError(f"that turn of the run {id} is not yours", "stop here")

    def _report(self, run: Run) -> RunReport:
        return RunReport(
            run_id=run.id,
            preset=run.preset,
            role=run.role,
            status=run.status,
            fix_cycles=run.fix_cycles,
            goal=run.contract.goal,
            criteria=list(run.contract.criteria),
            constraints=list(run.contract.constraints),
            checks=list(run.contract.checks),
            owner=self._replica.membership.name_of(run.author),
            session=run.start.session,
            steps=[
                RunStep(
                    role=step.handoff.role,
                    summary=step.handoff.summary,
                    verdict=step.handoff.verdict,
                    objection=step.objection,
                    findings=msgspec.to_builtins(list(step.handoff.findings)),
                )
                for step in run.steps
            ],
            evidence=[_check(check) for check in run.checks],
            review=run.end.review if run.end else None,
            notes=[],
        )


def _check(check: runs.RunChecked) -> RunCheck:
    return RunCheck(id=f"check:{check.number}", command=check.command, exit=check.exit, tree=check.tree)


def _require_small(value: Contract | Handoff) -> None:
    if len(repr(value).encode(errors="replace")) > TEXT_BYTES:
        raise HiveError(f"a {type(value).__name__.lower()} may be at most {TEXT_BYTES >> 10} KiB", "shorten it")
