"""Which devices are one person's. A device is a person of its own until an admin says otherwise."""

from hive_protocol.codec import PublicKey
from hive_protocol.events import Key, Setting
from hive_protocol.membership import Label, Membership
from hive_protocol.projections.repositories import grouped
from hive_protocol.registers import View


class PersonSet(Setting, tag="person.set"):
    """It is written with `must`, since a rule that is strict with a person has to follow them."""

    device: PublicKey
    beside: PublicKey
    """This is another device of the same person's, or the same one again."""
    name: Label

    table = "people"
    admin_only = True
    all_hold = True

    def key(self, author: bytes) -> Key:
        return (self.device,)

    def subject(self) -> str:
        return f"whose the device {self.device.hex()[:12]} is"

    def restricts(self) -> bool:
        return True

    def describe(self) -> str:
        return f"said that the device {self.device.hex()[:12]} is {self.name}'s"


class People:
    """A person is known by keys, so a newcomer gains nothing by choosing someone's name."""

    def __init__(self, view: View, membership: Membership) -> None:
        writes = [write for key in view.registers(PersonSet.table) for write in view.live(PersonSet.table, key)]
        events = [write.event for write in sorted(writes, key=lambda write: (write.depth, write.id))]
        self._membership = membership
        self._groups = grouped((event.device.hex(), event.beside.hex()) for event in events)
        self._names = {self._groups[event.device.hex()]: event.name for event in events}
        self._known = list(dict.fromkeys(key for event in events for key in (event.beside, event.device)))

    def devices(self, key: bytes) -> frozenset[str]:
        """The keys of all of a person's devices, in hexadecimal."""
        return self._groups.get(key.hex()) or frozenset([key.hex()])

    def name_of(self, key: bytes) -> str:
        return self._names.get(self.devices(key)) or self._membership.name_of(key)

    def named(self, name: str) -> list[bytes]:
        """The devices of the person whom an admin has given this name. A new one comes last."""
        return [key for key in self._known if self.name_of(key).lower() == name.lower()]
