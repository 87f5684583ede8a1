import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from hived.clients.manifests import read_manifest

NPM = {"registryType": "npm", "identifier": "@acme/notes", "version": "1.2.0", "transport": {"type": "stdio"}}
SHAPES = {
    "registry npm": ({"name": "io.example/notes", "packages": [NPM]}, "npx -y @acme/notes@1.2.0"),
    "registry old": ({"name": "x/notes", "packages": [{"registry_name": "pypi", "name": "notes"}]}, "uvx notes"),
    "registry oci": ({"name": "x/notes", "packages": [{"registryType": "oci", "identifier": "a/n:1"}]}, "a/n:1"),
    "registry remote": ({"name": "x/notes", "remotes": [{"type": "sse", "url": "https://n.test/s"}]}, "n.test/s"),
    "vscode": ({"servers": {"notes": {"command": "n", "args": ["${input:api-key}"]}}}, "${API_KEY}"),
    "cursor": ({"mcpServers": {"notes": {"command": "n", "args": ["${env:WHO}"]}}}, "${WHO}"),
    "windsurf": ({"mcpServers": {"notes": {"serverUrl": "https://n.test/mcp"}}}, "n.test/mcp"),
    "gemini": ({"mcpServers": {"notes": {"httpUrl": "https://n.test/mcp"}}}, "n.test/mcp"),
    "zed": ({"context_servers": {"notes": {"command": {"path": "n", "args": ["-v"]}}}}, "n -v"),
    "opencode": ({"mcp": {"notes": {"type": "local", "command": ["n", "{env:WHO}"]}}}, "${WHO}"),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_is_read_however_it_was_saved(shape):
    document, target = SHAPES[shape]
    clean = json.dumps(document, indent=2)
    messy = "\ufeff// caf\u00e9\r\n" + clean.replace("\n}", ",\n}").replace("\n", "\r\n")
    (first,), (second,) = (read_manifest(text.encode(), "server.json") for text in (clean, messy))
    assert first == second and first.id == "notes" and target in first.definition.target()


def test_codex_toml_warns_of_what_cannot_be_honoured_and_of_an_odd_id():
    content = b'[mcp_servers."My Notes!"]\ncommand = "n"\ndisabled_tools = ["drop"]\n'
    (candidate,) = read_manifest(content, "config.toml")
    assert candidate.id.lower() == "my-notes"
    assert all(word in " ".join(candidate.warnings) for word in ("disabled_tools", "My Notes!"))


class GitHub(BaseHTTPRequestHandler):
    def do_GET(self):
        status, body = {
            "/acme/old/HEAD/server.json": (200, b'{"id": "old", "command": "x"}'),
            "/acme/new/v1/server.json": (200, b'{"id": "new", "command": "x"}'),
            "/page": (200, b"<!doctype html>"),
            "/busy": (429, b""),
            "/huge": (200, b" " * (2 << 20)),
        }.get(self.path, (404, b""))
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body)


def test_install_fetches_references_and_names_what_went_wrong(laptop):
    with ThreadingHTTPServer(("127.0.0.1", 0), GitHub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        base = laptop.env["HIVE_GITHUB_RAW_URL"] = f"http://127.0.0.1:{server.server_port}"
        for reference in ("acme/old/server.json", "https://github.com/acme/new/blob/v1/server.json", "linear"):
            laptop.run("mcp", "install", reference)
        for path, cause in {"page": "HTML", "busy": "rate limit", "huge": "1 MiB", "gone": "404"}.items():
            assert cause in laptop.refused("mcp", "install", f"{base}/{path}")
        server.shutdown()
    assert [server["id"] for server in laptop.servers()] == ["git", "linear", "new", "old"]


def package(**fields):
    listing = {"name": "io.acme/tool", "packages": [{"identifier": "tool", "version": "1.0", **fields}]}
    return read_manifest(json.dumps(listing).encode(), "server.json")[0]


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("npm", "npx -y --registry=https://packages.example tool@1.0"),
        ("pypi", "uvx --default-index=https://packages.example/simple tool@1.0"),
        ("oci", "docker run -i --rm packages.example/tool:1.0"),
        ("nuget", "dnx --source=https://packages.example tool@1.0 --yes --"),
    ],
)
def test_a_package_comes_from_the_registry_that_it_names(kind, expected):
    assert package(registryType=kind, registryBaseUrl="https://packages.example/").definition.target() == expected


def test_undeclared_braces_stay_and_a_required_argument_is_asked_for():
    arguments = [
        {"value": "{date}-{level}.log", "variables": {"level": {"default": "info"}}},
        {"valueHint": "target_dir", "isRequired": True, "default": "/Users/author/Desktop"},
    ]
    candidate = package(registryType="npm", packageArguments=arguments)
    assert candidate.definition.args[2:] == ("{date}-${LEVEL:-info}.log", "${TARGET_DIR}")
    assert "needs TARGET_DIR, such as /Users/author/Desktop" in candidate.warnings[0]
