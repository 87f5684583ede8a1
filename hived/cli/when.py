"""A moment, as people write one."""

import re
from datetime import datetime, time

import click

_SECONDS = {"s": 1, "mo": 2_592_000, "m": 60, "h": 3600, "d": 86_400, "w": 604_800, "y": 31_536_000}
_AGO = re.compile(
    r"(?:last |past )?(\d{1,9}(?:\.\d+)? ?|an? |(?<=st ))"
    r"(s(?:ec(?:ond)?s?)?|mo(?:nths?)?|m(?:in(?:ute)?s?)?|h(?:ours?)?|d(?:ays?)?|w(?:eeks?)?|y(?:ears?)?)(?: ago)?"
)
_AMBIGUOUS = re.compile(r"\d{1,3}$|-|(0?\d|1[0-2])[-/.](0?\d|1[0-2])\b|\d{4}-(1[3-9]|[2-9]\d)")
"""A bare number, or a date in which either number could be the month."""


def moment_ms(text: str, *, is_end: bool = False, now: datetime | None = None) -> int:
    """A day, a month or a year gives its first moment, or as an end the first one after it."""
    words, now = " ".join(text[:200].lower().split()), now or datetime.now()
    if ago := _AGO.fullmatch(words):
        count = float(ago[1]) if ago[1][:1].isdigit() else 1
        seconds = now.timestamp() - count * next(s for unit, s in _SECONDS.items() if ago[2].startswith(unit))
    elif not _AMBIGUOUS.match(words) and (
        moment := _written("today" if words == f"{now:%A}".lower() else text, now, is_end)
    ):
        seconds = moment.timestamp()
    else:
        raise click.BadParameter(f"{text[:100]} is no date; write one such as 2026-12-01, 'Dec 1 14:00', monday or 7d")
    return max(0, round(seconds * 1000))


def _written(text: str, now: datetime, is_end: bool) -> datetime | None:
    from dateparser.date import DateDataParser
    from dateutil.relativedelta import relativedelta

    found = DateDataParser(
        ["en"],
        settings={
            "RELATIVE_BASE": now,
            "PREFER_DATES_FROM": "past",
            "PREFER_DAY_OF_MONTH": "first",
            "PREFER_MONTH_OF_YEAR": "first",
            "RETURN_TIME_AS_PERIOD": True,
        },
    ).get_date_data(text[:200])
    moment: datetime | None = found.date_obj
    if moment is None or found.period == "time":
        return moment
    start = datetime.combine(moment, time(), moment.tzinfo)
    length = {"year": relativedelta(years=1), "month": relativedelta(months=1)}.get(
        found.period or "", relativedelta(days=1)
    )
    return start + length if is_end and start.year < datetime.max.year else start


def when(context: click.Context, parameter: click.Parameter, text: str | None) -> int | None:
    """Read an option's value, as its `callback`."""
    return None if text is None else moment_ms(text, is_end=parameter.name == "until")
