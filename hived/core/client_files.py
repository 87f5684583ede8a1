"""What hive knows of one MCP client's own configuration files."""

from typing import NamedTuple


class ClientFormat(NamedTuple):
    name: str
    in_project: tuple[str, ...] = ()
    """`hive connect` edits the first."""
    in_home: tuple[str, ...] = ()
    table: str | None = None
    """Where in that first file its servers are. None if hive cannot connect it."""
    runtime: str = ""
    """Its name in `allowed_in_runtimes`."""
    introduces_as: str = ""
    """How the name that it gives to a server begins."""
