"""The git remote through which the team syncs."""

from typing import Annotated

from msgspec import Meta, Struct

from hive_protocol.events import Key, Setting
from hive_protocol.registers import View, Write


class Mailbox(Struct, frozen=True, array_like=True):
    url: Annotated[str, Meta(min_length=1, max_length=1024)]
    branches: bool
    """Whether its refs are under `refs/heads/`."""


class MailboxSet(Setting, tag="mailbox.set"):
    mailbox: Mailbox | None

    table = "mailbox"
    exact = ("mailbox",)
    admin_only = True

    def key(self, author: bytes) -> Key:
        return ()

    def subject(self) -> str:
        return "the mailbox"

    def describe(self) -> str:
        if not self.mailbox:
            return "turned the mailbox off"
        return f"set the mailbox to {self.mailbox.url}" + (", on branches" if self.mailbox.branches else "")


def mailbox_setting(view: View) -> Write[MailboxSet] | None:
    return next(iter(view.live(MailboxSet.table, ())), None)
