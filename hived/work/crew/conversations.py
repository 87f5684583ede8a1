"""`spawn`: a conversation of many turns with a named profile, which the policy must allow."""

from msgspec.structs import replace

from hive_protocol.projections.agents import Agent
from hived.api.caller import Caller
from hived.api.crew import Converse, SpawnPolicy, SpawnTarget, Turn
from hived.api.errors import HiveError, nearest
from hived.clients.agents.known import LAUNCHERS
from hived.core.config.grants import default_depth
from hived.core.config.projects import Configs
from hived.core.config.schema import SELF, Config
from hived.core.device.ids import new_id
from hived.work.agents import programs
from hived.work.agents.feature import AgentsFeature
from hived.work.agents.programs import RefusedError
from hived.work.agents.store import LocalAgent
from hived.work.crew import rules
from hived.work.crew.rules import SpawnRules

TURN_S = 900
MESSAGE_BYTES = 1 << 20
_CONFIGURE = "the user can add it under [spawn] in .hive/config.toml"


class Conversations:
    def __init__(self, rules: SpawnRules, configs: Configs, agents: AgentsFeature) -> None:
        self._rules = rules
        self._agent_store = agents.store
        self._turns = agents.turns
        self._terminals = agents.terminals
        self._configs = configs

    @Converse.handler
    async def spawn(self, caller: Caller, request: Converse) -> Turn | SpawnPolicy:
        target = request.target
        config = await self._configs.of(caller.require_project())
        if request.info:
            return _info(config, caller)
        async with self._rules.recording(caller, "spawn"):
            target = _admit(config, caller, target)
            record = (
                self._earlier(caller, request.session, target)
                if request.session
                else self._begin(config, caller, target)
            )
            if not request.message.strip():
                raise RefusedError("no message", "no message was given", "give its text, or a file that holds it")
            if len(request.message.encode(errors="replace")) > MESSAGE_BYTES:
                raise HiveError("a message may be at most 1 MiB", "put it in a file, and send the path")
            self._rules.require_room(config)
            timeout_s = rules.spawn_settings(config, caller).timeout_s or TURN_S
            reply = await self._turns.take(record, request.message, timeout_s, self._terminals.of_caller(caller))
            return Turn(target=target, session=record.id, reply=reply)

    def _begin(self, config: Config, caller: Caller, target: str) -> LocalAgent:
        project, environment = caller.require_project(), self._terminals.of_caller(caller)
        folder, profile = caller.folder or project, programs.named(config.agents, target)
        profile = replace(profile, read_only=profile.read_only or rules.is_read_only(caller))
        program = programs.resolve(config.agents, profile, target, folder, environment)
        programs.require_allowed(config.agents, program, environment)
        shared = Agent(
            id=new_id(),
            name=target[:64],
            role="conversation",
            program=program.title,
            read_only=program.read_only,
            depth=rules.depth_of(caller) + 1,
            parent=rules.id_of(caller),
            session=caller.session,
        )
        return LocalAgent(shared, program, str(project), str(folder), program.brief, owner=_owner(caller))

    def _earlier(self, caller: Caller, key: str, target: str) -> LocalAgent:
        record = self._agent_store.get(key)
        if record is None or record.is_closed or record.shared.role != "conversation":
            raise RefusedError("unknown conversation", f"the conversation {key} was not found", "leave out the key")
        if (record.owner, record.project) != (_owner(caller), str(caller.project)):
            raise RefusedError("not its owner", f"someone else started the conversation {key}", "start your own")
        if record.name != target[:64]:
            hint = f"use the target {record.name}, or leave out the key"
            raise RefusedError("other target", f"the conversation {key} belongs to {record.name}, not {target}", hint)
        return record


def _owner(caller: Caller) -> str:
    return (caller.agent.id or "a client") if caller.agent else "a person"


def _admit(config: Config, caller: Caller, target: str | None) -> str:
    if not target:
        raise RefusedError("no target", "a target is required", "give --target PROFILE; --info lists them")
    if not (limits := rules.depth_limits(config, caller)):
        raise RefusedError("no targets configured", "no targets are configured", _CONFIGURE)
    target = rules.own_profile(config, caller) if target.upper() == SELF else target
    if target not in limits:
        message = f"{target} is not in the configured targets: {', '.join(limits)}"
        raise RefusedError("target not allowed", message, _CONFIGURE)
    rules.require_depth(config, caller, target)
    if target not in (*config.agents.profiles, *LAUNCHERS):
        hint = nearest(target, config.agents.profiles, f"the user can define [agents.profiles.{target}]")
        raise RefusedError("unknown agent", f"{target} is an unknown agent", hint)
    return target


def _info(config: Config, caller: Caller) -> SpawnPolicy:
    depth = rules.depth_of(caller)
    return SpawnPolicy(
        agent=rules.own_profile(config, caller),
        depth=depth,
        max_depth=default_depth(rules.spawn_settings(config, caller)),
        targets=[
            SpawnTarget(name=name, max_depth=limit, allowed=depth < limit)
            for name, limit in rules.depth_limits(config, caller).items()
        ],
    )
