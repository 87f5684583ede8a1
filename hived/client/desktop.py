"""Handing the user over to tmux or a browser."""

import os
import sys
from pathlib import Path

from hived.api.agents import Attachment


def tmux_client(attachment: Attachment) -> tuple[list[str], dict[str, str]]:
    """The command that shows an attachment in this terminal, and its environment."""
    tmux, inside = attachment["tmux"], os.environ.get("TMUX", "").partition(",")[0]
    is_same_server = inside == tmux[-1] if len(tmux) > 1 else Path(inside).name == "default"
    env = {name: value for name, value in os.environ.items() if is_same_server or name != "TMUX"}
    return [*tmux, "switch-client" if is_same_server else "attach-session", "-t", attachment["target"]], env


def browse(url: str) -> None:
    """Open a page only on a desktop. Elsewhere a text browser would take over the terminal."""
    import webbrowser

    if sys.platform == "darwin" or {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"} & os.environ.keys():
        webbrowser.open(url)
