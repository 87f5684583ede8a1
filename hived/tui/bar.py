"""The line above every view."""

from rich.text import Text

from hived.api.status import Status
from hived.core.wording import counted
from hived.tui.text import line

_HEALTH = {"ok": ("●", "green"), "degraded": ("◐", "yellow"), "down": ("✕", "red"), "none": ("○", "bright_black")}
GONE = Text(" The daemon is not running. Waiting for it: `hive up` starts it.", "bold red")


def bar(status: Status) -> Text:
    health, peers = status["mcp"]["health"], status["peers"]
    mark, colour = _HEALTH[health]
    waiting = status["approvals"]
    parts = [
        line(f" {status['workspace_name'][:20]}", "bold"),
        line(f"{sum(peer['connected'] for peer in peers)}/{len(peers)} peers"),
        line(f"{mark} MCP {health}", colour),
        line(f" {waiting} to approve ", "bold reverse yellow") if waiting else line("0 to approve", "dim"),
    ]
    troubles = {"conflict": len(status["conflicts"]), "warning": len(status["warnings"])}
    return Text("  ").join(parts + [line(counted(n, what), "yellow") for what, n in troubles.items() if n])
