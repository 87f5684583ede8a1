"""What a device's place in the team lets it write."""

from hive_protocol.commit import Class
from hive_protocol.membership import Membership
from hived.api.errors import HiveError

_REJOIN = "ask an admin for a new invite, and run `hive join TOKEN`"


def refusal_to_write(membership: Membership, key: bytes, class_: Class, dismissal: str | None) -> HiveError | None:
    """`dismissal` is the reason in a peer's proof that the device was removed."""
    member, role = membership.members.get(key), membership.role(key)
    if member and (act := member.removal):
        return HiveError(f"this device was removed: {membership.name_of(act.author)} {act.event.describe()}", _REJOIN)
    if dismissal is not None:
        return HiveError(f"this device was removed: {dismissal}", _REJOIN)
    if membership.is_shared(key):
        return HiveError("this device holds a credential for CI, and cannot write", "do it on a member's device")
    if role == "viewer" and class_ is not Class.ACTIVITY:
        return HiveError("this device is a viewer, and cannot write", "an admin can run `hive members promote`")
    if role is None and key in membership.storable:
        return HiveError("this device's admission is void, because its inviter was removed", _REJOIN)
    if role is None:
        return HiveError("this device has not fetched the workspace yet", "run `hive sync` while a peer is up")
    return None
