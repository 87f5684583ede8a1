"""The latest calls of this device's agents, from its private record."""

from rich.text import Text
from textual.binding import Binding

from hived.api.asking import RequestGrant
from hived.api.audit import EVERY_CALL, ListOwnCalls, OwnCall
from hived.base.wording import local_time
from hived.tui.text import cut, sheet
from hived.tui.view import TableRow, TableView, action


class RecordView(TableView[OwnCall]):
    COLUMNS = ("Time", "Agent", "Verdict", "Call")
    EMPTY = "No agent has made a call on this device. `hive setup` guards them."
    BINDINGS = [Binding("a", "request", "Ask", tooltip="ask for an exception for the last call that was stopped")]

    async def fetch(self) -> list[TableRow]:
        calls = (await self.daemon.read(ListOwnCalls(where=EVERY_CALL, last=200)))["calls"]
        return [
            TableRow(
                f"{number} {one['time']}",
                [local_time(one["time"])[-8:], one["client"], one["decision"], cut(one["text"], 60)],
                one,
            )
            for number, one in enumerate(calls)
        ]

    async def describe(self, subject: OwnCall) -> Text:
        return sheet(subject["tool"], subject["text"], folder=subject["folder"], rule=subject["rule"])

    @action
    async def action_request(self) -> str | None:
        if not (reason := await self.ask("Your reason, for the approvers")):
            return None
        made = await self.daemon.do(RequestGrant(reason=reason))
        return f"{'Granted' if made['granted'] else 'Asked for'} {made['scope']}."
