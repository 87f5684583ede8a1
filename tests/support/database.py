"""An MCP server over SQLite, made with the official SDK."""

import sqlite3
from contextlib import closing

from mcp.server.mcpserver import MCPServer

server = MCPServer("db", log_level="ERROR")


@server.tool()
def query(sql: str) -> str:
    with closing(sqlite3.connect(":memory:")) as connection:
        return str(connection.execute(sql).fetchall())


server.run()
