"""MCP servers: the team's catalog, its trust settings, and what this device makes of them."""
