"""Keeping the board level with the log."""

from collections.abc import Sequence

from hive_protocol.commit import Class, Commit
from hive_protocol.projections import SETTINGS
from hive_protocol.projections.board import TodoBoard
from hive_protocol.projections.todos import TodoEvent
from hive_protocol.replica import Replica

_MANY_EVENTS = 2048


class CurrentBoard:
    """Call it for the board as of now. That is built when it is first needed, and again if the members change."""

    def __init__(self, replica: Replica) -> None:
        self._replica = replica
        self._board: TodoBoard | None = None

    def __call__(self) -> TodoBoard:
        board, replica = self._board, self._replica
        if board is None or board.view is not replica.state or board.membership is not replica.membership:
            board = self._board = TodoBoard(replica.state, replica.membership)
        board.refresh()
        return board

    def follow(self, commits: Sequence[Commit], source: object = None) -> None:
        if sum(one.header.count for one in commits if one.header.class_ is Class.STATE) > _MANY_EVENTS:
            self._board = None  # More history will follow, and nobody needs the boards in between.
        for commit in commits:
            if self._board and commit.header.class_ is Class.STATE and b"todo." in (commit.packed.body or b""):
                for event in SETTINGS.read([one for one in commit.records if str(one["kind"]).startswith("todo.")]):
                    if isinstance(event, TodoEvent):
                        self._board.note(event.table, event.key(commit.header.author))
