"""What the runner tells agents, and how it reads their replies."""

import re

from hived.work.queue.store import QueuedTask

STANDING_ORDERS = (
    "Nobody is watching. Do the whole task in this folder, and do not push: hive commits what you leave, runs the "
    "project's checks, and lands it. If you cannot go on without a person's answer, end your reply with your question. "
    "Otherwise end it with a short account of what you did, and ask nothing."
)
ANSWERS = {
    "approved": "The call that was held has been approved. Make exactly that call again, and carry on.",
    "rejected": "The call that was held has been rejected. Carry on without it, or say why you cannot.",
}
DIFF_CHARACTERS = 60_000
_OUTAGE = re.compile(
    r"rate.?limit|too many requests|overloaded|(usage|session|weekly) limit|hit your limit|temporarily unavailable"
    r"|service unavailable|bad gateway|high demand|(api error|status|http|error)\W{1,3}(408|429|5\d\d)\b"
    r"|(could not|couldn't|unable to|failed to) (connect|resolve host)|connection (error|refused|reset|timed out)"
    r"|request timed out|network is unreachable|stream disconnected|could not read from remote"
    r"|moved \d+ times|whether the push went through|another command is working",
    re.IGNORECASE,
)


def is_outage(complaint: str) -> bool:
    """Whether a failure is likely to pass by itself."""
    return bool(_OUTAGE.search(complaint[-1000:]))


def asks_question(reply: str) -> bool:
    """Options or a last sentence often follow a question. Taking one too many only has a person look."""
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", reply, flags=re.DOTALL)
    return bool(re.search(r"""[?\uff1f][*_)"']*(\s|$)""", prose[-800:]))


def for_agent(task: QueuedTask, *, remembers: bool) -> str:
    if remembers and task.message:
        return task.message
    earlier = f"This folder holds your earlier work on it. {task.message}" if task.message else ""
    return "\n\n".join(filter(None, [task.brief, STANDING_ORDERS, earlier]))


def for_reviewer(task: QueuedTask, diff: str) -> str:
    cut = "\n[The rest is too long to show. Read the files.]" if len(diff) > DIFF_CHARACTERS else ""
    return (
        "Review the work in this folder, and change nothing. The project's checks have passed. End your reply with a "
        "line that is just PASS if it does what was asked and is right. Otherwise say what must change, and end with a "
        f"line that is just FAIL.\n\nIts author was told:\n{task.brief}\n\nThe change:\n{diff[:DIFF_CHARACTERS]}{cut}"
    )


def verdict_in(reply: str) -> bool | None:
    """Whether a reviewer has passed the work, or None if it has not said."""
    last = reply.strip().rpartition("\n")[2]
    said = re.fullmatch(r"\W*(?:verdict\W*)?(?:(pass)\W*|fail\b.*)", last, re.IGNORECASE)
    return bool(said[1]) if said else None
