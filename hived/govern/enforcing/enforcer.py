"""The one way through for a call: decide, ask, decide again, record."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Literal, NamedTuple

from hive_protocol.projections.calls import Decision, ToolCalled
from hived.api.approvals import HOLD_S
from hived.api.asking import RequestGrant
from hived.api.caller import Caller
from hived.api.errors import HiveError
from hived.core.approvals.pending import Answer, PendingCalls, PersonQuestion
from hived.core.log.writer import Writer
from hived.core.runtime.changes import Changes, Topic
from hived.core.work import Scopes
from hived.govern.enforcing.granting import Granting, StoppedCallNote
from hived.govern.enforcing.parking import Parking
from hived.govern.enforcing.policies import Policies
from hived.govern.enforcing.recorder import CallDetail, Recorder, program_of
from hived.govern.enforcing.refusals import denial, remedy
from hived.govern.record.keeping import kept
from hived.policy.deciding import NO_OPINION, Ruling

_OTHERS_DECIDE = (
    "\nOnly its approvers can let it through. Approving it here sends them this call, as `hive request` does."
)
_ONCE_GRANTED = "once the user has run `hive request`, and it is granted"


class RefusedCallError(HiveError):
    def __init__(self, error: HiveError, decision: Decision = "denied", ruling: Ruling = NO_OPINION) -> None:
        super().__init__(error.message, error.hint)
        self.decision = decision
        self.ruling = ruling


class UnknownToolError(HiveError):
    """There was no call, so none is recorded."""


class AskedAtPromptError(HiveError):
    """The question is left to the agent's own prompt."""


Answerer = Literal["prompt", "hive", "nobody"]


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
    who_answers: Callable[[], Answerer] = lambda: "hive"


class Enforcer:
    def __init__(
        self,
        writer: Writer,
        changes: Changes,
        policies: Policies,
        recorder: Recorder,
        granting: Granting,
        parking: Parking,
        scopes: Scopes,
    ) -> None:
        self._changes = changes
        self._granting = granting
        self._parking = parking
        self._scopes = scopes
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
                # Much can change while a person thinks.
                if (again := await self._decide(call)).level == "ask" and again.has_approvers:
                    raise RefusedCallError(denial(again, self._policies.cause(again)), "denied", again)
                ruling = again if again.grant else ruling
            event.decision, started_s = "approved" if must_ask or ruling.grant else "allowed", time.monotonic()
            yield
        except RefusedCallError as refusal:
            event.decision, ruling = refusal.decision, refusal.ruling
            raise
        except AskedAtPromptError:
            event.decision = "asked"
            raise
        except UnknownToolError:
            is_call = False
            raise
        finally:
            if is_call:
                is_owed = level == "all" and event.decision == "allowed" and not call.records_allowed
                self._recorder.keep(call.caller, event, ruling, call.detail, is_owed=is_owed)
            if is_call and (call.records_allowed or event.decision != "allowed"):
                event.duration_ms = round((time.monotonic() - started_s) * 1000)
                event.program = program_of(call.detail, ruling)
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
        answerer, cause = "nobody" if self._writer.is_shared else call.who_answers(), self._policies.cause(ruling)
        if answerer == "nobody":
            error = HiveError(
                f"{ruling.part} needs a person's yes, because {cause}, and nobody is here", "go on without it"
            )
            raise RefusedCallError(error, "expired", ruling)
        if answerer == "prompt" and not ruling.has_approvers:
            raise AskedAtPromptError(f"{ruling.part} needs your yes, because {cause}")
        detail = f"{shown}\nIt is {because}." if ruling.policy else shown
        answer, item = await self._hold(
            call, ruling, summary, detail + (_OTHERS_DECIDE if ruling.has_approvers else "")
        )
        if answer == "rejected":
            error = HiveError(
                f"{'the user or an approver' if ruling.has_approvers else 'the user'} rejected {ruling.part}",
                "ask them what to do instead",
            )
            raise RefusedCallError(error, answer, ruling)
        if answer == "expired":
            cause = f"it is {because}" if ruling.policy else f"or {remedy(ruling)}"
            error = HiveError(
                f"nobody approved {item}, {ruling.part}, within {HOLD_S} s",
                f"try again {_ONCE_GRANTED if ruling.has_approvers else 'while the user runs `hive approve`'}; {cause}",
            )
            raise RefusedCallError(error, answer, ruling)

    async def _hold(self, call: CheckedCall, ruling: Ruling, summary: str, detail: str) -> tuple[Answer, str]:
        text, _ = kept(call.detail.actions, self._writer.screen.mask)
        stopped, refusals = (
            StoppedCallNote(
                ruling.exemption,
                text,
                call.caller.conversation,
                self._policies.repositories.public_name(call.caller.project),
            ),
            self._granting.refusals(ruling.exemption),
        )

        async def answered_elsewhere() -> Answer:
            version = self._changes.version([Topic.POLICY])
            while self._granting.refusals(ruling.exemption) == refusals:
                await self._changes.after(version, [Topic.POLICY])
                version = self._changes.version([Topic.POLICY])
                with suppress(HiveError):
                    if (await call.judge()).level == "allow":
                        return "approved"
            return "rejected"

        async def on_yes(duration: str) -> list[str]:
            made = await self._granting.request(stopped, duration or RequestGrant.duration, "")
            if made["granted"]:
                return [f"{made['scope']} now passes without a question; `hive policy show` lists the grants"]
            return [f"the call waits for {', '.join(made['approvers'])} to approve {made['item']}"]

        session = call.caller.session or ""
        summary += f", in the session {name}" if (name := self._scopes.name_of(session)) else ""
        is_unattended = call.caller.agent is not None and call.caller.agent.is_unattended
        if is_unattended and await self._parking.take_yes(session, detail):
            return "approved", ""
        self._granting.held.append(stopped)
        try:
            answer, item = await self.pending.hold(
                PersonQuestion(
                    summary, detail, answered_elsewhere, on_yes if ruling.exemption else None, ruling.has_approvers
                )
            )
        finally:
            self._granting.held.remove(stopped)
        if is_unattended and answer == "expired":
            await self._parking.park(session, summary, detail, stopped, has_approvers=ruling.has_approvers)
        return answer, item
