"""What Codex shows in a terminal."""

from hived.clients.agents.screens import ScreenMarks

SCREEN = ScreenMarks(prompt="\u203a", busy="esc to interrupt", spinner=r"[•◦]? ?\w.* \(\d+[hms][\dhms ]* • e")
