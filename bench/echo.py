"""The least that an MCP server can be, so that what is timed is the way to it."""

import json
import sys

RESULTS = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "echo", "version": "1"},
    },
    "tools/list": {"tools": [{"name": "echo", "inputSchema": {"type": "object"}}]},
}

for line in sys.stdin:
    if "id" in (message := json.loads(line)):
        reply = {"error": {"code": -32601, "message": "no such method"}}
        if message["method"] == "tools/call":
            reply = {"result": {"content": [{"type": "text", "text": message["params"]["arguments"]["text"]}]}}
        elif message["method"] in RESULTS:
            reply = {"result": RESULTS[message["method"]]}
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
