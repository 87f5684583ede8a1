"""`hive audit`."""

import csv
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, get_args

import click

from hived.api.audit import EVERY_CALL, CallFilter, CallReport, CountCalls, Grouping, ListCalls, ListUnused
from hived.base.wording import counted, local_time, plain
from hived.cli.options import complete_server, json_option, workspace
from hived.cli.output import emit, say, table, warn
from hived.cli.when import when
from hived.client.front import CommandClient

_DECISIONS = ("allowed", "approved", "denied", "rejected", "expired", "unavailable", "refused", "failed")
_FIGURES = ("calls", "refused", "failed", "median_ms", "p95_ms")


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
@click.option("--by", type=click.Choice(get_args(Grouping), case_sensitive=False), help="One row for each of these.")
@click.option("--calls", "each_call", is_flag=True, help="One row for each call.")
@click.option("--unused", is_flag=True, help="List the enabled servers and tools that nobody called.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@json_option
def audit(
    since: int | None,
    until: int | None,
    by: Grouping | None,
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
    if each_call:
        answer = _Answer(list(CallReport.__annotations__), _calls(hive, where))
    elif unused:
        report = hive.do(ListUnused(where=where))
        answer = _Answer(
            ["server", "tool"], report["unused"], report["notes"], "Everything that is enabled was called."
        )
    else:
        answer = _counts(hive, where, (by,) if by else ("member", "server", "tool"))
    if as_json and by:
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
