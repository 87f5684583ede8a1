"""Where each device can be dialled."""

from typing import Annotated

from msgspec import Meta

from hive_protocol import limits
from hive_protocol.events import Key, Name, Setting
from hive_protocol.registers import View

Addresses = Annotated[tuple[Name, ...], Meta(max_length=limits.ADDRESSES)]


class AddressesAnnounced(Setting, tag="peer.announced"):
    addresses: Addresses

    table = "addresses"
    exact = ("addresses",)

    def key(self, author: bytes) -> Key:
        return (author,)

    def subject(self) -> str:
        return "a device's addresses"

    def describe(self) -> str:
        return f"listens at {', '.join(self.addresses)}" if self.addresses else "stopped listening"


def addresses_of(view: View, device: bytes) -> tuple[str, ...] | None:
    """None if the device never announced any."""
    writes = view.live(AddressesAnnounced.table, (device,))
    return writes[0].event.addresses if writes else None
