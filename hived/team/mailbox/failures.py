"""What git's complaint about the mailbox means, and what to do about it."""

import re

from hived.api.errors import HiveError

_CREDENTIALS = (
    "hive cannot type a password: load your ssh key into an agent, or renew what your credential helper holds, "
    "and run `hive sync` in that terminal"
)


def explain(error: HiveError, *, is_push: bool, branches: bool) -> HiveError:
    said = (
        re.sub(r"\b([0-9a-f]{8})[0-9a-f]{32,}", r"\1", error.message).partition(" error: failed to push")[0].rstrip(".")
    )

    def says(pattern: str) -> bool:
        return bool(re.search(pattern, said, re.IGNORECASE))

    if says(r"error: 429|HTTP 429|rate.?limit|too many requests"):
        return HiveError(f"the mailbox's host limits the rate: {said}", "hive waits, and tries again less often")
    if says(r"host key"):
        return HiveError(f"ssh does not know the mailbox's host: {said}", "run `git fetch` once, to accept its key")
    if says(r"authentication failed|could not read (username|password)|error: 401|denied \(|expired"):
        return HiveError(f"the mailbox does not accept this device's credentials: {said}", _CREDENTIALS)
    if is_push and says(
        r"error: 403|permission|denied to|read.?only|not allowed to push code|write access|unable to create"
    ):
        hint = "ask for write access, or link to a teammate who has it, with `hive peers add`"
        return HiveError(f"this device may read the mailbox, but not write to it: {said}", hint)
    if is_push and says(r"remote rejected"):
        hint = (
            "let it take branches under hive/"
            if branches
            else "if it takes only branches, an admin can run `hive peers mailbox --branches`"
        )
        return HiveError(f"the mailbox's host refuses hive's refs: {said}", hint)
    return HiveError(f"the mailbox cannot be reached: {said}", "check the network, the URL and your access to it")
