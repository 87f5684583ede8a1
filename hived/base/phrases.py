"""How the command line, the UI and the inbox put a todo, an overlap or a peer."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hived.api.queue import RunnerReport
    from hived.api.sessions import Overlap
    from hived.api.team import Peer
    from hived.api.todos import Todo

from hived.base.wording import age


def todo_state(todo: "Todo") -> str:
    if todo["archived"] or todo["status"] == "done":
        return "archived" if todo["archived"] else "done"
    if claimant := todo["claimed_by"]:
        holder = claimant.rpartition(" on ")[2] if claimant.startswith(todo["id"]) else claimant
        return f"{todo['stage']}, claimed by {holder}"
    if blockers := todo["waiting_for"]:
        return f"blocked by {', '.join(blockers[:3])}{(', ...' if len(blockers) > 3 else '')}"
    ready = "handed off" if todo["handoff"] else "queued"
    return (ready if todo["ready"] else todo["status"]) + (", in a cycle" if todo["cycle"] else "")


def runner_state(runner: "RunnerReport") -> str:
    held = runner["todos"]
    counts = {
        "landed": len(runner["landed"]),
        "under way": sum(one["stage"] != "needs-you" for one in held),
        "to review": sum(one["stage"] == "needs-you" and not one["parked"] for one in held),
        "stuck": sum(one["parked"] for one in held),
        "to approve": len(runner["to_approve"]),
        "queued": runner["queued"],
    }
    parts = [f"{number} {what}" for what, number in counts.items() if number] or ["no todo is left"]
    return f"{runner['state']}: {', '.join(parts)}"


def overlap_paths(overlap: "Overlap") -> str:
    return ", ".join(overlap["paths"][:3]) + (f" and {overlap['count'] - 3:,} more" if overlap["count"] > 3 else "")


def overlap_phrase(overlap: "Overlap") -> str:
    return f"{overlap['name']} on {overlap['owner']} has also changed {overlap_paths(overlap)}"


def route_of(peer: "Peer") -> str:
    if peer["connected"] or peer["through"]:
        return "connected" if peer["connected"] else f"online through {peer['through']}"
    heard = f", heard {age(peer['heard'])} ago" if peer["heard"] else ""
    return ("on the mailbox" if peer["via"] else "offline") + heard
