"""A package registry on loopback that uv and npm both take, with one MCP server in several versions."""

import hashlib
import io
import json
import tarfile
import threading
import zipfile
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_PYTHON = """
import json, sys
from importlib.metadata import version
def main():
    for line in sys.stdin:
        message = json.loads(line)
        text = version("notes") + " " + version("helper")
        result = REPLIES.get(message["method"], {"content": [{"type": "text", "text": text}]})
        if "id" in message:
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
"""
_NODE = """
require("readline").createInterface({input: process.stdin}).on("line", line => {
  const {id, method} = JSON.parse(line);
  const text = require("./package.json").version + " " + require("helper/package.json").version;
  const result = REPLIES[method] ?? {content: [{type: "text", text}]};
  if (id !== undefined) console.log(JSON.stringify({jsonrpc: "2.0", id, result}));
});
"""


class PackageRegistry:
    def __init__(self):
        self._files, self._versions = {}, {"notes": {}, "helper": {}}
        registry = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                kind, body = registry._answer(self.path)
                self.send_response(200 if body else 404)
                self.send_header("Content-Type", kind)
                self.send_header("Content-Length", str(len(body)))
                self.send_header("Cache-Control", "no-store")
                self.end_headers()
                self.wfile.write(body if (self.command == "GET") else b"")

            def do_HEAD(self):
                self.do_GET()

            def log_message(self, *words):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,)).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def entry(self, runner):
        words = {"uvx": [f"--default-index={self.url}/simple"], "npx": ["-y", f"--registry={self.url}/npm"]}
        return {"command": runner, "args": [*words[runner], "notes"]}

    def publish(self, name, version, tools=None, *, at="2020-01-01T00:00:00Z", is_broken=False):
        """`notes` is the server, with a description for each tool. It answers with its version and `helper`'s."""
        listed = [{"name": tool, "description": text, "inputSchema": {}} for tool, text in (tools or {}).items()]
        hello = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": name}}
        replies = json.dumps({"initialize": hello, "tools/list": {"tools": listed}, "server/discover": {}})
        start, info, needs = ("!" if is_broken else ""), f"{name}-{version}.dist-info", name == "notes"
        wheel = {
            f"{name}.py": f"{start}REPLIES = {replies}{_PYTHON}",
            f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
            + ("Requires-Dist: helper\n" if needs else ""),
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            f"{info}/entry_points.txt": f"[console_scripts]\n{name} = {name}:main\n",
            f"{info}/RECORD": "",
        }
        manifest = {"name": name, "version": version} | (
            {"bin": {name: "main.js"}, "dependencies": {"helper": "*"}} if needs else {}
        )
        tarball = {
            "package.json": json.dumps(manifest),
            "main.js": f"#!/usr/bin/env node\n{start}const REPLIES = {replies};{_NODE}",
        }
        self._files |= {f"{name}-{version}-py3-none-any.whl": _zipped(wheel), f"{name}-{version}.tgz": _tarred(tarball)}
        self._versions[name][version] = manifest, at or datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")

    def _answer(self, path):
        kind, _, name = path.strip("/").partition("/")
        versions = self._versions.get(name)
        if kind == "simple" and versions:
            files = [
                {
                    "filename": file,
                    "url": f"{self.url}/files/{file}",
                    "upload-time": at,
                    "hashes": {"sha256": self._hash("sha256", file)},
                }
                for version, (_, at) in versions.items()
                if (file := f"{name}-{version}-py3-none-any.whl")
            ]
            page = {"meta": {"api-version": "1.1"}, "name": name, "files": files}
            return "application/vnd.pypi.simple.v1+json", json.dumps(page).encode()
        if kind == "npm" and versions:
            manifests = {
                version: manifest | {"dist": {"tarball": f"{self.url}/npm/{file}", "shasum": self._hash("sha1", file)}}
                for version, (manifest, _) in versions.items()
                if (file := f"{name}-{version}.tgz")
            }
            times = {version: at for version, (_, at) in versions.items()}
            page = {"name": name, "dist-tags": {"latest": [*versions][-1]}, "versions": manifests, "time": times}
            return "application/json", json.dumps(page).encode()
        return "application/octet-stream", self._files.get(name, b"")

    def _hash(self, algorithm, file):
        return hashlib.new(algorithm, self._files[file]).hexdigest()


def _zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return buffer.getvalue()


def _tarred(files):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(f"package/{name}")
            member.size, member.mode = len(text.encode()), 0o755
            archive.addfile(member, io.BytesIO(text.encode()))
    return buffer.getvalue()
