"""hive as an MCP client: starting servers, keeping them up, and speaking to them."""
