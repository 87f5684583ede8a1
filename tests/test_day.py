"""A team's day on three devices and two repositories, through the command line and a real MCP client."""

import json
import site
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.agents import diary, do, reaches
from tests.support.council import CONTRACT, break_sum, cast
from tests.support.git import git
from tests.support.mcp import sdk_client
from tests.support.team import until


def install(folder):
    """Another installation of this code. Installing again rewrites its command, as an upgrade does."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    (packages,) = folder.glob("lib/*/site-packages")
    (packages / "hive.pth").write_text(f"import site; site.addsitedir({site.getsitepackages()[0]!r})")
    (folder / "bin/hive").write_text(f"#!{folder}/bin/python\nfrom hived.cli import main\nmain()\n")
    (folder / "bin/hive").chmod(0o755)
    return folder / "bin/hive"


@pytest.mark.processes
async def test_a_teams_day(team, tmp_path):
    laptop, desktop, spare = team.members = [team.stranger(name) for name in ("laptop", "desktop", "spare")]
    for folder in (laptop.checkout, web := tmp_path / "web"):
        git(tmp_path, "init", folder)
        break_sum(folder)
    existing = {"git": {"command": "mcp-server-git", "env": {"API_KEY": "hunter2-hunter2"}}}
    (laptop.checkout / ".mcp.json").write_text(json.dumps({"mcpServers": existing}))

    # Import, connect, invite.
    subprocess.run([install(tmp_path / "installed"), "init", "--as", "laptop"], cwd=laptop.checkout, env=laptop.env)
    laptop.run("link", cwd=web)
    for words in (["mcp", "import"], ["mcp", "enable", "git"], ["connect", "claude"]):
        laptop.run(*words, "--yes")
    for device in (desktop, spare):
        git(tmp_path, "clone", laptop.checkout, device.checkout)
        device.run("join", laptop.json("invite", "--listen", "127.0.0.1:0")["token"], "--as", device.name)
    desktop.run("secret", "set", "API_KEY", input="my-own-key\n")
    desktop.run("approve", "server:git", "--yes")
    desktop.run("mcp", "call", "git", "git_log", '{"repo_path": "."}')

    async with sdk_client(laptop) as client:

        async def works(tool):
            return not (await client.call_tool(f"git__{tool}", {"repo_path": "."})).is_error

        # Work apart, and merge.
        assert await works("git_reset")
        with team.partitioned():
            desktop.run("trust", "deny", "git", "git_reset")
            laptop.run("trust", "allow", "git", "git_reset")
        team.converged()
        assert not await works("git_reset") and "conflict" in spare.run("status").stdout

        # A session in the second repository, a crew and a council.
        laptop.run("session", "new", "dark-mode", "--prompt", do(["call", "agent_spawn", {"name": "helper"}]), cwd=web)
        until(lambda: diary("result"))
        cast()
        assert "Complete" in laptop.run("council", "run", *CONTRACT, "--preset", "quick").stdout

        # Upgrade under a running daemon, a connected client and live agents.
        old = laptop.status()["pid"]
        upgraded = install(tmp_path / "installed")
        assert laptop.warns("run `hive up`") and await works("git_status")
        subprocess.run([upgraded, "up"], cwd=laptop.checkout, env=laptop.env, check=True)
        assert laptop.status()["pid"] != old and not laptop.warns("hive up") and await works("git_status")
        reaches(laptop, "helper", "ready")

    # Lose a device, and then all of them.
    team.converged()
    assert len({session["remote"] for session in desktop.json("session", "list")}) == 2
    laptop.run("members", "remove", "spare", "--yes")
    until(lambda: spare.warns("was removed"))
    laptop.run("backup", backup := tmp_path / "acme.backup")
    assert b"hunter2" not in backup.read_bytes()
    (key,), trust = Path(laptop.home).glob("recovery-*.key"), laptop.json("trust", "list")
    laptop.down()
    desktop.down()
    new = team.stranger("new")
    new.run("restore", backup, "--recovery-key", key)
    assert new.json("trust", "list") == trust and new.json("council", "list")[0]["status"] == "complete"
