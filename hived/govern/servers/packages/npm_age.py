"""Keeping a person's own `min-release-age` or `before` beside the date of a pin, which npm would let override them."""

import re
from datetime import UTC, datetime, timedelta
from pathlib import Path
from subprocess import DEVNULL

from hived.base.processes import Processes
from hived.govern.servers.launches import ServerLaunch
from hived.govern.servers.packages.registries import tool_beside
from hived.govern.servers.packages.runners import Option, RunnerLine


async def with_own_cutoff(runner: RunnerLine, launch: ServerLaunch, processes: Processes) -> RunnerLine:
    """The line with the earlier of the two dates, in the form that this npm takes."""
    pinned = dict(runner.options).get("--before")
    if runner.runner != "npx" or not pinned:
        return runner
    npm = [tool_beside(launch, "npm"), "config", "get", *runner.option_words(only=("--userconfig",))]
    folder = launch.cwd() if launch.cwd().is_dir() else Path.home()
    said = (await processes.run([*npm, "before", "min-release-age"], folder, launch.env(), stderr=DEVNULL)).output
    now, dates = datetime.now(UTC), []
    if days := re.search(r"^min-release-age=([\d.]+)$", said, re.MULTILINE):
        dates.append(now - timedelta(days=float(days[1])))
    if before := re.search(r"^before=\w+ (\w+ \d+ \d+ [\d:]+ GMT[+-]\d+)", said, re.MULTILINE):
        dates.append(datetime.strptime(before[1], "%b %d %Y %H:%M:%S GMT%z"))
    if not dates:
        return runner
    if re.match(r"\d{4}-\d\d-\d\d", pinned):
        dates.append((parsed := datetime.fromisoformat(pinned)).replace(tzinfo=parsed.tzinfo or UTC))
    option: Option = ("--before", f"{min(dates).astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}")
    # Some releases of npm 11 refuse a date beside an age.
    if (await processes.run([*npm, "before", f"--before={option[1]}"], folder, launch.env())).code:
        option = ("--min-release-age", f"{(now - min(dates)) / timedelta(days=1):.6f}")
    return runner._replace(options=(*(one for one in runner.options if one[0] != "--before"), option))
