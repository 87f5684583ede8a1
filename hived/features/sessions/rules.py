"""What a project's rules say about one remote, and furnishing a new clone as they say."""

import os
import re
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path

import trio
from msgspec.structs import asdict, replace

from hived.api.errors import HiveError
from hived.core.config.schema import Config, Rule, Window
from hived.core.device.processes import Processes
from hived.core.git import without_credentials
from hived.features.sessions.unsaved import digest

MAX_RECYCLED = 5
COMMAND_S = 1800


def rule_for(config: Config, url: str) -> Rule:
    """With every setting filled in."""
    windows = (Window(Path(config.agents.default.split(" ")[0]).name, config.agents.default), Window("shell"))
    merged = Rule("", "full", (), (), MAX_RECYCLED, windows)
    for rule in config.rules:
        if re.search(rule.pattern, without_credentials(url)):
            merged = replace(merged, **{key: value for key, value in asdict(rule).items() if value is not None})
    return merged


def copy_files(rule: Rule, project: Path, clone: Path) -> tuple[dict[str, str], list[str]]:
    """The hash of each file that was copied, and notes."""
    copied, notes = {}, []
    for pattern in rule.copy or ():
        if Path(pattern).is_absolute() or ".." in Path(pattern).parts or not Path(pattern).parts:
            raise HiveError(f"a rule would copy {pattern}, which is not inside the checkout", "fix .hive/config.toml")
        found = [file for match in project.glob(pattern) for file in (match, *match.rglob("*")) if file.is_file()]
        notes += [] if found else [f"there is no {pattern} to copy"]
        for name in (file.relative_to(project) for file in found):
            target = clone / name
            if ".git" in name.parts or not target.resolve().is_relative_to(clone):
                notes.append(f"{name} was not copied, because it would land outside the session's files")
                continue
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(project / name, target)
            copied[str(name)] = digest(target)
    return copied, notes


async def run_commands(
    rule: Rule, processes: Processes, clone: Path, env: Mapping[str, str], tell: Callable[[str], None]
) -> None:
    for line in rule.commands or ():
        tell(f"Running {line}")
        with trio.move_on_after(COMMAND_S) as limit:
            code, output = await processes.run(["sh", "-c", line], clone, {**os.environ, **env})
        if limit.cancelled_caught:
            raise HiveError(f"the set-up command `{line}` ran for over {COMMAND_S} s", "run servers in a window")
        if code:
            ending = " | ".join(output.strip().splitlines()[-5:])
            raise HiveError(f"the set-up command `{line}` failed with status {code}: {ending}", "fix it and try again")
