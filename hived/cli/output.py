"""Printing. Text from peers, manifests and servers stays text: no control character gets through."""

import json
import os
import shutil
import sys
import unicodedata
from collections.abc import Iterable, Sequence

import click

from hived.base.wording import QUOTED, colour_in_diff, plain


def say(text: object = "", *, colour: str | None = None, err: bool = False) -> None:
    """One line."""
    line, stream = plain(text), sys.stderr if err else sys.stdout
    styled = colour and stream.isatty() and not os.environ.get("NO_COLOR")
    try:
        print(click.style(line, fg=colour) if styled else line, file=stream, flush=True)
    except BrokenPipeError:
        os._exit(0)  # the reader has what it wanted


def say_block(text: str, *, err: bool = False, is_diff: bool = False) -> None:
    """Several lines that the daemon laid out, perhaps a diff."""
    for line in text.split("\n"):
        say(line, colour={"+ ": "green", "- ": "red"}.get(line[:2]) if is_diff else None, err=err)


def emit(value: object) -> None:
    say(json.dumps(value))


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        say(f"warning: {warning}", colour="yellow", err=True)


def note(notes: Iterable[str]) -> None:
    for text in notes:
        say(f"note: {text}")


def label_quotes() -> None:
    """Tell an agent, if one is reading, that other people's words follow."""
    if "HIVE_AGENT" in os.environ:
        say(QUOTED, err=True)


def complain(message: str, hint: str) -> None:
    say(f"error: {message}", colour="red", err=True)
    if hint:
        say(f"hint: {hint}", err=True)


def table(header: Sequence[str], rows: Iterable[Sequence[object]], empty: str) -> None:
    cells = [[plain("" if cell is None else cell) for cell in row] for row in rows]
    if not cells:
        say(empty)
        return
    cells.insert(0, [title.upper() for title in header])
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        say("  ".join(cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)).rstrip())


def _width(text: str) -> int:
    wide = sum(unicodedata.east_asian_width(character) in "WF" for character in text)
    return len(text) + wide - sum(map(bool, map(unicodedata.combining, text)))


def page_diff(text: str) -> None:
    """Print a patch in colour, through the pager if it is longer than the terminal."""
    lines = [
        click.style(plain(one.expandtabs()), fg=None if os.environ.get("NO_COLOR") else colour_in_diff(one))
        for one in text.split("\n")[:-1]
    ]
    if lines:
        is_long = sys.stdout.isatty() and len(lines) >= shutil.get_terminal_size().lines
        (click.echo_via_pager if is_long else click.echo)("\n".join(lines))
