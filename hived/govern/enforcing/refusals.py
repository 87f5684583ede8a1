"""What an agent is told when it may not do something."""

import shlex

from hive_protocol.projections.policy import is_freeze
from hive_protocol.projections.trust import EVERY_TOOL
from hived.api.errors import HiveError
from hived.policy.actions import ToolUse
from hived.policy.deciding import SET_HERE, Ruling


def denial(ruling: Ruling, cause: str) -> HiveError:
    if is_freeze(ruling.policy or ""):
        return HiveError(f"{ruling.part} is denied, because {cause}", "stop, and tell the user")
    if ruling.policy:
        return HiveError(
            f"{ruling.part} is denied, because {cause}",
            "do not try another way to the same end: go on without it, or tell the user, who can do it themselves or "
            "ask for an exception with `hive request`",
        )
    return HiveError(f"{ruling.part} is denied", f"{cause}, and {remedy(ruling)}")


def remedy(ruling: Ruling) -> str:
    """How a person could lift a setting, and for whom."""
    if ruling.policy or not isinstance(use := ruling.part, ToolUse):
        return "only an admin can change the policy"
    event = ruling.write.event if ruling.write else None
    if event is None:
        is_trust = ruling.reason in ("", SET_HERE)
        return (
            "the user can lift it with `hive trust`; `hive trust list` shows it"
            if is_trust
            else "the user can edit that"
        )
    is_lock, session = event.admin_only, event.session
    is_default = event.tool == EVERY_TOOL and event.server == use.server
    if not is_lock and (is_default or (event.server, event.tool) == (use.server, use.tool)):
        words = ["allow", use.server, use.tool]
    else:
        words = ["unset", event.server, event.tool, *(["--lock"] if is_lock else [])]
    line = shlex.join(["hive", "trust", *words, *(["--session", session] if session else [])])
    reach = ", which changes it for the whole team" if not session else ""
    return f"{'an admin' if is_lock else 'the user'} can run `{line}`{reach}"
