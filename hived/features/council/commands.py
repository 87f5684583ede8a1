"""The council's commands, tools and prompt."""

import time
import typing
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from hive_protocol.projections import runs
from hive_protocol.projections.runs import Contract, Finding, Handoff, Preset, Role, Run, Step, Text, Verdict
from hived import reports
from hived.api.errors import HiveError
from hived.commands import Caller, Who, command
from hived.core.config.projects import Configs
from hived.core.device.ids import new_id
from hived.core.git import attempt
from hived.core.log.writer import Writer
from hived.features.council.briefs import brief
from hived.features.council.driving import RunDriver
from hived.features.council.store import RunStore
from hived.features.sessions.starting import SessionStarter

TEXT_BYTES = 24 << 10
"""Of a contract, and of a handoff."""
OUTPUT_CHARACTERS = 4000
RUN_S = 3600

Criteria = Annotated[tuple[Text, ...], Meta(min_length=1, max_length=30)]
Evidence = Annotated[tuple[Finding, ...], Meta(description="evidence: check:N or PATH:FIRST-LAST.")]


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
        self, writer: Writer, configs: Configs, run_store: RunStore, driver: RunDriver, sessions: SessionStarter
    ) -> None:
        self._writer = writer
        self._configs = configs
        self._run_store = run_store
        self._driver = driver
        self._sessions = sessions

    @command("council.start")
    async def start(
        self,
        caller: Caller,
        *,
        goal: Text,
        criteria: Criteria,
        checks: tuple[Text, ...] = (),
        constraints: tuple[str, ...] = (),
        preset: Preset | None = None,
        allow: tuple[Step, ...] = (),
        timeout_s: Annotated[int, Meta(ge=1)] | None = None,
        with_agents: bool = False,
    ) -> reports.RunReport:
        project, id = caller.require_project(), new_id()
        checks = tuple(dict.fromkeys(checks or self._configs.of(project).council.checks))
        _require_small(contract := Contract(goal, criteria, checks, constraints, preset, allow))
        folder, session, deadline_s, notes = (
            caller.folder or project,
            caller.session,
            None,
            self._configs.caveat(project),
        )
        if with_agents:
            for role in typing.get_args(Role):
                self._driver.program(project, role, read_only=role not in ("forger", "scribe"))
            if await attempt(project, "status", "--porcelain", "--untracked-files=no"):
                notes.append("it starts from your last commit, without your uncommitted changes")
            made = await self._sessions.create_bare(project, f"council-{id}")
            within = await attempt(project, "rev-parse", "--show-prefix") or ""
            folder, session = Path(made["path"] or "", within), made["id"]
            deadline_s = time.time() + (timeout_s or RUN_S)
        run = await self._run_store.open(id, contract, project, folder, session, deadline_s)
        self._driver.resume()
        notes += ["it has no checks, so its evidence can only be inspected"] * (not checks)
        return self._report(run) | {"notes": notes}

    @command("council.begin", Who.WRITERS, tool="council_start")
    async def begin(
        self,
        caller: Caller,
        *,
        goal: Text,
        criteria: Criteria,
        constraints: tuple[str, ...] = (),
        preset: Preset | None = None,
    ) -> dict[str, Any]:
        """Start a council run, in which you play each role in turn. Returns the first brief."""
        started = await self.start(caller, goal=goal, criteria=criteria, constraints=constraints, preset=preset)
        return await self.turn(caller, run_id=started["run_id"])

    @command("council.turn", Who.ANYONE, tool="council_status")
    async def turn(self, caller: Caller, *, run_id: str) -> dict[str, Any]:
        """The current role's brief, or the review of a run that has ended."""
        run = self._run_store.run(run_id)
        shown = {key: value for key, value in self._report(run).items() if key in _SHOWN_TO_AGENTS}
        if run.end:
            return shown | {"review": run.end.review}
        assert run.role
        return shown | {"brief": brief(run, run.role, await self._run_store.tree(run_id))}

    @command("council.check", Who.ANYONE, tool="council_check")
    async def check(self, caller: Caller, *, run_id: str) -> list[dict[str, Any]]:
        """Have hive run the contract's checks. Cite their ids as evidence."""
        self._require_role(caller, run_id, None)
        return [
            {
                **_check(check),
                "output": self._run_store.output(run_id, check.number).read_text("utf-8")[-OUTPUT_CHARACTERS:],
            }
            for check in await self._run_store.check(run_id)
        ]

    @command("council.handoff", Who.ANYONE, tool="council_handoff")
    async def hand_off(
        self,
        caller: Caller,
        *,
        run_id: str,
        role: Role,
        summary: Text,
        next_action: Text,
        findings: Evidence = (),
        files: tuple[str, ...] = (),
        risks: tuple[str, ...] = (),
        blocker: Annotated[str, Meta(description="Stops the run.")] = "",
        preset: Preset | None = None,
        skip: tuple[Role, ...] = (),
        scope: tuple[str, ...] = (),
        verdict: Verdict | None = None,
        limitations: tuple[str, ...] = (),
        scenarios: tuple[str, ...] = (),
    ) -> dict[str, Any]:
        """End your role's turn. Its brief says which parts to give."""
        self._require_role(caller, run_id, role)
        parts = (findings, files, risks, blocker, preset, skip, scope, verdict, limitations, scenarios)
        _require_small(handoff := Handoff(role, summary, next_action, *parts))
        try:
            run = await self._run_store.hand_off(run_id, handoff)
        except HiveError as error:
            self._run_store.update(run_id, refusal=error.message)
            raise
        if self._run_store.local_runs[run_id].deadline_s:
            return {"run_id": run.id, "status": run.status, "note": "Accepted. Your turn is over: stop now."}
        return await self.turn(caller, run_id=run_id)

    @command("council.list", Who.ANYONE)
    async def list_runs(self, caller: Caller) -> list[reports.RunReport]:
        return [self._report(run) for run in runs.everyones(self._writer.replica.state)]

    @command("council.status", Who.ANYONE)
    async def status(self, caller: Caller, *, run_id: str) -> reports.RunReport:
        state = self._writer.replica.state
        for device in (self._writer.key, *self._writer.replica.membership.members):
            if run := runs.read(state, run_id.lower(), device):
                return self._report(run)
        raise HiveError(f"there is no run {run_id}", "see `hive council list`")

    @command("council.cancel")
    async def cancel(self, caller: Caller, *, run_id: str) -> reports.RunReport:
        if (run := self._run_store.run(run_id)).end:
            raise HiveError(f"the run {run_id} has ended: {run.status}", f"see `hive council review {run_id}`")
        await self._driver.halt(run_id)
        return self._report(await self._run_store.stop(run_id, "a person cancelled it", "start another run"))

    def _require_role(self, caller: Caller, id: str, role: Role | None) -> None:
        self._run_store.run(id)
        local, agent = self._run_store.local_runs[id], caller.agent
        has_role = agent is not None and agent.id == local.agent and role in (None, agent.name.partition("-")[0])
        if (local.deadline_s and not has_role) or str(caller.project) != local.project:
            raise HiveError(f"that turn of the run {id} is not yours", "stop here")

    def _report(self, run: Run) -> reports.RunReport:
        return reports.RunReport(
            run_id=run.id,
            preset=run.preset,
            role=run.role,
            status=run.status,
            fix_cycles=run.fix_cycles,
            goal=run.contract.goal,
            criteria=list(run.contract.criteria),
            constraints=list(run.contract.constraints),
            checks=list(run.contract.checks),
            owner=self._writer.replica.membership.name_of(run.author),
            session=run.start.session,
            steps=[
                reports.RunStep(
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


_SHOWN_TO_AGENTS = ("run_id", "preset", "role", "status", "fix_cycles")


def _check(check: runs.RunChecked) -> reports.RunCheck:
    return reports.RunCheck(id=f"check:{check.number}", command=check.command, exit=check.exit, tree=check.tree)


def _require_small(value: Contract | Handoff) -> None:
    if len(repr(value).encode(errors="replace")) > TEXT_BYTES:
        raise HiveError(f"a {type(value).__name__.lower()} may be at most {TEXT_BYTES >> 10} KiB", "shorten it")
