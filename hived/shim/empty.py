"""The gateway outside the team's projects: a server with nothing to offer, so that no client shows a failure."""

import json
import sys
from contextlib import suppress

from hived import __version__


def serve_nothing() -> None:
    for line in sys.stdin.buffer:
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            request = json.loads(line)
            greeting: dict[str, object] = {
                "protocolVersion": (request.get("params") or {}).get("protocolVersion"),
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "hive", "version": __version__},
            }
            results = {"ping": {}, "tools/list": {"tools": []}, "initialize": greeting}
            refusal = {"error": {"code": -32601, "message": "this folder is not one of the team's projects"}}
            answer = {"result": results[request["method"]]} if request["method"] in results else refusal
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
