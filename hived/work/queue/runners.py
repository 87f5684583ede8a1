"""`hive work`: starting and stopping a project's runner, and saying how it is doing."""

from pathlib import Path

from msgspec.structs import replace

from hived.api.caller import Caller
from hived.api.errors import HiveError, nearest
from hived.api.inbox import InboxItem, need
from hived.api.queue import HeldTodo, RunnerReport, ShowRunner, StartRunner, StopRunner
from hived.base.durations import duration_ms
from hived.clients.agents.known import LAUNCHERS
from hived.core.core import Core
from hived.core.log.feed import iso_time
from hived.work.queue.choosing import TodoChoice
from hived.work.queue.confining import has_srt
from hived.work.queue.driving import TaskDriver
from hived.work.queue.scheduling import Scheduler
from hived.work.queue.store import Orders, QueueStore, Runner
from hived.work.queue.turns import UnattendedTurns
from hived.work.sessions.store import SessionStore
from hived.work.todos.feature import TodosFeature


class Runners:
    def __init__(
        self,
        core: Core,
        store: QueueStore,
        todos: TodosFeature,
        sessions: SessionStore,
        choice: TodoChoice,
        turns: UnattendedTurns,
        driver: TaskDriver,
        scheduler: Scheduler,
    ) -> None:
        self._writer = core.writer
        self._configs = core.configs
        self._repositories = core.repositories
        self._tmux = core.tmux
        self._terminals = core.device.terminals
        self._store = store
        self._sessions = sessions
        self._board = todos.board
        self._claims = todos.claims
        self._choice = choice
        self._turns = turns
        self._driver = driver
        self._scheduler = scheduler

    @StartRunner.handler
    async def start(self, caller: Caller, request: StartRunner) -> RunnerReport:
        project = caller.require_project()
        self._writer.require_writable()
        self._tmux.require()
        if not await self._repositories.open(project).top():
            raise HiveError(f"{project} is not a git repository", "run `git init` and commit")
        earlier = self._store.runners.get(str(project))
        orders = earlier.orders if request.keeps_flags and earlier else await self._orders(project, request)
        notes = await self._require_workable(caller, orders)
        self._driver.hurry()
        await self._claims.fetch(insists=True)
        await self._scheduler.look_for_merges()
        await self._store.runners.put({str(project): Runner(orders)})
        for task in self._store.of(project):
            if task.cause == "start" and task.todo not in self._driver.driving:
                await self._driver.save(replace(task.renewed(""), orders=orders))
        report = await self.report(project)
        assert report
        return report | {"notes": notes}

    async def _orders(self, project: Path, request: StartRunner) -> Orders:
        return Orders(
            request.jobs,
            request.harness or (await self._configs.of(project)).agents.default,
            request.retries,
            request.review,
            request.land,
            request.budget,
            duration_ms(request.timeout + ("s" if request.timeout.isdigit() else ""), "a todo", 7) / 1000,
            self._choice.authors(request.authors),
            request.authors,
            request.unconfined,
        )

    async def _require_workable(self, caller: Caller, orders: Orders) -> list[str]:
        """Everything that can be found wrong now is, and not in the night. Returns notes."""
        project, environment = caller.require_project(), self._terminals.of_caller(caller)
        reading = await self._configs.reading(project)
        config = reading.active
        if reading.error or reading.wanted.all_checks != config.all_checks:
            raise HiveError(
                f"hive cannot tell which checks to run: {reading.caveat()[0]}", "settle that, and try again"
            )
        if orders.land == "auto" and not config.all_checks:
            raise HiveError("--land auto needs checks", "list them as `checks` in .hive/config.toml")
        known = [*LAUNCHERS, *config.agents.profiles]
        for name in filter(None, (orders.harness, None if orders.review == "council" else orders.review)):
            if name not in known and name.lower() not in LAUNCHERS:
                hint = "run `hive approve config`" if name in reading.wanted.agents.profiles else ""
                raise HiveError(
                    f"{name} is not a harness or an approved profile",
                    hint or nearest(name, known, f"use one of {', '.join(known)}"),
                )
        program = await self._turns.program(project, orders, environment, reviews=False)
        if orders.review not in (None, "council"):
            await self._turns.program(project, orders, environment, reviews=True)
        notes = {
            "no checks will run: list them as `checks` in .hive/config.toml": not config.all_checks,
            "srt is not installed, so the checks run the agent's code outside any sandbox": config.all_checks
            and not (orders.is_unconfined or has_srt(environment)),
            f"the budget counts only what {program.title} leaves in a known agent's transcripts": orders.budget
            and not program.harness,
        }
        return [*(note for note, holds in notes.items() if holds), *reading.caveat()]

    @StopRunner.handler
    async def stop(self, caller: Caller, request: StopRunner) -> RunnerReport | None:
        if str(project := caller.require_project()) in self._store.runners:
            await self._store.runners.update(str(project), lambda now: replace(now, state="off", problem=""))
        return await self.report(project)

    @ShowRunner.handler
    async def show(self, caller: Caller, request: ShowRunner) -> RunnerReport | None:
        return await self.report(caller.project)

    async def report(self, project: Path | None) -> RunnerReport | None:
        if project is None or str(project) not in self._store.runners:
            return None
        unclaimed = [todo for todo in await self._choice.open_to(project) if todo.status == "open"]
        is_idle, runner, todos = (
            await self._scheduler.is_idle(str(project)),
            self._store.runners[str(project)],
            self._board().todos,
        )
        standings = {todo.id: self._choice.standing(todo, runner.orders) for todo in unclaimed}
        return RunnerReport(
            state=runner.state,
            flags=runner.orders.as_flags(),
            problem=runner.problem or (self._scheduler.problems.get(str(project), "") if runner.state == "on" else ""),
            idle=is_idle,
            todos=[
                HeldTodo(
                    todo=task.todo,
                    title=todos[task.todo].title,
                    stage=task.stage,
                    reason=task.reason,
                    attempts=task.attempts,
                    session=task.session or None,
                    parked=task.is_stuck,
                )
                for task in self._store.of(project)
                if self._driver.holds(task)
            ],
            landed=list(runner.landed),
            to_approve=[id for id, standing in standings.items() if standing == "asking" and runner.state == "on"],
            queued=sum(standing == "trusted" for standing in standings.values()),
            notes=[],
        )

    async def needs(self, caller: Caller) -> list[InboxItem]:
        """A call that waits for an answer is among the approvals."""
        paused = [
            need(
                "paused", project, "the runner", f"in {Path(project).name} is paused", "hive work", text=runner.problem
            )
            for project, runner in self._store.runners.items()
            if runner.state == "paused"
        ]
        kept = [
            need(
                "finished",
                id,
                own.session.name,
                "holds work that has not landed",
                f"hive session recycle {run.session}",
                text=run.kept,
                todo=id,
            )
            for id, run in self._store.last_runs.items()
            if run.kept and (own := self._sessions.own(run.session)) and own.state == "active"
        ]
        resting = [
            need(
                "stuck" if task.is_stuck else "review",
                task.todo,
                "",
                f"{task.todo}  {self._board().todos[task.todo].title}: {task.reason}",
                f"hive review {task.todo}",
                text=(task.detail or task.reply)[-1000:] if task.is_stuck else "",
                todo=task.todo,
                time=iso_time(task.parked_ms) if task.parked_ms else None,
            )
            for task in self._store.tasks.values()
            if task.is_resting
            and task.cause not in ("ask", "blocked")
            and not task.pull_request
            and self._driver.holds(task)
        ]
        return paused + kept + resting
