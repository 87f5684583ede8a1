"""Saying whose a device is."""

from hive_protocol.draft import Draft
from hive_protocol.membership import Membership
from hive_protocol.projections import policy
from hive_protocol.projections.people import People, PersonSet
from hived.api.errors import HiveError


def set_person(draft: Draft, membership: Membership, device: bytes, name: str) -> None:
    """The name is a person's, or that of a device whose person has none yet, or new."""
    people = People(draft, membership)
    named = people.named(name) or [one.key for one in membership.present() if one.name.lower() == name.lower()]
    if len({people.devices(key) for key in named}) > 1:
        raise HiveError(f"more than one person is called {name}", "name one of their devices")
    beside = next((key for key in named if key != device), device)
    spelled = people.name_of(beside) if beside != device else name
    others = [
        key for key in people.named(people.name_of(device)) if key != device and key.hex() in people.devices(device)
    ]
    if others and beside == device and not any(one.key in others for one in membership.present()):
        beside = others[
            0
        ]  # A new name for a person's only device is that person's, whose rules may name a removed one.
    if others and beside not in others:
        _require_unnamed(draft, device, people.name_of(device))
        # The others may have been joined through this device, and stay together without it.
        for key in others:
            draft.append(PersonSet(key, others[0], people.name_of(device), must=True))
    draft.append(PersonSet(device, beside, spelled, must=True))


def _require_unnamed(draft: Draft, device: bytes, person: str) -> None:
    """A policy knows a person by the key of one device, so its rules would leave with that one."""
    for applied in (write.event for write in policy.in_force(draft)):
        lists = (*applied.policy.groups.values(), *(rule.who + rule.approvers for rule in applied.policy.rules))
        if any(device.hex() in keys for keys in lists):
            raise HiveError(
                f"{applied.subject()} knows {person} by that device, and would follow it to someone else",
                "remove the device, and invite it again with `hive invite --person NAME`",
            )
