"""The project's checks, for an agent whose harness lets it run nothing that may write."""

from collections import defaultdict
from pathlib import Path

import trio

from hived.api.caller import Caller
from hived.api.crew import CheckReport, RunProjectChecks
from hived.api.errors import HiveError
from hived.core.core import Core
from hived.work.checks import run_check
from hived.work.sessions.store import SessionStore

OUTPUT_LINES = 60


class ReviewerChecks:
    def __init__(self, core: Core, session_store: SessionStore) -> None:
        self._configs = core.configs
        self._processes = core.device.processes
        self._secrets = core.device.secrets
        self._terminals = core.device.terminals
        self._session_store = session_store
        self._turns: dict[Path, trio.Lock] = defaultdict(trio.Lock)

    @RunProjectChecks.handler
    async def run(self, caller: Caller, request: RunProjectChecks) -> list[CheckReport]:
        """The caller chooses neither a command nor a folder, and so cannot have anything else run."""
        project, store = caller.require_project(), self._session_store
        config, place = await self._configs.of(project), store.by_id.get(caller.session or "")
        if not config.all_checks:
            hint = "the user can list them as `checks` in .hive/config.toml, and run `hive approve config`"
            raise HiveError("this project has no approved checks", hint)
        folder, reports = store.folder(place) if place else project, []
        variables = self._terminals.of_caller(caller).variables() | store.variables(caller.session)
        async with self._turns[folder]:
            with store.occupying(caller.session):
                for command in config.all_checks:
                    ran = await run_check(self._processes, command, folder, variables, config.check_limit_s)
                    output = self._secrets.mask("\n".join(ran.ending(OUTPUT_LINES)))
                    reports.append(CheckReport(command=command, exit=ran.code, duration_ms=ran.took_ms, output=output))
        return reports
