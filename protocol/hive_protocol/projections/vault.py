"""Commands that read the team's secrets from its vault. The values never enter the log."""

from typing import Annotated

from msgspec import Meta

from hive_protocol.events import Key, Setting
from hive_protocol.projections.catalog import Authors, ServerId
from hive_protocol.registers import View, Write


class SecretShared(Setting, tag="secret.shared"):
    """Writing the same command again makes every device read the value again."""

    name: Annotated[str, Meta(pattern=r"^[A-Za-z_][A-Za-z0-9_]{0,255}\Z")]
    server: ServerId | None
    command: Annotated[str, Meta(min_length=1, max_length=4096)] | None
    table = "secrets"
    exact = ("command",)

    def key(self, author: bytes) -> Key:
        return (self.name, self.server)

    def subject(self) -> str:
        return f"the command for the secret {self.label()}"

    def precedence(self) -> int:
        return int(self.command is None)

    def label(self) -> str:
        return f"{self.name} of {self.server}" if self.server else self.name

    def describe(self) -> str:
        if self.command is None:
            return f"withdrew {self.subject()}"
        return f"had the secret {self.label()} read with `{self.command}`"


def shared(view: View, authors: Authors = None) -> list[Write[SecretShared]]:
    """Where only some authors count, another's write hides none of theirs."""
    registers = (view.live(SecretShared.table, key) for key in view.registers(SecretShared.table))
    winners = (next((w for w in live if authors is None or w.author in authors), None) for live in registers)
    return sorted((write for write in winners if write and write.event.command), key=lambda write: write.event.label())
