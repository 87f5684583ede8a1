"""`make screenshot`: the README's picture, from three real daemons, real servers and stand-in agents."""

import asyncio
import re
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from hived.api.crew import SpawnWorker
from hived.client.front import CommandClient
from hived.tui.app import HiveApp
from tests.support.agents import do
from tests.support.git import commit, git
from tests.support.sandbox import own_team, sandbox
from tests.support.team import until

API, WEB = "https://example.com/acme/api.git", "https://example.com/acme/web.git"


@contextmanager
def busy_team():
    with tempfile.TemporaryDirectory() as folder, sandbox(root := Path(folder)), own_team(root) as team:
        laptop, desktop, builder = team("laptop", "desktop", "builder")
        git(laptop.checkout, "init")
        commit(laptop.checkout, {"README.md": "# Acme\n"})
        for url in (API, WEB):
            git(root, "config", "--global", "--add", f"url.{laptop.checkout}.insteadOf", url)
        laptop.add_server("git", {"command": "mcp-server-git"})
        laptop.enable("git")
        laptop.set_trust("git", "git_reset", "deny")
        desktop.add_server("time", {"command": "mcp-server-time"})
        desktop.enable("time")
        laptop.new_session("fix-auth", remote=API, prompt=do(["sh", "seq 42 > auth.py"], ["dialog"]))
        laptop.do(SpawnWorker(name="reviewer", read_only=True, session="fix-auth"))
        desktop.new_session("rate-limits", remote=API, prompt=do(["await", "never"]))
        laptop.new_session("dark-mode", remote=WEB, prompt=do(["sh", "seq 7 > README.md"], ["await", "never"]))
        builder.new_session("upgrade-deps", remote=WEB)
        until(lambda: sum(a["state"] not in ("starting", "unknown") for a in laptop.agents()) == 5)
        yield laptop


async def picture(laptop):
    with CommandClient.open(laptop.checkout, laptop.home) as hive:
        async with (app := HiveApp(hive)).run_test(size=(130, 16)) as pilot:
            await pilot.pause(1)
            await pilot.pause(1)
            return re.sub(r"@font-face \{.*?\}", "", app.export_screenshot(title="hive ui"), flags=re.DOTALL)


if __name__ == "__main__":
    with busy_team() as laptop:
        Path(sys.argv[1]).write_text(asyncio.run(picture(laptop)))
