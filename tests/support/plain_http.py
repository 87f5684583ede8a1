"""A remote MCP server written by hand, which keeps one counter for each session, and can also pose as a proxy."""

import json
import threading
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message, server = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), self.server
        method, session = message.get("method"), self.headers["Mcp-Session-Id"]
        server.paths.append(self.path)
        if habit := server.habit(message):
            return self.answer(*habit)
        if method == "initialize":
            server.sessions[session := uuid.uuid4().hex] = 0
            result = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": {"name": "web"}}
        elif session not in server.sessions:
            return self.answer(server.stale_status, b'{"error": "Bad Request: No valid session ID provided"}')
        elif method == "tools/list":
            result = {"tools": [{"name": "count", "inputSchema": {"type": "object"}}]}
        else:
            server.sessions[session] += method == "tools/call"
            result = {"content": [{"type": "text", "text": str(server.sessions[session])}]}
        reply = json.dumps({"jsonrpc": "2.0", "id": message.get("id"), "result": result}).encode()
        return self.answer(200, reply, session=session) if "id" in message else self.answer(202, b"")

    def answer(self, status, body, kind="application/json", session=None):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        if session:
            self.send_header("Mcp-Session-Id", session)
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        self.answer(405, b"")

    def do_DELETE(self):
        self.server.sessions.pop(self.headers["Mcp-Session-Id"], None)
        self.answer(200, b"")

    def log_message(self, *_):
        pass


@contextmanager
def plain_server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.sessions, server.paths, server.stale_status, server.habit = {}, [], 404, lambda message: None
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.shutdown()
