"""The one way through for a call: decide, ask, decide again, record."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import NamedTuple

from hive_protocol.projections.calls import Decision, ToolCalled
from hived.api.approvals import HOLD_S
from hived.api.caller import Caller
from hived.api.errors import HiveError
from hived.core.approvals.pending import PendingCalls
from hived.core.log.writer import Writer
from hived.core.runtime.changes import Changes, Topic
from hived.govern.enforcing.policies import Policies
from hived.govern.enforcing.recorder import CallDetail, Recorder
from hived.govern.enforcing.refusals import denial, remedy
from hived.policy.deciding import NO_OPINION, Ruling


class RefusedCallError(HiveError):
    def __init__(self, error: HiveError, decision: Decision = "denied", ruling: Ruling = NO_OPINION) -> None:
        super().__init__(error.message, error.hint)
        self.decision = decision
        self.ruling = ruling


class UnknownToolError(HiveError):
    """There was no call, so none is recorded."""


class CheckedCall(NamedTuple):
    caller: Caller
    event: ToolCalled
    """What the audit gets, once its decision and its duration are known."""
    judge: Callable[[], Awaitable[Ruling]]
    """Gives the ruling as things stand now. It raises HiveError if something else stands in the way."""
    question: Callable[[Ruling], tuple[str, str]]
    """Gives one line and the full text, for the person who is asked."""
    detail: CallDetail
    records_allowed: bool = True
    is_personal: bool = False


class Enforcer:
    def __init__(self, writer: Writer, changes: Changes, policies: Policies, recorder: Recorder) -> None:
        self.pending = PendingCalls(changes)
        self._writer = writer
        self._policies = policies
        self._recorder = recorder
        self._unreadable = changes.cached([Topic.TRUST, Topic.POLICY], lambda: writer.replica.unreadable()[1])

    @asynccontextmanager
    async def admitted(self, call: CheckedCall) -> AsyncIterator[None]:
        """Make the call inside this block. Nothing is awaited between the last ruling and the block."""
        level, event, ruling = await self._recorder.level(call.caller.project), call.event, NO_OPINION
        event.decision, is_call, started_s = "unavailable", True, time.monotonic()
        try:
            if must_ask := (ruling := await self._decide(call)).level == "ask":
                event.decision = "expired"
                await self._ask(call, ruling)
                event.decision = "unavailable"
                await self._decide(call)  # Much can change while a person thinks.
            event.decision, started_s = "approved" if must_ask else "allowed", time.monotonic()
            yield
        except RefusedCallError as refusal:
            event.decision, ruling = refusal.decision, refusal.ruling
            raise
        except UnknownToolError:
            is_call = False
            raise
        finally:
            if is_call:
                self._recorder.keep(call.caller, event, ruling, call.detail)
            if is_call and (call.records_allowed or event.decision != "allowed"):
                event.duration_ms = round((time.monotonic() - started_s) * 1000)
                self._recorder.record(level, call.caller, event, ruling, is_personal=call.is_personal)

    async def _decide(self, call: CheckedCall) -> Ruling:
        if (ruling := await call.judge()).level == "deny":
            raise RefusedCallError(denial(ruling, self._policies.cause(ruling)), "denied", ruling)
        if self._writer.memory.lost_restrictions and (loss := self._writer.loss()):
            raise HiveError(f"{loss.message}, so hive refuses tool calls", f"the user can {loss.hint}")
        if unreadable := self._unreadable():
            raise HiveError(f"this hive cannot read the team's {min(unreadable)} events", "the user must upgrade hive")
        if (failure := self._writer.failure) and (call.records_allowed or self._policies.is_guarding()):
            raise HiveError(
                f"hive cannot store the team's rules or its audit ({failure}), so it refuses tool calls",
                "the user can free some disk space, and hive resumes by itself",
            )
        return ruling

    async def _ask(self, call: CheckedCall, ruling: Ruling) -> None:
        """Return only on a yes."""
        (summary, shown), because = call.question(ruling), f"held because {self._policies.cause(ruling)}"
        answer, item = await self.pending.hold(summary, f"{shown}\nIt is {because}." if ruling.policy else shown)
        if answer == "rejected":
            error = HiveError(f"the user rejected {ruling.part}", "ask them what to do instead")
            raise RefusedCallError(error, answer, ruling)
        if answer == "expired":
            cause = f"it is {because}" if ruling.policy else f"or {remedy(ruling)}"
            error = HiveError(
                f"nobody approved {item}, {ruling.part}, within {HOLD_S} s",
                f"try again while the user runs `hive approve`; {cause}",
            )
            raise RefusedCallError(error, answer, ruling)
