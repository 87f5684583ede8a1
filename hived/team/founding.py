"""Starting a workspace, or a device for one of which only a backup and the recovery key are left."""

import shlex
import shutil
from pathlib import Path

from hive_protocol.commit import Class
from hive_protocol.errors import MalformedError
from hive_protocol.keys import Identity
from hive_protocol.membership import MemberAdmitted
from hive_protocol.replica import found
from hived.api.errors import HiveError
from hived.api.team import Founded
from hived.base.checkout import names_of
from hived.base.paths import Folder, Home
from hived.core.device import keys
from hived.core.device.settings import editing_settings
from hived.core.log import backup_file
from hived.core.log.log import Log, now_ms
from hived.team import names, project

DEVICE_KEY = "This device's key for one hive workspace. Never copy it to another machine."


def init(home: Home, checkout: Path | None, name: str | None, device_name: str | None) -> Founded:
    default = checkout.name.encode(errors="replace").decode()[: names.LONGEST] if checkout else ""
    name = names.checked(name) if name is not None else default or "hive"
    device_name = names.device_name(device_name)
    if checkout:
        project.require_free(checkout, None)
    if name.lower() in (taken.lower() for taken in names_of(home).values()):
        hint = f"`hive link {shlex.quote(name)}` adds this folder to it; for a new team, give another --name"
        raise HiveError(f"this device is already in a workspace called {name}", hint)
    recovery_seed, device_seed = keys.new_seed(), keys.new_seed()
    first = found(Identity(recovery_seed), Identity(device_seed), name, device_name, now_ms())
    folder = home.folder(first.id.hex())
    folder.create()
    recovery_key = home.recovery_key(folder.workspace)
    purpose = f"The recovery key of the hive workspace {name} ({folder.workspace[:12]}).\nIt outranks every admin."
    keys.save(recovery_key, recovery_seed, purpose)
    keys.save(folder.key, device_seed, DEVICE_KEY)
    with Log.open(folder) as log:
        log.accept([first])
    _settle(folder, checkout, name, is_first=True)
    return Founded(
        workspace=folder.workspace, workspace_name=name, device_name=device_name, recovery_key=str(recovery_key)
    )


def workspace_of(backup: Path) -> str:
    with backup.open("rb") as file:
        return backup_file.Reader(file).workspace.hex()


def recover(folder: Folder, checkout: Path | None, backup: Path, recovery_key: Path, device_name: str | None) -> int:
    """Have the recovery key admit this device as an admin. Returns the number of commits restored."""
    recovery, device_name, seed = keys.load(recovery_key), names.device_name(device_name), keys.new_seed()
    if checkout:
        project.require_free(checkout, folder.workspace)
    is_new = not folder.path.exists()
    folder.create()
    try:
        with Log.open(folder) as log, backup.open("rb") as file:
            added = sum(log.accept(page) for page in backup_file.Reader(file).pages())
            membership, device = log.replica.membership, Identity(seed)
            if recovery.key != membership.recovery_key:
                raise HiveError(
                    f"{recovery_key} is not this backup's recovery key", "use the file that `hive init` made"
                )
            keys.save(folder.key, seed, DEVICE_KEY)
            admission = MemberAdmitted(device.key, device.transport, membership.free_name(device_name), "admin")
            log.append(recovery, lambda draft: draft.append(admission), Class.MEMBERSHIP)
    except (HiveError, MalformedError) as error:
        if is_new:
            shutil.rmtree(folder.path)
        raise HiveError(str(error), getattr(error, "hint", "use another backup")) from error
    _settle(folder, checkout, membership.name)
    return added


def _settle(folder: Folder, checkout: Path | None, name: str, *, is_first: bool = False) -> None:
    with editing_settings(folder) as settings:
        settings.name, settings.hub = name, checkout is None
    if checkout:
        project.mark(checkout, folder.workspace, is_first=is_first, is_founding=is_first)
