"""Where Cursor keeps its settings, and what they say of servers."""

import re
from collections.abc import Iterator

from hived.base.rpc import Json, as_object
from hived.clients.files import ClientFormat, ClientRule, GatewayLaunch, last_wins, texts

CLIENT = ClientFormat(
    "cursor",
    (".cursor/mcp.json",),
    (".cursor/mcp.json",),
    "mcpServers",
    "cursor",
    "cursor",
    needs="turn the server hive on in Cursor's MCP settings",
    project_folder="${workspaceFolder}",
)
