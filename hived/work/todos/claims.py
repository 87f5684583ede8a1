"""Taking and releasing this device's claims. The writer runs one command at a time, which makes a claim atomic."""

from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial

import trio

from hive_protocol.draft import Draft
from hive_protocol.projections import sessions
from hive_protocol.projections.board import TodoState
from hive_protocol.projections.todos import (
    Ending,
    Holder,
    TodoClaimed,
    TodoCompleted,
    TodoReleased,
    TodoStaged,
    TodoUpdated,
)
from hive_protocol.registers import View, Write
from hived.api.caller import Caller
from hived.api.errors import HiveError
from hived.core.log.writer import Writer
from hived.team.peers import Peers
from hived.work.agents.feature import AgentsFeature
from hived.work.agents.monitor import GONE
from hived.work.todos.following import CurrentBoard
from hived.work.todos.reports import claimant

CONFIRM_S = 1.0
MAILBOX_S = 15.0
RIVAL_S = 8.0


class Claims:
    def __init__(self, writer: Writer, board: CurrentBoard, agents: AgentsFeature, peers: Peers) -> None:
        self._peers = peers
        self._confirming: set[str] = set()
        self._writer = writer
        self._replica = writer.replica
        self._board = board
        self._agent_store = agents.store
        self._monitor = agents.monitor

    async def fetch(self, *, insists: bool = False) -> None:
        """Fetch before a claim, since the mailbox may hold another's that the next look would bring too late."""
        await self._peers.use_mailbox(MAILBOX_S, insists=insists)

    async def take_next(
        self,
        caller: Caller,
        project: Collection[str],
        names: list[str],
        holder: Holder,
        wanted: Callable[[TodoState], bool],
    ) -> tuple[str | None, bool]:
        """The todo, and whether its claim is known to hold. Only a person is given one that may not."""
        passed: set[str] = set()

        def claim(draft: Draft) -> str | None:
            board = self._board()
            for candidate in board.ready(project, names):
                todo = board.pending(draft, candidate.id)
                if todo and todo.id not in passed and board.is_ready(todo) and wanted(todo):
                    draft.append(TodoClaimed(todo.id, holder, tentative=not self._peers.is_alone()))
                    self._confirming.add(todo.id)
                    return todo.id
            return None

        is_insisting = caller.agent is None and caller.environment is not None
        if not await self._peers.use_mailbox(MAILBOX_S) and not is_insisting:
            raise _unknown()
        with trio.CancelScope(shield=True):
            while id := await self._writer.append(claim):
                try:
                    is_known = self._peers.is_alone() or await self._hear_of_rivals(id)
                    if await self._writer.append(partial(self._settle, id, is_known or is_insisting)):
                        return id, is_known
                finally:
                    self._confirming.discard(id)
                if not is_known:
                    raise _unknown()
                passed.add(id)
            if passed:  # A rival waits to hear that this device has given way.
                await self._peers.use_mailbox(MAILBOX_S, pushes=True)
        return None, True

    async def _hear_of_rivals(self, id: str) -> bool:
        """Publish a claim, and then listen. The earlier of two waits for the later to give way, or to have begun."""

        async def listen() -> bool:
            await self._peers.hear_from_all(CONFIRM_S)
            return await self._peers.use_mailbox(MAILBOX_S)

        if not (await self._peers.use_mailbox(MAILBOX_S, pushes=True) and await listen()):
            return False
        with trio.move_on_after(RIVAL_S):
            while (
                (todo := self._board().todos.get(id)) and todo.claims[1:] and todo.claims[0].author == self._writer.key
            ):
                await trio.sleep(RIVAL_S / 40)
                await listen()
        return True

    def _settle(self, id: str, may_begin: bool, draft: Draft) -> bool:
        """Make a tentative claim firm if it is the only one, and otherwise give it up."""
        todo = self._board().pending(draft, id)
        if not todo or not (own := next((one for one in todo.claims if one.author == draft.author), None)):
            return False
        if not may_begin or todo.is_finished or todo.claims[1:]:
            draft.append(_release(own, "freed"))
            return False
        if own.event.tentative:
            draft.append(TodoClaimed(id, own.event.holder))
        return True

    def stage(self, draft: Draft, staged: TodoStaged) -> None:
        """Say how far a todo has come, if this device holds it and that is news."""
        todo = self._board().pending(draft, staged.todo)
        if todo and not todo.is_finished and todo.claims and todo.claims[0].author == draft.author:
            said = todo.staged and todo.staged.event
            if not said or (said.stage, said.reason, said.attempts) != (staged.stage, staged.reason, staged.attempts):
                draft.append(staged)

    def is_done_by_landing(self, view: View, todo: TodoState) -> bool:
        """Whether a session with a clone holds it."""
        held = (sessions.latest(view, one.event.holder.session, one.author) for one in todo.claims[:1])
        return any(write and write.event.session.strategy != "here" for write in held)

    def take(self, draft: Draft, id: str, holder: Holder, giver: Holder | None = None) -> str | None:
        """Claim a todo, or return why not. If a `giver` holds it, `holder` works under that claim."""
        todo = self._board().pending(draft, id)
        if todo and not todo.is_finished and not todo.claims:
            draft.append(TodoClaimed(id, holder))
            return None
        return self._obstacle(draft, id, holder, giver or holder)

    def _obstacle(self, draft: Draft, id: str, *takers: Holder) -> str | None:
        todo = self._board().pending(draft, id)
        if todo is None or todo.is_finished:
            return f"the todo {id} is finished"
        for held in todo.claims[:1]:
            if held.author != draft.author or not any(is_own(held.event.holder, taker) for taker in takers):
                return f"the todo {id} is claimed by {claimant(self._board(), todo)}"
        return None

    def take_over(self, draft: Draft, id: str, holder: Holder, giver: Holder) -> None:
        """Raises unless the todo is free, or the giver's."""
        if refusal := self._obstacle(draft, id, giver):
            raise HiveError(refusal, f"take another, or free it with `hive todo update {id} --status open`")
        draft.append(TodoClaimed(id, holder))

    def free(self, draft: Draft, todo: TodoState, giver: Holder) -> None:
        """End every claim. Each holder but the giver is told."""
        for claim in todo.claims:
            is_givers = claim.author == draft.author and is_own(claim.event.holder, giver)
            draft.append(_release(claim, "freed" if is_givers else "lost"))

    def complete(self, draft: Draft, id: str, agent: str = "") -> None:
        """Other devices end their own claims when they hear of it."""
        if todo := self._board().pending(draft, id):
            if todo.status != "done":
                draft.append(TodoCompleted(id, "status", "done", agent))
            for claim in todo.claims:
                if claim.author == draft.author:
                    draft.append(_release(claim, "done"))

    async def release_ended(self) -> None:
        """End each claim here that has lost, or whose session or agent has ended."""

        def due(view: View) -> list[TodoState]:
            return [todo for todo in self._board().claimed_on(self._writer.key) if self._ending(view, todo)]

        def release(draft: Draft) -> None:
            for id in [todo.id for todo in due(draft)]:
                if (todo := self._board().pending(draft, id)) and (event := self._ending(draft, todo)):
                    draft.append(event)
                    if event.why == "ended" and todo.text("status") == "doing":
                        draft.append(TodoUpdated(id, "status", "open"))

        if due(self._replica.state) and not self._writer.refusal():
            if self._monitor.has_looked:
                with suppress(HiveError):  # an agent that has only just started may have been missed
                    await self._monitor.look()
            await self._writer.append(release)

    def _ending(self, view: View, todo: TodoState) -> TodoReleased | None:
        key = self._writer.key
        if (claim := next((one for one in todo.claims if one.author == key), None)) is None:
            return None
        if self._has_ended(view, claim.event.holder) and not todo.is_finished:
            return _release(claim, "ended")
        if todo.id in self._confirming:
            return None
        if claim.event.tentative:  # A crash left it.
            return _release(claim, "freed")
        if todo.is_finished:
            finisher = todo.fields["archived" if todo.is_archived else "status"].author
            return _release(claim, "done") if finisher == key else _release(claim, "lost", finisher)
        return _release(claim, "lost", todo.claims[0].author) if claim is not todo.claims[0] else None

    def _has_ended(self, view: View, holder: Holder) -> bool:
        if holder.agent:
            record = self._agent_store.get(holder.agent)
            if record is None or record.is_closed or self._monitor.of(record).state in GONE:
                return True
        session = sessions.latest(view, holder.session, self._writer.key) if holder.session else None
        return session is not None and session.event.state != "active"


def is_own(holder: Holder, other: Holder) -> bool:
    """Whether a claim on this device is someone's to use. One with no agent is for all in its session, if any."""
    return holder.agent == other.agent if holder.agent else holder.session in ("", other.session)


def _unknown() -> HiveError:
    return HiveError(
        "hive cannot tell whether a teammate has taken the next todo, as the mailbox does not answer",
        "try again later; `hive status` says what is wrong",
    )


def _release(claim: Write[TodoClaimed], why: Ending, to: bytes | None = None) -> TodoReleased:
    return TodoReleased(claim.event.todo, claim.event.holder, claim.author, why, to)
