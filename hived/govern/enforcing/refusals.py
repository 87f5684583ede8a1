"""What an agent is told when it may not do something."""

import shlex

from hived.api.errors import HiveError
from hived.policy.actions import ToolUse
from hived.policy.deciding import Ruling


def denial(subject: str, ruling: Ruling, cause: str) -> HiveError:
    if ruling.policy:
        return HiveError(
            f"{subject} is denied, because {cause}",
            "do not try another way to the same end: go on without it, or ask the user, who can do it or ask an admin",
        )
    return HiveError(f"{subject} is denied", f"{cause}, and {remedy(ruling)}")


def remedy(ruling: Ruling) -> str:
    """How a person could lift a setting, and for whom."""
    if ruling.policy or not isinstance(use := ruling.part, ToolUse):
        return "only an admin can change the policy"
    event = ruling.write.event if ruling.write else None
    if event is None:
        return "the user can lift it with `hive trust`; `hive trust list` shows it"
    is_lock, session = event.admin_only, event.session
    words = ["unset", use.server, event.tool, "--lock"] if is_lock else ["allow", use.server, use.tool]
    line = shlex.join(["hive", "trust", *words, *(["--session", session] if session else [])])
    reach = ", which changes it for the whole team" if not session else ""
    return f"{'an admin' if is_lock else 'the user'} can run `{line}`{reach}"
