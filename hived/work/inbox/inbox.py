"""Gathering a reader's items, and remembering which they have read."""

from collections.abc import Collection

from msgspec import Struct

from hived.api.caller import Caller
from hived.api.inbox import InboxItem, MarkRead, ReadInbox
from hived.base.wording import printable
from hived.core.core import Core
from hived.core.device.ids import new_id
from hived.core.log.feed import iso_time
from hived.core.log.log import now_ms
from hived.core.runtime.changes import Topic
from hived.work.agents.feature import AgentsFeature
from hived.work.agents.programs import RefusedError
from hived.work.agents.store import LocalAgent
from hived.work.inbox.items import InboxReader, overlap_item, todo_items
from hived.work.sessions.feature import SessionsFeature
from hived.work.todos.feature import TodosFeature
from hived.work.todos.todos import is_of

PAGE = 50
"""An agent reads this many at a time."""
REPORTS = 32
"""Are kept for one agent."""
_OWNER, _CLIENT = "(owner)", "(client)"


class _Report(Struct, frozen=True):
    to: str
    author: str
    time_ms: int
    text: str


class _Marks(Struct, frozen=True, omit_defaults=True):
    read: frozenset[str] = frozenset()
    announced: frozenset[str] = frozenset()


class Inbox:
    def __init__(self, core: Core, agents: AgentsFeature, todos: TodosFeature, sessions: SessionsFeature) -> None:
        self._key = core.writer.key
        self._notices = core.device.notices
        self._private = core.device.private
        self._repositories = core.repositories
        self._agent_store = agents.store
        self._board = todos.board
        self._assignees = todos.assignees
        self._session_store = sessions.store
        self._overlaps = sessions.overlaps
        self._reports = core.device.private.table("reports", _Report, Topic.INBOX)
        self._marks = core.device.private.table("inbox_marks", _Marks, Topic.INBOX)

    async def read(self, caller: Caller, request: ReadInbox) -> list[InboxItem]:
        items = await self.items(caller)
        shown = items if request.everything else [item for item in items if item["unread"]]
        if caller.agent:
            shown = shown[-PAGE:] if request.everything else shown[:PAGE]
        await self._mark(caller, items, read={item["id"] for item in shown})
        return shown

    async def unread(self, caller: Caller) -> list[InboxItem]:
        return [item for item in await self.items(caller) if item["unread"]]

    @MarkRead.handler
    async def mark_read(self, caller: Caller, request: MarkRead) -> None:
        await self._mark(caller, await self.items(caller), read=request.ids)

    async def take_news(self, caller: Caller, kinds: Collection[str] | None = None) -> list[InboxItem]:
        """The unread items that have not been announced, and now count as announced."""
        items, known = await self.items(caller), self._marks.get(_reader_id(caller), _Marks()).announced
        news = [
            one for one in items if one["unread"] and one["id"] not in known and (not kinds or one["kind"] in kinds)
        ]
        if news:
            await self._mark(caller, items, announced={item["id"] for item in news})
        return news

    def has_reports(self, record: LocalAgent) -> bool:
        return any(report.to == record.id for report in self._reports.values())

    async def report(self, author: str, to: LocalAgent, text: str) -> None:
        """Pass a report from one agent here to another. It stays out of the log, as every prompt and reply does."""
        async with self._private.transaction():
            read = self._marks.get(to.id, _Marks()).read
            own = [id for id, report in self._reports.items() if report.to == to.id]
            if len(set(own) - read) >= REPORTS:
                raise RefusedError("queue full", f"{to.name} has too many unread reports", "put it in your reply")
            old = [id for id in own if id in read][: max(0, len(own) + 1 - REPORTS)]
            old += [id for id, report in self._reports.items() if self._agent_store.get(report.to) is None]
            await self._reports.put({**dict.fromkeys(old), new_id(): _Report(to.id, author, now_ms(), printable(text))})

    async def items(self, caller: Caller) -> list[InboxItem]:
        """Oldest first. An agent that hive did not start reads its owner's, with marks for its project."""
        record = self._agent_store.get(_reader_id(caller))
        project = await self._repositories.shared_names(caller.project) if record else ()
        crew = [one.shared for one in self._agent_store.all() if record and record.id in (one.id, one.shared.parent)]
        names = set(map(str.casefold, self._assignees.of(caller)))
        reader = InboxReader(
            self._key, names, record.shared if record else None, {one.todo for one in crew if one.todo}
        )
        board = self._board()
        todos = (board.todos[id] for id in board.concerning(self._key, names) | (reader.todos & board.todos.keys()))
        items = [item for todo in todos if is_of(todo, project) for item in todo_items(board, todo, reader)]
        items += [
            overlap_item(own.session.id, own.session.name, overlap)
            for own in (self._session_store.all("active") if self._overlaps.here() else ())
            if record is None or own.session.id == record.shared.session
            for overlap in self._overlaps.of(own.session.id, self._key)
            if record or overlap["session"] not in self._session_store.by_id or overlap["session"] < own.session.id
        ]
        items += [_report_item(id, one) for id, one in self._reports.items() if record and one.to == record.id]
        items += [
            InboxItem(
                id=id,
                kind=one.kind,
                time=iso_time(one.time_ms),
                author=one.author,
                summary=one.summary,
                text="",
                todo=None,
                unread=True,
            )
            for id, one in self._notices.by_id.items()
            if record is None
        ]
        read = self._marks.get(_reader_id(caller), _Marks()).read
        for item in items:
            item["unread"] = item["id"] not in read
        return sorted(items, key=lambda item: (item["time"] is None, item["time"], item["id"]))

    async def _mark(
        self, caller: Caller, items: list[InboxItem], read: Collection[str] = (), announced: Collection[str] = ()
    ) -> None:
        """Only marks that still have an item and a reader are kept."""
        present = frozenset(item["id"] for item in items)
        async with self._private.transaction():
            marks = self._marks.get(_reader_id(caller), _Marks())
            marks = _Marks(present & marks.read.union(read), present & marks.announced.union(announced))
            gone = (
                id for id in self._marks if not id.startswith((_OWNER, _CLIENT)) and self._agent_store.get(id) is None
            )
            await self._marks.put({**dict.fromkeys(gone), _reader_id(caller): marks if marks != _Marks() else None})


def _reader_id(caller: Caller) -> str:
    return (caller.agent.id or f"{_CLIENT} in {caller.project}") if caller.agent else _OWNER


def _report_item(id: str, report: _Report) -> InboxItem:
    return InboxItem(
        id=id,
        kind="report",
        time=iso_time(report.time_ms),
        author=report.author,
        summary="reported to you",
        text=report.text,
        todo=None,
        unread=True,
    )
