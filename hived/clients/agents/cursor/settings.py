"""Where Cursor keeps its settings, and what they say of servers."""

from hived.clients.files import ClientFormat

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
