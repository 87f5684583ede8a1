"""Sync through a git remote: `hive_protocol.mailbox` with real git, and real time."""
