"""Calls and refusals on each of the last days: in all, by server and by member."""

import math
from collections import defaultdict
from datetime import date, datetime, time, timedelta
from typing import NamedTuple

from rich.text import Text

from hived.api.audit import EVERY_CALL, CostGrouping, CountCalls, Grouping, SumCosts, Tally
from hived.tui.text import cut, line, sheet
from hived.tui.view import TableRow, TableView

DAYS = 14
BAR_CELLS = 30
_HEIGHTS = "·▁▂▃▄▅▆▇█"


class Series(NamedTuple):
    name: str
    days: list[str]
    calls: list[int]
    refused: list[int]


class UsageView(TableView[Series]):
    COLUMNS = ("What", "", "Calls", f"Last {DAYS} days", "Refused", "")
    EMPTY = f"Nobody has called a tool in the last {DAYS} days. `hive audit` goes further back."

    async def fetch(self) -> list[TableRow]:
        days = [date.today() - timedelta(back) for back in reversed(range(DAYS))]
        where = EVERY_CALL | {"since_ms": round(1000 * datetime.combine(days[0], time()).timestamp())}
        by: tuple[Grouping, ...] = ("day", "server", "member", "program")
        tallies = (await self.daemon.read(CountCalls(where=where, by=by)))["rows"]
        rows = []
        for place, kind in enumerate(("all", *by[1:])):
            groups = defaultdict(list)
            for tally in tallies:
                groups[tally["keys"][place] if place else "everything"].append(tally)
            series = [_series(name, list(map(str, days)), own) for name, own in groups.items()]
            rows += [_row(kind, one) for one in sorted(series, key=lambda one: (-sum(one.calls), one.name))]
        groupings: tuple[CostGrouping, ...] = ("member", "model")
        for grouping in groupings:
            for cost in await self.daemon.read(SumCosts(where=where, by=grouping)):
                price = "price unknown" if cost["usd"] is None else f"about ${cost['usd']:,.2f}"
                cells = [cut(cost["key"], 16), line("tokens", "dim"), f"{cost['tokens']:,}", price, "", ""]
                rows.append(TableRow(f"cost {grouping} {cost['key']}", cells, Series(cost["key"], [], [], [])))
        return rows

    async def describe(self, subject: Series) -> Text:
        scale, bars = BAR_CELLS / max([*subject.calls, 1]), []
        for day, calls, refused in reversed(list(zip(*subject[1:], strict=True))):
            made, stopped = (math.ceil(count * scale) for count in (calls - refused, refused))
            figures = f" {calls:,}" + (f", {refused:,} refused" if refused else "")
            bars.append(Text.assemble((f"{day[5:]} ", "dim"), ("█" * made, "cyan"), ("▒" * stopped, "red"), figures))
        return sheet(subject.name, Text("\n").join(bars))


def _series(name: str, days: list[str], tallies: list[Tally]) -> Series:
    on = [[tally for tally in tallies if tally["keys"][0] == day] for day in days]
    return Series(
        name, days, [sum(t["calls"] for t in day) for day in on], [sum(t["refused"] for t in day) for day in on]
    )


def _row(kind: str, series: Series) -> TableRow:
    def drawn(counts: list[int], colour: str) -> list[object]:
        heights = (math.ceil(count * (len(_HEIGHTS) - 1) / max(*counts, 1)) for count in counts)
        return [f"{sum(counts):,}", line("".join(_HEIGHTS[height] for height in heights), colour)]

    cells = [cut(series.name, 16), line(kind, "dim"), *drawn(series.calls, "cyan"), *drawn(series.refused, "red")]
    return TableRow(f"{kind} {series.name}", cells, series)
