"""The `hive` command: a client of the daemon that holds no rules."""

from hived.cli.root import main

__all__ = ["main"]
