"""The daemon's end of `hived/hook.py`."""

import json
import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec
import trio
from msgspec import Struct

from hived.api.caller import CallingAgent
from hived.api.errors import HiveError
from hived.base import rpc
from hived.base.rpc import Json, as_object
from hived.base.wording import printable
from hived.clients.agents.known import HARNESSES
from hived.core.runtime.registry import Identify, Origin
from hived.core.work import AgentSignals
from hived.govern.enforcing.policies import Policies
from hived.govern.guard.guard import Guard, HookCall

BEAT_S = 0.5


class HookInput(Struct):
    """What a harness gives a hook. All that hive knows use these names."""

    hook_event_name: str
    session_id: str | None = None
    cwd: str | None = None
    tool_name: str = ""
    tool_input: Any = None
    tool_use_id: str | None = None
    last_assistant_message: str | None = None


@dataclass
class _Answer:
    ready: trio.Event = field(default_factory=trio.Event)
    output: Json = field(default_factory=lambda: _denying(HiveError("this call was withdrawn")))


class HookListener:
    def __init__(self, guard: Guard, agents: AgentSignals, policies: Policies, identify: Identify) -> None:
        self._guard = guard
        self._agents = agents
        self._policies = policies
        self._identify = identify
        self._answers: dict[object, _Answer] = {}

    async def serve(self, stream: trio.SocketStream) -> None:
        async def beat() -> None:
            """Once the hook has gone this fails, which withdraws a call that is held."""
            while True:
                await trio.sleep(BEAT_S)
                await stream.send_all(b".")

        try:
            async with stream:
                lines = rpc.lines(stream)
                asker, said = await anext(lines), await anext(lines)
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(beat)
                    output = await self._hear(os.fsdecode(bytes.fromhex(asker.decode())).split("\0"), said)
                    nursery.cancel_scope.cancel()
                answer = {"hookSpecificOutput": {"hookEventName": "PreToolUse", **output}}
                await stream.send_all(json.dumps(answer).encode() + b"\n" if output else b"\n")
        except* (trio.BrokenResourceError, rpc.OversizedError, StopAsyncIteration):
            pass

    async def _hear(self, asker: list[str], said: bytes) -> Json:
        name, project, credential, session = asker
        try:
            harness, hook = HARNESSES[name], msgspec.convert(json.loads(said), HookInput)
            caller = await self._identify(
                Origin(project=project, credential=credential or None, session=session or None, is_gateway=True)
            )
        except (HiveError, ValueError, KeyError, RecursionError) as error:
            unknown = error if isinstance(error, HiveError) else HiveError("hive cannot read this call", "try another")
            return _denying(unknown) if self._policies.is_guarding() else {}
        if hook.hook_event_name != "PreToolUse":
            await self._agents.take_hook(caller, hook.hook_event_name, hook.session_id, hook.last_assistant_message)
            return {}
        call = HookCall(
            harness,
            hook.tool_name,
            _arguments(hook.tool_input),
            hook.session_id or "",
            Path(hook.cwd) if hook.cwd else None,
        )
        # An agent may have the hook twice, and a person is to be asked once.
        key = (credential, said) if hook.tool_use_id else object()
        if answer := self._answers.get(key):
            await answer.ready.wait()
            return answer.output
        answer = self._answers[key] = _Answer()
        try:
            advice = await self._guard.check(replace(caller, agent=caller.agent or CallingAgent()), call)
            answer.output = {"additionalContext": "\n".join(f"hive: {text}" for text in advice)} if advice else {}
        except HiveError as error:
            answer.output = _denying(error)
        finally:
            self._answers.pop(key).ready.set()
        return answer.output


def _arguments(given: object) -> Json:
    return {"input": given} if isinstance(given, str) else as_object(given)


def _denying(refusal: HiveError) -> Json:
    """There is no other decision: an allow would lift the harness's own rules, and Codex runs a call on an ask."""
    return {"permissionDecision": "deny", "permissionDecisionReason": printable(f"hive: {refusal.sentence()}")}
