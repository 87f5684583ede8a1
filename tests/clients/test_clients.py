import json
import tomllib
from pathlib import Path

import json5
import pytest

from tests.support.team import BIN

VSCODE = """\ufeff{
    // mine
    "servers": {
        "git": {"command": "uvx", "args": ["mcp-server-git"]}, /* direct */
        "caf\u00e9": {"command": "other"},
    },
    "inputs": [],
}
""".replace("\n", "\r\n")


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def test_connect_moves_direct_entries_aside_and_disconnect_puts_them_back(laptop):
    file = write(laptop.checkout / ".vscode/mcp.json", VSCODE)
    assert "git directly" in laptop.refused("connect", "vscode")
    connection = json.loads(laptop.run("connect", "vscode", "--yes", "--json").stdout)
    edited = file.read_text("utf-8-sig")
    servers = json5.loads(edited)["servers"]
    assert set(servers) == {"caf\u00e9"} and str(BIN / "hive") in Path(connection["path"]).read_text()
    assert "// mine" in edited and Path(connection["backup"]).read_bytes() == VSCODE.encode()
    laptop.run("disconnect", "vscode")
    assert file.read_bytes() == VSCODE.encode()


def test_disconnect_keeps_what_was_edited_meanwhile(laptop):
    file = write(laptop.checkout / ".codex/config.toml", '# mine\n[mcp_servers.git]\ncommand = "uvx"\n')
    laptop.run("connect", "codex", "--yes")
    assert "openai" in (Path.home() / ".codex/config.toml").read_text() and "uvx" not in file.read_text()
    write(file, 'model = "big"\n' + file.read_text())
    laptop.run("disconnect", "codex")
    assert tomllib.loads(file.read_text()) == {"model": "big", "mcp_servers": {"git": {"command": "uvx"}}}


@pytest.mark.parametrize("client", ["claude", "cursor", "gemini"])
def test_connect_makes_the_clients_file(laptop, client):
    file = Path(laptop.json("connect", client)["path"])
    assert "serve" in json.loads(file.read_text())["mcpServers"]["hive"]["args"]
    laptop.run("disconnect", client)
    assert not file.exists()


def test_import_previews_flags_local_paths_and_keeps_secrets(laptop):
    notes = {"command": "notes", "args": ["/home/ada/notes"], "env": {"API_KEY": "s3cret-value"}}
    write(Path.home() / ".cursor/mcp.json", json.dumps({"mcpServers": {"notes": notes}}))
    write(laptop.checkout / ".codex/config.toml", '[mcp_servers.docs]\nurl = "https://example.com/mcp"\n')
    preview = laptop.refused("mcp", "import")
    assert "docs" in preview and "/home/ada/notes, which may exist only on this machine" in preview
    laptop.run("mcp", "import", "notes", "--yes")
    laptop.run("mcp", "import", "--local", "--yes")
    assert [(s["id"], s["local"], s["enabled"]) for s in laptop.servers() if s["id"] != "git"] == [
        ("docs", True, False),
        ("notes", False, False),
    ]
    assert "s3cret" not in laptop.run("log", "--json").stdout and laptop.secrets()
