"""What this device says about servers. None of it enters the log."""

import msgspec
from msgspec import Struct

from hive_protocol.projections.catalog import Definition
from hive_protocol.projections.trust import Level, TrustRule


class Override(Struct, omit_defaults=True):
    words: list[str] = []
    env: dict[str, str] = {}
    unmasked: bool = False

    def applied_to(self, definition: Definition) -> Definition:
        if definition.transport != "stdio":
            return definition
        command, *args = self.words or [definition.command or "", *definition.args]
        return msgspec.structs.replace(definition, command=command, args=tuple(args), env=definition.env | self.env)


class PersonalSettings(Struct, omit_defaults=True):
    servers: dict[str, Definition] = {}
    """These were added with `--local`."""
    trust: dict[str, dict[str, Level]] = {}
    """This is the trust in those servers' tools, and the limits on a team's that came from the person's own clients."""
    patterns: dict[str, dict[str, Level]] = {}
    """The globs that were given to `hive trust` for those servers. A glob in `trust` is a limit, and only narrows."""
    off: set[str] = set()
    on: dict[str, list[bytes]] = {}
    """Each with the team's writes that it overrules. It ends with the team's next word on that server."""
    overrides: dict[str, Override] = {}
    approved: dict[str, Definition] = {}
    """The definition that may run here, for each server."""
    typed: dict[str, Definition] = {}
    """The definition that a person here last installed, and so need not be shown again."""

    def rules(self, server: str) -> list[TrustRule]:
        return [
            TrustRule("device", server, tool, level, is_pattern=table is self.patterns)
            for table in (self.trust, self.patterns)
            for tool, level in table.get(server, {}).items()
        ]
