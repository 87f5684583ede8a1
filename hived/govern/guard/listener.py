"""The daemon's end of `hived/hook.py`."""

import json
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import trio

from hived.api.caller import Caller, CallingAgent
from hived.api.errors import HiveError
from hived.base import rpc
from hived.base.rpc import as_object
from hived.base.wording import printable
from hived.clients.agents.hooking import BEFORE_TOOL, HookInput, Hooks, HookVerdict
from hived.clients.agents.known import HARNESSES
from hived.core.core import Core
from hived.core.runtime.registry import Identify, Origin
from hived.core.work import AgentSignals
from hived.govern.connecting.cover import AgentCover
from hived.govern.enforcing.enforcer import AskedAtPromptError
from hived.govern.enforcing.policies import Policies
from hived.govern.guard.guard import Guard, HookCall
from hived.govern.guard.presence import answerer
from hived.govern.guard.repeats import Repeats

BEAT_S = 0.5
_RANKS = {"allow": b"0", "ask": b"1", "deny": b"2"}


class _Asker(NamedTuple):
    question: str
    program: str
    source: str
    pid: str
    start: str
    """This is the folder that the agent was started in, if its program says."""
    credential: str
    session: str


class HookListener:
    def __init__(
        self, core: Core, guard: Guard, agents: AgentSignals, policies: Policies, cover: AgentCover, identify: Identify
    ) -> None:
        self._places = core.places
        self._machine = core.device.machine
        self._guard = guard
        self._agents = agents
        self._policies = policies
        self._cover = cover
        self._identify = identify
        self._repeats = Repeats()

    async def serve(self, stream: trio.SocketStream) -> None:
        async def beat() -> None:
            """Once the hook has gone this fails, which withdraws a call that is held."""
            while True:
                await trio.sleep(BEAT_S)
                await stream.send_all(b".")

        try:
            async with stream:
                lines = rpc.lines(stream)
                header, said = await anext(lines), await anext(lines)
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(beat)
                    answer = await self._hear(_Asker(*os.fsdecode(bytes.fromhex(header.decode())).split("\0")), said)
                    nursery.cancel_scope.cancel()
                await stream.send_all(answer + b"\n")
        except* (trio.BrokenResourceError, rpc.OversizedError, StopAsyncIteration):
            pass

    async def _hear(self, asker: _Asker, text: bytes) -> bytes:
        asked = HARNESSES.get(asker.program, next(iter(HARNESSES.values()))).hooks
        if is_visitor := asker.question == "judge a visitor":  # Its credential and session are another workspace's.
            asker = asker._replace(question="judge", credential="", session="")
        try:
            document = as_object(json.loads(text))
            hooks = next((one.hooks for one in HARNESSES.values() if one.hooks.recognises(document)), asked)
            said = hooks.read_input(document)
            cwd = Path(os.path.realpath(said.cwd or asker.start or Path.home()))
            caller, is_excepted = await self._caller(asker, cwd)
        except (HiveError, ValueError, OSError, RecursionError) as error:
            if asker.question != "judge" or not self._policies.is_guarding():
                return b"0"
            unknown = error if isinstance(error, HiveError) else HiveError("hive cannot read this call", "try another")
            return _encoded(asked, _denying(unknown))
        if asker.question != "judge":
            return b"1" if caller.project else b"0"
        if said.event != BEFORE_TOOL:
            if not is_visitor:
                await self._agents.take_hook(caller, said.event, said.thread or None, said.reply)
            return b"0"

        async def judge() -> HookVerdict:
            agent = replace(caller, agent=caller.agent or CallingAgent(), conversation=printable(said.thread)[:256])
            try:
                return await self._guard.check(
                    agent, HookCall(hooks, said, cwd, is_excepted, lambda: answerer(hooks, int(asker.pid)), is_visitor)
                )
            except AskedAtPromptError as question:
                return HookVerdict("ask", printable(f"hive: {question.message}"))
            except HiveError as error:
                return _denying(error)

        self._cover.note_heard(said.thread)
        call = asker.credential, cwd, _identity(hooks, said)
        return _encoded(asked, await self._repeats.once(call, f"{asker.program} {asker.source}", judge))

    async def _caller(self, asker: _Asker, cwd: Path) -> tuple[Caller, bool]:
        """Who calls, and whether they are exempt. Leaving the folder that an agent started in frees it of nothing."""
        origin = Origin(
            credential=asker.credential or None, session=asker.session or None, is_gateway=True, is_hook=True
        )
        if asker.credential:
            return await self._identify(origin), False
        folders = list(dict.fromkeys([cwd, Path(os.path.realpath(asker.start or cwd))]))
        places = [await self._places.of(folder) for folder in folders]
        for place in (one for one in places if one.is_ours):
            with suppress(HiveError):  # A session's clone may have outlived it.
                origin.project = str(place.top)
                return await self._identify(origin), False
        return Caller(elsewhere=places[0].top), all(
            map(self._machine.is_excepted, folders)
        ) and not self._policies.is_frozen()


def _identity(hooks: Hooks, said: HookInput) -> object:
    """Programs that run each other's hooks give one call different names, and the same effect."""
    reader = hooks.tools.get(said.tool)
    return said.thread, tuple(reader(said.arguments)) if reader else hash(repr((said.tool, said.arguments)))


def _denying(refusal: HiveError) -> HookVerdict:
    return HookVerdict("deny", printable(f"hive: {refusal.sentence()}"))


def _encoded(hooks: Hooks, verdict: HookVerdict) -> bytes:
    return _RANKS[verdict.level] + (json.dumps(hooks.answer(verdict)).encode() if verdict.text else b"")
