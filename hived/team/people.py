"""Saying whose a device is."""

from hive_protocol.draft import Draft
from hive_protocol.membership import Membership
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
    # Others may have been joined to their person through this device, and stay together without it.
    left = (
        sorted(people.devices(device) - {device.hex()})
        if beside == device or beside.hex() not in people.devices(device)
        else []
    )
    for key in map(bytes.fromhex, left):
        draft.append(PersonSet(key, bytes.fromhex(left[0]), people.name_of(device), must=True))
    draft.append(PersonSet(device, beside, spelled, must=True))
