"""opencode's transcripts, which are rows of one database."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from hived.api.environment import Variables
from hived.clients.agents.hooking import as_arguments
from hived.clients.agents.transcripts import Bookmark, Called, Spent, Tokens, Transcripts, checked

_SESSIONS = "SELECT id, directory, time_updated FROM session WHERE time_updated > ? ORDER BY time_updated LIMIT 5"
_CALLS = """SELECT id, time_created, json_object('tool', data ->> 'tool', 'input', data -> '$.state.input')
    FROM part WHERE session_id = ? AND data ->> 'type' = 'tool'"""
_REPLIES = "SELECT id, time_created, data FROM message WHERE session_id = ? AND data ->> 'role' = 'assistant'"


class OpencodeTranscripts(Transcripts):
    def files(self, variables: Variables) -> Iterator[Path]:
        return Path(variables.get("XDG_DATA_HOME") or Path.home() / ".local/share").glob("opencode/opencode*.db")

    def version(self, path: Path) -> tuple[int, int]:
        files = [path, *path.parent.glob(f"{path.name}-wal")]
        return max(Transcripts.version(self, one) for one in files if one.stat().st_size or one == path)

    def read(self, path: Path, bookmark: Bookmark) -> list[Called | Spent]:
        found, bookmark.is_at_end = list[Called | Spent](), True
        try:
            with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as database:
                for session, folder, updated_ms in database.execute(_SESSIONS, (bookmark.place,)).fetchall():
                    bookmark.place, bookmark.is_at_end = updated_ms, False
                    found += map(checked, _of_session(database, session, folder))
        except (sqlite3.Error, LookupError, TypeError, ValueError):
            bookmark.skipped += 1
        return found


def _of_session(database: sqlite3.Connection, session: str, folder: str) -> Iterator[Called | Spent]:
    for id, time_ms, text in database.execute(_CALLS, (session,)):
        if (call := json.loads(text))["input"]:
            yield Called(id, time_ms, session, folder, call["tool"], as_arguments(call["input"]))
    for id, time_ms, text in database.execute(_REPLIES, (session,)):
        used = (reply := json.loads(text))["tokens"]
        tokens = Tokens(
            used["input"], used["cache"]["read"], used["cache"]["write"], used["output"] + used["reasoning"]
        )
        yield Spent(id, time_ms, session, folder, reply["modelID"], tokens)
