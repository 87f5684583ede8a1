"""Asking a modern client, which cannot be sent a request.

Its call runs in a task of its own. A question ends the client's request with `input_required`, and
the client's retry brings the answer and takes up the wait again.
"""

import functools
import secrets
from collections.abc import Awaitable, Callable

import trio

from hived.base import rpc
from hived.base.rpc import Json, RpcError, as_object
from hived.core.runtime.tasks import Tasks
from hived.govern.servers.upstream.connection import Requester

ANSWER_S = 600
PAUSED_CALLS = 256

Work = Callable[[Requester], Awaitable[Json]]
_KEY = "hive"


class _Call:
    def __init__(self, requester: Requester) -> None:
        self.requester = requester
        self.capabilities = requester.capabilities
        self.scope = trio.CancelScope()
        self._tell, self.outcomes = trio.open_memory_channel[Json | RpcError](0)
        self.reply, self._replies = trio.open_memory_channel[Json](1)
        self._one_question = trio.Lock()

    def notify(self, method: str, params: Json) -> None:
        self.requester.notify(method, params)

    async def ask(self, method: str, params: Json) -> Json:
        async with self._one_question:
            question = {_KEY: {"method": method, "params": params}}
            await self._tell.send({"resultType": "input_required", "inputRequests": question})
            return await self._replies.receive()

    async def run(self, work: Work) -> None:
        with self._tell, self.scope:
            try:
                await self._tell.send(await work(self))
            except RpcError as error:
                await self._tell.send(error)


class PausedCalls:
    def __init__(self, tasks: Tasks) -> None:
        self._tasks = tasks
        self._paused: dict[str, _Call] = {}

    async def serve(self, params: Json, requester: Requester, work: Work) -> Json:
        if "requestState" in params:
            call = self._resume(params, requester)
        elif len(self._paused) < PAUSED_CALLS and requester.capabilities.keys() & {"elicitation", "sampling"}:
            call = _Call(requester)
            self._tasks.start_job("serve a call that may ask", functools.partial(call.run, work))
        else:
            return await work(requester)
        try:
            outcome = await call.outcomes.receive()
        except trio.EndOfChannel:
            raise RpcError(rpc.INVALID_PARAMS, "that request has expired; make it again") from None
        except trio.Cancelled:
            call.scope.cancel()
            raise
        if isinstance(outcome, RpcError):
            raise outcome
        if outcome.get("resultType") == "input_required":
            call.scope.relative_deadline = ANSWER_S
            self._paused = {key: other for key, other in self._paused.items() if not other.scope.cancel_called}
            self._paused[outcome.setdefault("requestState", secrets.token_urlsafe())] = call
        return outcome

    def _resume(self, params: Json, requester: Requester) -> _Call:
        answer = as_object(params.get("inputResponses")).get(_KEY)
        if not isinstance(answer, dict) or (call := self._paused.pop(str(params["requestState"]), None)) is None:
            raise RpcError(rpc.INVALID_PARAMS, "that request has expired, or lacks its answer; make it again")
        call.requester, call.scope.deadline = requester, float("inf")
        call.reply.send_nowait(answer)
        return call
