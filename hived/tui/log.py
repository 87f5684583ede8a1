"""The log as sentences, newest first, under any conflicts."""

import json
from typing import Any, NamedTuple

from rich.text import Text
from textual.binding import Binding

from hived.api.history import Conflict, Entry, Explain, ListConflicts, ReadEvents, UndoEvent
from hived.base.wording import local_time, short
from hived.client import HiveError
from hived.tui.dialogs import TextPage
from hived.tui.text import line, sheet
from hived.tui.view import TableRow, TableView, action

SHOWN = 200


class LogItem(NamedTuple):
    event: str
    data: dict[str, Any]
    detail: Text


class LogView(TableView[LogItem]):
    COLUMNS = ("When", "What")
    EMPTY = "No event fits. Press / to change the filter."
    BINDINGS = [
        Binding("slash", "filter", "Filter", tooltip="filter by words, by kinds such as trust.*, or by @member"),
        Binding("t", "toggle_activity", "Tool calls", tooltip="show or hide tool calls and agents' states"),
        Binding("w", "why", "Why", tooltip="who set this server or tool, and what that overrode"),
        Binding("u", "undo", "Undo", tooltip="put back what this event replaced"),
    ]
    _filter = ""
    _activity = False

    async def fetch(self) -> list[TableRow]:
        words = self._filter.split()
        kinds = [word for word in words if "*" in word]
        author = next((word[1:] for word in words if word.startswith("@")), None)
        wanted = [word.casefold() for word in words if word not in kinds and not word.startswith("@")]
        query = ReadEvents(
            kinds=tuple(kinds), author=author, activity=self._activity, last=SHOWN * (5 if wanted else 1)
        )
        events = (await self.daemon.read(query))["events"]
        found = [e for e in events if all(w in f"{e['kind']} {e['author']} {e['summary']}".casefold() for w in wanted)]
        return [*map(_conflict, await self.daemon.read(ListConflicts())), *map(_event, found[::-1][:SHOWN])]

    async def describe(self, subject: LogItem) -> Text:
        return subject.detail

    @action
    async def action_filter(self) -> None:
        before = self._filter
        self._filter = await self.ask("Words, kinds such as trust.*, or @member", answer=before)
        try:
            await self.reload()
        except HiveError:
            self._filter = before
            raise
        self.list.border_title = line(self._filter)

    @action
    async def action_toggle_activity(self) -> None:
        self._activity = not self._activity
        await self.reload()

    @action
    async def action_why(self) -> None:
        data = self.subject.data
        if "server" not in data:
            raise HiveError("select an event about a server or a tool")
        why = await self.daemon.do(Explain(server=data["server"], tool=data.get("tool"), session=data.get("session")))
        steps = (
            f"{local_time(s['time'])}  {s['author']} {s['summary']} ({s['state']})" for s in why["history"][-SHOWN:]
        )
        self.app.push_screen(TextPage(sheet(why["answer"], "\n".join(steps))))

    @action
    async def action_undo(self) -> str:
        item = self.subject
        await self.confirm("Undo this?", item.detail.plain)
        return f"Undone by a new event: {(await self.daemon.do(UndoEvent(event=item.event)))['notes'][0]}."


def _event(event: Entry) -> TableRow:
    sentence, when = (
        f"{event['author']} {event['summary']}" + (" [void]" if event["void"] else ""),
        local_time(event["time"]),
    )
    data = {key: value for key, value in event["data"].items() if key != "replaces"}
    detail = sheet(
        sentence, json.dumps(data, indent=1, ensure_ascii=False), event=short(event["id"]), kind=event["kind"]
    )
    return TableRow(
        event["id"],
        [when[5:16], line(sentence[:160], ("dim" if event["void"] else ""))],
        LogItem(event["id"], data, detail),
    )


def _conflict(conflict: Conflict) -> TableRow:
    changes = [("wins", conflict["winner"]), *(("loses", loser) for loser in conflict["losers"])]
    sides = "\n".join(f"{side}: {change['author']} {change['summary']}" for side, change in changes)
    detail = sheet(f"A conflict over {conflict['subject']}", sides, "To settle it, set the value again.")
    cells = [line("conflict", "yellow"), conflict["subject"]]
    return TableRow(conflict["subject"], cells, LogItem(conflict["winner"]["id"], {}, detail))
