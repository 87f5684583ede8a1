"""Taking and releasing this device's claims. The writer runs one command at a time, which makes a claim atomic."""

from collections.abc import Collection
from contextlib import suppress

import trio

from hive_protocol.draft import Draft
from hive_protocol.projections import sessions
from hive_protocol.projections.board import TodoState
from hive_protocol.projections.todos import Ending, Holder, TodoClaimed, TodoCompleted, TodoReleased, TodoUpdated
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
MAILBOX_S = 5.0


class Claims:
    def __init__(self, writer: Writer, board: CurrentBoard, agents: AgentsFeature, peers: Peers) -> None:
        self._peers = peers
        self._confirming: set[str] = set()
        self._writer = writer
        self._replica = writer.replica
        self._board = board
        self._agent_store = agents.store
        self._monitor = agents.monitor

    async def fetch(self) -> None:
        """Fetch before a claim, since the mailbox may hold another's that the next look would bring too late."""
        await self._peers.use_mailbox(MAILBOX_S)

    async def take_next(
        self, caller: Caller, project: Collection[str], names: list[str], holder: Holder
    ) -> tuple[str | None, bool]:
        """The todo, and whether teammates can know of the claim.

        They are heard before it returns, so that of two who claim at the same moment, one moves on unawares.
        """

        def claim(draft: Draft) -> str | None:
            board = self._board()
            for candidate in board.ready(project, names):
                todo = board.pending(draft, candidate.id)
                # A handoff's work is on a branch, which only `session new --todo` fetches.
                if todo and board.is_ready(todo) and not todo.handoff:
                    draft.append(TodoClaimed(todo.id, holder))
                    return todo.id
            return None

        await self.fetch()
        while True:
            with trio.CancelScope(shield=True):
                if (id := await self._writer.append(claim)) is None:
                    return None, True
                is_held, is_told = await self._confirm(caller, id)
                if is_held:
                    return id, is_told

    async def _confirm(self, caller: Caller, id: str) -> tuple[bool, bool]:
        def holds(draft: Draft) -> bool:
            todo = self._board().pending(draft, id)
            own = [claim for claim in todo.claims if claim.author == draft.author] if todo else []
            if todo and own and (todo.is_finished or own[0] is not todo.claims[0]):
                draft.append(_release(own[0], "freed"))
                return False
            return bool(own)

        self._confirming.add(id)
        try:
            is_told = await self._peers.use_mailbox(MAILBOX_S, push_for=caller)
            await self._peers.hear_from_all(CONFIRM_S)
            return await self._writer.append(holds), is_told
        finally:
            self._confirming.discard(id)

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


def _release(claim: Write[TodoClaimed], why: Ending, to: bytes | None = None) -> TodoReleased:
    return TodoReleased(claim.event.todo, claim.event.holder, claim.author, why, to)
