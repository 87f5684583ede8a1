"""`hive mcp serve`: thin fronts that carry a client's messages to the gateway in the daemon."""
