"""Saying whose a device is."""

import itertools
from collections.abc import Iterator, Set

from hive_protocol.draft import Draft
from hive_protocol.membership import Membership
from hive_protocol.projections import policy
from hive_protocol.projections.people import People, PersonSet
from hive_protocol.projections.policy import Policy, PolicyApplied
from hive_protocol.registers import View, Write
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
        # A new name for a person's only device is that person's, whose rules may name a removed one.
        beside = others[0]
    if others and beside not in others:
        _require_unnamed(draft, device, people.name_of(device))
        # The others may have been joined through this device, and stay together without it.
        for key in others:
            draft.append(PersonSet(key, others[0], people.name_of(device), must=True))
    draft.append(PersonSet(device, beside, spelled, must=True))


def _require_unnamed(draft: Draft, device: bytes, person: str) -> None:
    """A policy knows a person by the key of one device, so its rules would leave with that one.

    A device may take along those that named it before it joined that person.
    """
    joined = [one.depth for one in draft.live(PersonSet.table, (device,)) if one.event.beside != device]
    for write in policies_naming(draft, {device.hex()}):
        if write.depth >= max(joined, default=0):
            raise HiveError(
                f"{write.event.subject()} knows {person} by that device, and would follow it to someone else",
                "remove the device, and invite it again with `hive invite --person NAME`",
            )


def policies_naming(view: View, devices: Set[str]) -> list[Write[PolicyApplied]]:
    def named(one: Policy) -> Iterator[str]:
        return itertools.chain(*one.groups.values(), *(rule.who + rule.approvers for rule in one.rules))

    return [write for write in policy.in_force(view) if not devices.isdisjoint(named(write.event.policy))]
