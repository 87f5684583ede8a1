"""Everything shown passes through here, so that a teammate's markup and escape codes stay text."""

from rich.text import Text

from hived.base.wording import colour_in_diff, plain

_TONES = {
    "green": "ok active ready connected allow complete online pass",
    "yellow": "degraded needs-approval needs-login prompt finished ask held partial blocked stale overlap",
    "red": "down failed forbidden corrupted exited not-found deny orphaned removed fail",
    "cyan": "working running starting claimed doing",
    "bright_black": "none disabled recycled offline unknown",
}
_STYLES = {word: style for style, words in _TONES.items() for word in words.split()}


def line(text: object, style: str = "") -> Text:
    return Text(plain("" if text is None else text), style)


def state(word: str, *more: str) -> Text:
    """The word carries the meaning, and the colour only helps."""
    return Text(", ").join(line(one, _STYLES.get(one, "")) for one in (word, *more))


def block(text: str, *, is_diff: bool = False) -> Text:
    tones = {"+ ": "green", "- ": "red"} if is_diff else {}
    return Text("\n").join(line(one.expandtabs(), tones.get(one[:2], "")) for one in text.split("\n"))


def sheet(title: str, *parts: str | Text | None, **fields: object) -> Text:
    """A title, some labelled values, and then blocks of text."""
    labelled = (
        Text.assemble((f"{name.replace('_', ' ')}: ", "dim"), line(value)) for name, value in fields.items() if value
    )
    blocks = (Text("\n") + (block(part) if isinstance(part, str) else part) for part in parts if part)
    return Text("\n").join([line(title, "bold"), *labelled, *blocks])


def patch(text: str) -> Text:
    return Text("\n").join(line(one.expandtabs(), colour_in_diff(one) or "") for one in text.split("\n"))


def cut(text: str, width: int, style: str = "") -> Text:
    shown = line(text, style)
    shown.truncate(width, overflow="ellipsis")
    return shown
