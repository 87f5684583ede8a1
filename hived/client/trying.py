"""Trying a policy page by page, so that the daemon holds little and a person sees progress."""

from collections.abc import Callable, Iterator, Sequence

from hived.api.policy import Trial, TrialPage, TryPolicy
from hived.client.channel import Channel

LISTED_CALLS = 20_000
_LINES_A_PAGE = 5000


def run_trial(
    channel: Channel,
    content: bytes | None,
    source: str,
    lines: Sequence[str] | None,
    progress: Callable[[int, int], object],
) -> Trial:
    pages = _pages(channel, content, source, lines)
    trial, total = (first := next(pages))["trial"], first["total"] if lines is None else len(lines)
    for page in (one["trial"] for one in pages):
        progress(trial["calls"], total)
        trial["calls"] += page["calls"]
        trial["stopped"] += page["stopped"][: max(LISTED_CALLS - len(trial["stopped"]), 0)]
        for rule, more in zip(trial["rules"], page["rules"], strict=False):
            rule["calls"] += more["calls"]
            rule["maybe"] += more["maybe"]
            rule["members"] |= more["members"]
    return trial


def _pages(channel: Channel, content: bytes | None, source: str, lines: Sequence[str] | None) -> Iterator[TrialPage]:
    if lines is not None:
        for start in range(0, len(lines) or 1, _LINES_A_PAGE):
            yield channel.call(
                TryPolicy(content=content, source=source, lines=tuple(lines[start : start + _LINES_A_PAGE]))
            )
        return
    after: int | None = 0
    while after is not None:
        yield (page := channel.call(TryPolicy(content=content, source=source, after=after)))
        after = page["next"]
