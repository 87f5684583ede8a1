"""The line above every view."""

from rich.text import Text

from hived.api.status import Status
from hived.base.wording import counted
from hived.tui.text import line

_HEALTH = {"ok": ("●", "green"), "degraded": ("◐", "yellow"), "down": ("✕", "red"), "none": ("○", "bright_black")}
GONE = Text(" The daemon is not running. Waiting for it: `hive up` starts it.", "bold red")


def bar(status: Status) -> Text:
    health, peers = status["mcp"]["health"], status["peers"]
    mark, colour = _HEALTH[health]
    waiting, agents = status["approvals"], status["agents"]
    counts = {
        "to approve": waiting,
        "at a prompt": len(agents["prompt"]),
        "finished": len(agents["finished"]),
        "down": len(agents["down"]),
        "in the inbox": status["inbox"],
    }
    due = [line(f" {number} {what} ", "bold reverse yellow") for what, number in counts.items() if number]
    parts = [
        line(f" {status['workspace_name'][:20]}", "bold"),
        *(due or [line("nothing waits", "dim")]),
        line(f"{sum(bool(peer['via']) for peer in peers)}/{len(peers)} peers"),
        line(f"{mark} MCP {health}", colour),
    ]
    troubles = {"conflict": len(status["conflicts"]), "warning": len(status["warnings"])}
    return Text("  ").join(parts + [line(counted(n, what), "yellow") for what, n in troubles.items() if n])
