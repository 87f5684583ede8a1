"""`hive audit`."""

import csv
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, get_args

import click

from hived.api.audit import (
    EVERY_CALL,
    CallFilter,
    CallReport,
    Cost,
    CostGrouping,
    CountCalls,
    Grouping,
    KeepRecord,
    ListCalls,
    ListOwnCalls,
    ListUnused,
    OwnCall,
    SumCosts,
)
from hived.base.wording import counted, local_time, plain
from hived.cli.options import complete_server, json_option, workspace
from hived.cli.output import emit, say, table, warn
from hived.cli.when import when
from hived.client.front import CommandClient

_DECISIONS = ("allowed", "approved", "denied", "rejected", "expired", "unavailable", "asked", "refused", "failed")
_FIGURES = ("calls", "refused", "failed", "median_ms", "p95_ms")


_BY_RUN = ("time", "member", "client", "agent", "project", "program", "count", "decision", "rule")


class _Answer(NamedTuple):
    header: list[str]
    rows: Iterable[Mapping[str, Any]]
    notes: Sequence[str] = ()
    if_empty: str = "No call fits."
    summary: str = ""


@click.command()
@click.option("--since", metavar="WHEN", callback=when, help="Such as 7d, monday or 2026-12-01.")
@click.option("--until", metavar="WHEN", callback=when, help="A day is included whole.")
@click.option("--server", metavar="ID", shell_complete=complete_server)
@click.option("--tool", metavar="T")
@click.option("--member", metavar="M")
@click.option("--project", metavar="P", help="A repository, or the last part of its name.")
@click.option(
    "--decision",
    type=click.Choice(_DECISIONS, case_sensitive=False),
    metavar="D",
    help=f"One of {', '.join(_DECISIONS)}.",
)
@click.option(
    "--by",
    type=click.Choice(list(dict.fromkeys(get_args(Grouping) + get_args(CostGrouping))), case_sensitive=False),
    help="One row for each of these.",
)
@click.option("--calls", "each_call", is_flag=True, help="One row for each call.")
@click.option("--unused", is_flag=True, help="List the enabled servers and tools that nobody called.")
@click.option("--run", metavar="PATTERN", help="Only these commands, such as 'terraform *'. Each is listed.")
@click.option("--cost", is_flag=True, help="Add up tokens and their estimated price.")
@click.option("--local", is_flag=True, help="Search this device's private record, which has each call's text.")
@click.option("--keep", type=click.IntRange(0, 365), metavar="DAYS", help="With --local: keep only this many days.")
@click.option("--erase", is_flag=True, help="With --local: erase it.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@json_option
def audit(
    since: int | None,
    until: int | None,
    by: Any,
    cost: bool,
    local: bool,
    keep: int | None,
    erase: bool,
    each_call: bool,
    unused: bool,
    as_csv: bool,
    as_json: bool,
    **names: Any,
) -> None:
    """Count who called what, with refusals, failures and durations."""
    if bool(by) + each_call + unused > 1 or (as_csv and as_json):
        raise click.UsageError("give at most one of --by, --calls and --unused, and one of --csv and --json")
    where: Any = EVERY_CALL | names | {"since_ms": since or 0} | ({} if until is None else {"until_ms": until})
    if where["since_ms"] >= where["until_ms"]:
        raise click.UsageError("--since must be before --until")
    hive = workspace()
    if by and by not in get_args(CostGrouping if cost else Grouping):
        raise click.UsageError(f"--by {by} {'does not go with' if cost else 'needs'} --cost")
    if (cost and (local or each_call or unused or any(names[key] for key in names.keys() - {"member", "project"}))) or (
        local and (unused or names["member"] or by == "member")
    ):
        raise click.UsageError("--cost takes only times, --member and --project, and --local has only your own calls")
    if keep is not None or erase:
        if not local:
            raise click.UsageError("--keep and --erase are for --local")
        outcome = hive.do(KeepRecord(days=keep, erase=erase))
        emit(outcome) if as_json else say(f"{'The record is erased' if erase else 'Done'}: {outcome['notes'][0]}.")
        return
    if cost:
        answer = _costs(hive, where, by or "member", is_exact=as_json or as_csv)
    elif local:
        answer = _own(hive, where, by, is_whole=as_json or as_csv)
    elif each_call or (names["run"] and not (by or unused)):
        answer = _Answer(
            list(_BY_RUN if names["run"] and not (as_json or as_csv) else CallReport.__annotations__),
            _calls(hive, where),
        )
    elif unused:
        report = hive.do(ListUnused(where=where))
        answer = _Answer(
            ["server", "tool"], report["unused"], report["notes"], "Everything that is enabled was called."
        )
    else:
        answer = _counts(hive, where, (by,) if by else ("member", "server", "tool"))
    if as_json and by and not cost:
        emit([{"key": row[by]} | {name: row[name] for name in _FIGURES[:3]} for row in answer.rows])
    elif as_json:
        emit([{name: row[name] for name in answer.header} for row in answer.rows])
    elif as_csv:
        _write_csv(answer.header, answer.rows)
    else:
        cells = ([_shown(name, row[name]) for name in answer.header] for row in answer.rows)
        table([name.replace("_", " ") for name in answer.header], cells, answer.if_empty)
        if answer.summary:
            say(answer.summary)
    warn(answer.notes)


def _counts(hive: CommandClient, where: CallFilter, keys: tuple[Grouping, ...]) -> _Answer:
    usage = hive.do(CountCalls(where=where, by=keys))
    rows, total = [{**dict(zip(keys, row["keys"], strict=True)), **row} for row in usage["rows"]], usage["total"]
    summary = f"{counted(total['calls'], 'call')}: {total['refused']:,} refused, {total['failed']:,} failed."
    return _Answer([*keys, *_FIGURES], rows, usage["notes"], summary=summary if rows else "")


def _calls(hive: CommandClient, where: CallFilter) -> Iterator[CallReport]:
    after: list[int] | None = [0, 0]
    while after:
        page = hive.do(ListCalls(where=where, after=(after[0], after[1])))
        yield from page["calls"]
        after = page["next"]


def _costs(hive: CommandClient, where: CallFilter, by: CostGrouping, *, is_exact: bool) -> _Answer:
    rows = hive.do(SumCosts(where=where, by=by))
    if is_exact:
        return _Answer(list(Cost.__annotations__), rows)
    shown = [
        {
            by: row["key"] or "(none)",
            "tokens": f"{row['tokens']:,}",
            "usd": "unknown" if row["usd"] is None else f"{row['usd']:,.2f}{'+' if row['unpriced_tokens'] else ''}",
        }
        for row in rows
    ]
    unpriced = sum(row["unpriced_tokens"] for row in rows)
    summary = f"About ${sum(row['usd'] or 0 for row in rows):,.2f}, estimated from list prices"
    summary += f", and {unpriced:,} tokens whose price is not known." if unpriced else "."
    return _Answer(
        [by, "tokens", "usd"], shown, if_empty="No agent's tokens are known.", summary=summary if rows else ""
    )


def _own(hive: CommandClient, where: CallFilter, by: Grouping | None, *, is_whole: bool) -> _Answer:
    def calls() -> Iterator[dict[str, Any]]:
        after: list[int] | None = [0, 0]
        while after:
            page = hive.do(ListOwnCalls(where=where, after=(after[0], after[1])))
            yield from map(dict, page["calls"])
            after = page["next"]

    if not by:
        return _Answer(list(OwnCall.__annotations__)[: None if is_whole else 6], calls())
    rows: dict[str, dict[str, Any]] = {}
    for call in calls():
        names = {
            "day": local_time(call["time"])[:10],
            "agent": call["agent"] or call["client"],
            "program": call["program"] or call["tool"],
        }
        row = rows.setdefault(key := (call | names)[by], {by: key, "calls": 0, "refused": 0, "failed": 0})
        row["calls"] += 1
        row["refused"] += call["decision"] not in ("allowed", "approved", "asked", "unguarded")
    return _Answer(
        [by, "calls", "refused"], sorted(rows.values(), key=lambda row: row[by] if by == "day" else -row["calls"])
    )


def _shown(name: str, value: Any) -> object:
    if isinstance(value, bool):
        return "failed" if value else ""
    return local_time(value) if name == "time" else "(the whole server)" if name == "tool" and value is None else value


def _write_csv(header: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    """A spreadsheet runs a cell that starts like a formula, and some split a cell at a semicolon."""

    def safe(value: object) -> object:
        return (
            re.sub(r"(^|;)(?=[\s\"']*[=+\-@\uff1d\uff0b\uff0d\uff20])", r"\1'", plain(value))
            if isinstance(value, str)
            else str(value).lower()
            if isinstance(value, bool)
            else value
        )

    writer = csv.writer(sys.stdout)
    writer.writerow(header)
    writer.writerows([safe(row[name]) for name in header] for row in rows)
