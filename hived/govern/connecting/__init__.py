"""MCP clients' own configuration files: finding them, and registering the gateway in them."""
