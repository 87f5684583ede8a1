"""The calls that come before there is a daemon to ask. Each imports its heavy parts itself."""

import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from hived.api.errors import HiveError
from hived.api.history import RestoreBackup, Restored
from hived.api.status import GetStatus, Status
from hived.api.team import Founded, GetJoinProgress, Joined, UseInvitesMailbox
from hived.base.checkout import by_name, locate
from hived.base.paths import Folder, Home
from hived.client.blocking import Hive
from hived.client.channel import Channel
from hived.client.finding import project_in
from hived.client.sources import PathLike

if TYPE_CHECKING:
    from hived.team.joining import JoinAttempt

_PROGRESS_S = 0.5
_ANSWER_S = 1.0
_CREDENTIAL_S = 10
_CREDENTIAL_TRIES = 3
_PATIENCE_ROUNDS = 20


def init(
    path: PathLike = ".",
    *,
    name: str | None = None,
    device_name: str | None = None,
    hub: bool = False,
    home: PathLike | None = None,
) -> Founded:
    """Start a workspace, with `path` as its first project. A hub has no project."""
    from hived.team import founding

    return founding.init(Home(home), None if hub else Path(path).resolve(), name, device_name)


def link(path: PathLike = ".", workspace: str | None = None, *, home: PathLike | None = None) -> Status:
    """Add a checkout to a workspace that this device is in."""
    from hived.base.checkout import marked_workspace
    from hived.team import project

    checkout = Path(path).resolve()
    folder = by_name(Home(home), workspace or marked_workspace(checkout))
    project.mark(checkout, folder.workspace, is_first=project_in(folder, checkout) is None)
    with Hive(Channel(folder, checkout)) as hive:
        return hive.status()


def join(
    token: str,
    path: PathLike | None = ".",
    *,
    device_name: str | None = None,
    listen: str | None = None,
    hub: bool = False,
    progress: Callable[[int, int], object] | None = None,
    timeout: float = 60,
    home: PathLike | None = None,
) -> Joined:
    """Redeem an invite and fetch the log. `progress` is told the events held and the commits to go, if known.

    A request in the mailbox that has no answer within `timeout` seconds is `pending`, and the daemon finishes it.
    """
    from hived.team.joining import JoinAttempt

    checkout = None if hub or path is None else Path(path).resolve()
    joining, tell = (
        JoinAttempt(Home(home), token, checkout, device_name, listen, is_hub=hub),
        progress or (lambda held, to_go: None),
    )
    is_linked, is_pending = joining.run(_stop_daemon), False
    if not is_linked and not joining.is_credential:
        is_pending = not _ask_by_mailbox(joining, token, checkout, timeout, tell)
    with Hive(channel := Channel(joining.folder, checkout)) as hive:
        if joining.is_credential:
            channel.call(UseInvitesMailbox(token=token))
            _require_current(hive, tell)
        status = _fetch(hive, tell) if is_linked else hive.status()
        if is_linked and joining.has_mailbox:
            channel.call(UseInvitesMailbox(token=token))
        if listen:
            hive.listen(listen)
            status = _fetch(hive, lambda held, to_go: None) if is_linked else status
    return Joined(
        workspace=status["workspace"],
        workspace_name=status["workspace_name"],
        device_name=status["device_name"] or "",
        role=status["role"] or "viewer",
        events=status["events"],
        pending=is_pending,
        calls_file=str(joining.folder.calls) if joining.is_credential else None,
    )


def _ask_by_mailbox(
    joining: "JoinAttempt", token: str, checkout: Path | None, timeout_s: float, progress: Callable[[int, int], object]
) -> bool:
    """Whether this device was admitted in time."""

    def after_a_round() -> str:
        while (state := channel.call(GetJoinProgress())) == "fetching":
            progress(channel.call(GetStatus())["events"], 0)
        return state

    with closing(Channel(joining.folder, checkout)) as channel:
        was_member = bool(channel.call(GetStatus())["events"])
        channel.call(UseInvitesMailbox(token=token))
        if was_member and after_a_round() == "removed":
            joining.take_new_key(_stop_daemon)
    with closing(Channel(joining.folder, checkout)) as channel:
        channel.call(UseInvitesMailbox(token=token, name=joining.name))
        deadline_s = time.monotonic() + timeout_s
        while after_a_round() != "member":
            if time.monotonic() >= deadline_s:
                return False
            time.sleep(_ANSWER_S)
    return True


def _require_current(hive: Hive, progress: Callable[[int, int], object]) -> None:
    """A job must not go on with an old policy, or with none."""
    held, tries = -1, _CREDENTIAL_TRIES
    while tries:
        try:
            synced = hive.sync(timeout=_CREDENTIAL_S)
        except HiveError as error:
            is_level, why = False, [error.message]
        else:
            is_level = bool(synced["synced"] or synced["mailbox"])
            why = [f"{peer['name']}: {peer['reason']}" for peer in synced["unreachable"] if peer["addresses"]]
            why += ["the mailbox holds nothing for it, so it may have been removed"] if synced["mailbox"] else []
        status = hive.status()
        if status["role"] and is_level:
            return
        if status["events"]:
            why = [one["message"] for one in status["warning_details"] if one["code"] == "not-a-member"] or why
        progress(status["events"], max((peer["ahead"] or 0 for peer in status["peers"]), default=0))
        held, tries = status["events"], tries - (status["events"] <= held)
    raise HiveError(
        f"this credential cannot fetch the current log: {'; '.join(why) or 'no peer is reachable'}",
        "check the job's access to the hub or the mailbox, or ask an admin to run `hive invite --ci NAME` again",
    )


def restore(
    backup: PathLike,
    path: PathLike = ".",
    *,
    recovery_key: PathLike | None = None,
    device_name: str | None = None,
    home: PathLike | None = None,
) -> Restored:
    """Merge a backup into the log. On a device that is no member, this takes the recovery key."""
    from hived.team import founding

    file, checkout, recovered = Path(backup).resolve(), Path(path).resolve(), 0
    folder = Home(home).folder(founding.workspace_of(file))
    if not folder.is_joined():
        if recovery_key is None:
            raise HiveError(
                f"{backup} is a backup of a workspace that this device is not in",
                "join it first, or add --recovery-key FILE to become its admin",
            )
        recovered = founding.recover(folder, checkout, file, Path(recovery_key), device_name)
    with closing(Channel(*locate(checkout, folder.home))) as channel:
        restored = channel.call(RestoreBackup(path=str(file)))
    restored["added"] += recovered
    if recovered:
        restored["warnings"].append(
            "this device is now an admin, which other members do not know yet; to sync with any that are left, "
            "run `hive backup FILE` here, and `hive restore FILE` on one of them"
        )
    return restored


def _stop_daemon(folder: Folder) -> None:
    with closing(Channel(folder, None)) as channel:
        channel.stop_daemon()


def _fetch(hive: Hive, progress: Callable[[int, int], object]) -> Status:
    """Wait for as long as commits keep coming."""
    held, idle_rounds = -1, 0
    while idle_rounds < _PATIENCE_ROUNDS:
        try:
            is_level = bool(hive.sync(timeout=_PROGRESS_S)["synced"])
        except HiveError:
            is_level = False
        status = hive.status()
        to_go = max((peer["ahead"] or 0 for peer in status["peers"]), default=0)
        # On a busy workspace there is never a level moment, and nothing left to wait for either.
        if status["role"] and (is_level or (not to_go and held >= 0)):
            return status
        progress(status["events"], to_go)
        if status["events"] == held:
            idle_rounds += 1
            time.sleep(_PROGRESS_S)
        else:
            held, idle_rounds = status["events"], 0
    raise HiveError(
        "this device was admitted, but no peer is sending it the log",
        "fetching resumes by itself when a peer is back; `hive peers list` shows why a link is down",
    )
