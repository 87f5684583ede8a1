"""Who may spawn whom, and act on whom. All of it goes by the caller's credential, and none by an argument."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from hive_protocol.projections.agents import AgentRefused
from hived.api.caller import Caller
from hived.api.errors import HiveError, nearest
from hived.core.config.grants import default_depth, target_depth
from hived.core.config.projects import Configs
from hived.core.config.schema import SELF, Config, Spawn, Target
from hived.core.log.writer import Writer
from hived.work.agents.feature import AgentsFeature
from hived.work.agents.monitor import GONE
from hived.work.agents.programs import RefusedError
from hived.work.agents.store import LocalAgent
from hived.work.sessions.store import SessionStore


def depth_of(caller: Caller) -> int:
    return caller.agent.depth if caller.agent else 0


def id_of(caller: Caller) -> str | None:
    return (caller.agent.id or None) if caller.agent else None


def is_read_only(caller: Caller) -> bool:
    return bool(caller.agent and caller.agent.read_only)


def own_profile(config: Config, caller: Caller) -> str:
    """What SELF stands for. A person, or an agent that hive did not start, counts as the default agent."""
    agent = caller.agent
    return (agent and (agent.profile or agent.harness or (agent.id and agent.name))) or config.agents.default


def spawn_settings(config: Config, caller: Caller) -> Spawn:
    """`[spawn]`, with the caller's profile merged over it."""
    base, profile = config.spawn, config.agents.profiles.get(own_profile(config, caller))
    if profile is None:
        return base
    over, targets = profile.spawn, dict(base.targets)
    for name, target in over.targets.items():
        targets[name] = targets.get(name, target) if target.max_depth is None else target
    return Spawn(
        base.max_depth if over.max_depth is None else over.max_depth, targets, over.timeout_s or base.timeout_s
    )


def depth_limits(config: Config, caller: Caller) -> dict[str, int]:
    """The deepest spawn that each target allows. An entry by name comes before that of SELF."""
    spawn = spawn_settings(config, caller)
    targets: dict[str, Target] = {own_profile(config, caller): spawn.targets[SELF]} if SELF in spawn.targets else {}
    targets |= {name: target for name, target in spawn.targets.items() if name != SELF}
    return {name: target_depth(spawn, target) for name, target in targets.items()}


def require_depth(config: Config, caller: Caller, target: str) -> None:
    limit = depth_limits(config, caller).get(target, default_depth(spawn_settings(config, caller)))
    if depth_of(caller) >= limit:
        raise RefusedError(
            "depth limit",
            f"the depth limit is reached: you are at depth {depth_of(caller)}, and max_depth for {target} is {limit}",
            "do the work yourself, or report back",
        )


class SpawnRules:
    def __init__(self, writer: Writer, configs: Configs, agents: AgentsFeature, session_store: SessionStore) -> None:
        self._session_store = session_store
        self._configs = configs
        self._turns = agents.turns
        self._writer = writer
        self._agent_store = agents.store
        self._monitor = agents.monitor
        self._agent_reports = agents.reports

    @asynccontextmanager
    async def recording(self, caller: Caller, action: str) -> AsyncIterator[None]:
        """Log a refusal from within."""
        try:
            yield
        except RefusedError as refusal:
            self._writer.note(AgentRefused(caller.agent.name if caller.agent else "a person", action, refusal.reason))
            await self._writer.flush_activity()
            refusal.hint = "; ".join([refusal.hint, *await self._configs.caveat(caller.project)])
            raise

    def require_room(self, config: Config) -> None:
        live = [*filter(self._is_live_worker, self._agent_store.all()), *self._turns.running]
        if len(live) >= config.agents.max_live:
            raise RefusedError(
                "too many agents",
                f"{len(live)} spawned agents are live, which is agents.max_live",
                "close one, or wait for one to finish",
            )

    def _is_live_worker(self, record: LocalAgent) -> bool:
        state = self._monitor.of(record).state
        return record.shared.role == "worker" and not record.is_closed and state not in GONE

    def visible(self, caller: Caller) -> list[LocalAgent]:
        is_locked = caller.agent and caller.agent.is_locked
        return [r for r in self._agent_store.all() if not is_locked or r.project == str(caller.project)]

    def find(self, caller: Caller, wanted: str) -> LocalAgent:
        """An agent on this device. Of those that share a name: an open one, in the caller's session and project."""

        def remoteness(record: LocalAgent) -> tuple[bool, ...]:
            return record.is_closed, record.project != str(caller.project), record.shared.session != caller.session

        named = [record for record in self.visible(caller) if wanted in (record.id, record.name)]
        if all(record.is_closed for record in named):
            named = self._in_session(caller, wanted) or named
        best = [record for record in named if remoteness(record) == min(map(remoteness, named))]
        if len(best) > 1 and not best[0].is_closed:
            choices = ", ".join(f"{self._agent_reports.own(record)['address']} ({record.id})" for record in best)
            raise HiveError(f"more than one agent is called {wanted}", f"name one of: {choices}")
        if best:
            return best[-1]
        for other in self._agent_reports.everyones():
            if not other["mine"] and wanted in (
                other["agent_id"],
                other["name"],
                other["address"],
                other["address"].rpartition("/")[0],
            ):
                raise RefusedError(
                    "other device", f"{wanted} runs on {other['owner']}", "only that device can act on it"
                )
        names = (self._agent_reports.own(record)["address"] for record in self.visible(caller))
        raise HiveError(f"there is no agent {wanted}", nearest(wanted, names, "see `hive agent list`"))

    def _in_session(self, caller: Caller, wanted: str) -> list[LocalAgent]:
        """`SESSION` is the first agent of a session's windows, and `SESSION/NAME` any in it."""
        for session, name in ((wanted, ""), wanted.rpartition("/")[::2]):
            with suppress(HiveError):
                id = self._session_store.mine(session, "active").session.id
                inside = [record for record in self.visible(caller) if record.shared.session == id]
                inside.sort(key=lambda record: (record.is_closed, record.shared.role != "window"))
                return [record for record in inside if record.name == name] if name else inside[:1]
        return []

    def is_report(self, caller: Caller, record: LocalAgent) -> bool:
        """Whether a read-only agent addresses its lead, who is not. Its words then go to an inbox, as data."""
        own = self._agent_store.get(id_of(caller))
        if own is None or not own.shared.read_only or record.shared.read_only or record.is_closed:
            return False
        return record.id == own.shared.parent if own.shared.parent else record.shared.role in ("lead", "window")

    def require_no_wider(self, caller: Caller, record: LocalAgent) -> None:
        if is_read_only(caller) and not record.shared.read_only:
            raise RefusedError(
                "read-only caller",
                f"you are read-only, and cannot instruct {record.name}, who is not",
                "report to whoever spawned you, or put your findings in your reply",
            )

    def require_command_of(self, caller: Caller, record: LocalAgent) -> None:
        """A spawned agent may close and resume only those below it."""
        self.require_no_wider(caller, record)
        above = record.shared.parent
        while above and above != id_of(caller):
            above = parent.shared.parent if (parent := self._agent_store.get(above)) else None
        if caller.agent and not above and (caller.agent.is_locked or record.shared.role in ("lead", "window")):
            raise RefusedError("not its spawner", f"you did not spawn {record.name}", "ask whoever did")
