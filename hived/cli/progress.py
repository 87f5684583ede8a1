"""Showing how far a long command has come."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import click

from hived.api.errors import HiveError
from hived.cli.output import say

PROGRESS_S = 0.4


@contextmanager
def progress(ask: Callable[[], str]) -> Iterator[None]:
    """`ask` gives a line, whose step is named before its first colon."""

    def follow() -> None:
        shown = ""
        with suppress(HiveError):
            while not done.wait(PROGRESS_S):
                line = ask()
                # Each step once, unless a terminal can redraw it.
                if line and sys.stderr.isatty():
                    click.echo(f"\r\x1b[K{''.join(filter(str.isprintable, line))[:78]}", nl=False, err=True)
                elif " " in line and line.partition(":")[0] != shown.partition(":")[0]:
                    say(line, err=True)
                shown = line

    done, thread = threading.Event(), threading.Thread(target=follow, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        click.echo(("\r\x1b[K" if sys.stderr.isatty() else ""), nl=False, err=True)
