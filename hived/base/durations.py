"""A length of time, as people type one."""

import re

from hived.api.errors import HiveError

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def duration_ms(text: str, what: str, longest_days: int) -> int:
    parts = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhdw])", text.strip().lower())
    seconds = float(parts[1]) * _SECONDS[parts[2]] if parts else 0
    if not 0 < seconds <= longest_days * _SECONDS["d"]:
        raise HiveError(f"{what} cannot last {text}", f"write 30m, 24h or 7d, up to {longest_days}d")
    return int(seconds * 1000)


def as_duration(length_ms: int) -> str:
    unit = next((unit for unit in "dhm" if length_ms % (_SECONDS[unit] * 1000) == 0), "s")
    return f"{length_ms / _SECONDS[unit] / 1000:g}{unit}"
