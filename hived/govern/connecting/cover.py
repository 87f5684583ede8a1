"""Whether each agent on this machine is guarded, by the evidence: what its hook has told, and what it has run."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import trio

from hived.api.caller import Caller
from hived.api.clients import AgentGuard, GuardReport, ShowGuard
from hived.api.errors import HiveError, HiveWarning
from hived.clients.agents.hooking import Hooks, Unmet
from hived.clients.agents.known import HARNESSES, is_installed
from hived.clients.settings_file import SettingsFile
from hived.core.core import Core
from hived.core.log.feed import iso_time
from hived.core.log.log import now_ms
from hived.govern.connecting.user_hooks import UserHooks
from hived.govern.enforcing.policies import Policies
from hived.govern.record.feature import RecordFeature
from hived.govern.record.retention import DAY_MS

_BLAMED_MS = 7 * DAY_MS
_CONVERSATIONS = 1024
_UNHEARD = """SELECT * FROM (SELECT client, folder, conversation, max(time_ms) AS last FROM calls
    WHERE origin = 'transcript' AND time_ms > ? GROUP BY 1, 2, 3) AS missed WHERE NOT EXISTS (SELECT 1 FROM calls
    WHERE time_ms > last AND origin = 'hook' AND client = missed.client AND folder = missed.folder)"""

_Unheard = tuple[str, str, str, int]


class AgentCover:
    def __init__(self, core: Core, policies: Policies, record: RecordFeature, hooks: UserHooks) -> None:
        self._device = core.device
        self._policies = policies
        self._record = record
        self._hooks = hooks
        self._heard_ms: dict[str, int] = {}
        self._latest: list[AgentGuard] = []

    def note_heard(self, conversation: str) -> None:
        """A call that is held is in its transcript before it is in the record."""
        self._heard_ms.pop(conversation, None)
        self._heard_ms[conversation] = now_ms()
        if len(self._heard_ms) > _CONVERSATIONS:
            del self._heard_ms[next(iter(self._heard_ms))]

    @ShowGuard.handler
    async def show(self, caller: Caller, request: ShowGuard) -> GuardReport:
        with trio.move_on_after(2):  # A first reading may take long, and goes on in the background.
            await self._record.transcripts.catch_up()
        return GuardReport(agents=await self.agents(caller), exceptions=self._device.machine.excepted())

    async def agents(self, caller: Caller) -> list[AgentGuard]:
        """Each program that is installed or connected."""

        def read(database: sqlite3.Connection) -> tuple[list[tuple[str, str, int]], list[_Unheard]]:
            since = (max(now_ms() - _BLAMED_MS, min((one.since_ms for one in connected), default=now_ms())),)
            return database.execute("SELECT * FROM latest").fetchall(), database.execute(_UNHEARD, since).fetchall()

        connected, record = list(self._device.machine.connected()), self._record.record
        latest, unheard = ([], []) if record.is_empty else await record.read(read)
        unheard = [row for row in unheard if self._heard_ms.get(row[2], 0) < row[3] - 2000]
        times: dict[str, dict[str, int]] = defaultdict(dict)
        for client, origin, time_ms in latest:
            times[client][origin] = time_ms
        environment = caller.environment or self._device.terminals.latest()

        def examine() -> list[AgentGuard]:
            projects = [*filter(None, [caller.project]), *self._device.projects()]
            wanted = {one.client for one in connected} | {name for name in HARNESSES if is_installed(name, environment)}
            return [
                _report(name, next(self._unmet(harness.hooks, projects, unheard), None), times[name])
                for name, harness in HARNESSES.items()
                if name in wanted
            ]

        self._latest = await trio.to_thread.run_sync(examine)
        return self._latest

    async def warnings(self, caller: Caller) -> list[HiveWarning]:
        return self._device.machine.warnings() + [
            HiveWarning("unguarded", f"{one['name']} is not guarded: {one['cause']}", one["fix"])
            for one in self._latest
            if one["cause"] and self._device.machine.connected() and self._policies.is_guarding()
        ]

    def _unmet(self, hooks: Hooks, projects: list[Path], unheard: list[_Unheard]) -> Iterator[Unmet]:
        name = hooks.client.name
        connections = [one for one in self._device.machine.connected() if one.client == name]
        try:
            if not connections and not hooks.is_managed():
                yield Unmet("it is not connected", f"run `hive connect {name}`")
            for one in connections:
                if not all(SettingsFile(Path(a.file)).holds(a) for a in self._hooks.additions(hooks, one.variables)):
                    yield Unmet("its settings have lost hive's hook", f"run `hive connect {name}`")
                missed = [Path(row[1]) for row in unheard if row[0] == name and row[3] > one.since_ms]
                for folder in dict.fromkeys([None, *missed, *projects]):
                    yield from hooks.unmet(folder, one.variables)
                for folder in missed:
                    fix = f"start it again in {folder}, with its settings loaded and no flag that turns hooks off"
                    yield Unmet("it has made calls without its hook", fix)
        except HiveError as error:
            yield Unmet("one of its settings files cannot be read", f"repair it: {error.message}")


def _report(name: str, unmet: Unmet | None, times: dict[str, int]) -> AgentGuard:
    return AgentGuard(
        name=name,
        state="unguarded" if unmet else "guarded" if "hook" in times else "connected",
        cause=unmet.cause if unmet else "",
        fix=unmet.fix if unmet else "",
        hook_called=iso_time(times["hook"]) if "hook" in times else None,
        last_ran=iso_time(max(times.values())) if times else None,
    )
