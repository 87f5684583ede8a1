"""A stdio MCP server whose habits are a snippet of Python, given in the variable SCRIPT as hexadecimal."""

import json
import os
import sys

hello = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}, "resources": {}}, "serverInfo": {"name": "s"}}
tools = [{"name": "echo", "inputSchema": {"type": "object"}}]
offered, request = {}, {}


def raw(data):
    sys.stdout.buffer.write(data)
    sys.stdout.flush()


def send(**message):
    raw(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")


def ask(method, **params):
    send(id="q", method=method, params=params)
    return json.loads(sys.stdin.readline())


def said(value):
    return {"content": [{"type": "text", "text": json.dumps(value)}]}


def call(arguments):
    return {"pid": os.getpid(), "offered": offered, "words": sys.argv[1:], "env": dict(os.environ)}


def serve(method, params):
    """None sends no reply."""
    if method == "initialize":
        offered.update(params["capabilities"])
        return hello
    if method == "tools/call":
        return None if (value := call(params.get("arguments"))) is None else said(value)
    return {"tools": tools} if method == "tools/list" else {}


exec(bytes.fromhex(os.environ["SCRIPT"].replace(".", "")))
while line := sys.stdin.readline():
    request = json.loads(line)
    if "id" in request and (result := serve(request["method"], request.get("params", {}))) is not None:
        send(id=request["id"], result=result)
