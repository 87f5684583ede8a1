"""What Claude Code shows in a terminal."""

from hived.clients.agents.screens import ScreenMarks

SCREEN = ScreenMarks(
    prompt="\u276f", busy="esc to interrupt", spinner=r"[·✢✳✶✻✽*] [\w'-]+…|[^\s●⏺\u276f].*\(.*esc to interrupt"
)
