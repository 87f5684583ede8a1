"""hive's log format and its rules, free of I/O and of clocks.

The format is public and specified in `protocol/README.md`. These modules are not: programs use
`hived.client`.
"""

__all__: list[str] = []
