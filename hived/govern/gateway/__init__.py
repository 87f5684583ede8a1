"""hive as an MCP server: every enabled server behind one endpoint, with trust checked on each call."""
