"""What a project's rules say about one remote, and furnishing a new clone as they say."""

import itertools
import json
import shutil
import sys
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
PATTERNS_S = 5
_SEARCH = """
import json, re, sys
patterns, text = json.load(sys.stdin)
print(*(int(bool(re.search(pattern, text))) for pattern in patterns), sep="", end="")
"""


async def rule_for(config: Config, url: str) -> Rule:
    """With every setting filled in."""
    windows = (Window(Path(config.agents.default.split(" ")[0]).name, config.agents.default), Window("shell"))
    merged = Rule("", "full", (), (), MAX_RECYCLED, windows)
    matches = await _search([rule.pattern for rule in config.rules], without_credentials(url))
    for rule in itertools.compress(config.rules, matches):
        merged = replace(merged, **{key: value for key, value in asdict(rule).items() if value is not None})
    return merged


async def _search(patterns: list[str], text: str) -> list[bool]:
    """In another process, because a pattern can take for ever, and a thread cannot be stopped."""
    if not any(patterns):
        return [True] * len(patterns)
    with trio.move_on_after(PATTERNS_S):
        done = await trio.run_process(
            [sys.executable, "-IS", "-c", _SEARCH], stdin=json.dumps([patterns, text]).encode(), capture_stdout=True
        )
        return [digit == ord("1") for digit in done.stdout]
    raise HiveError(f"the rules' patterns took over {PATTERNS_S} s to match", "simplify them in .hive/config.toml")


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
            code, output = await processes.run(["sh", "-c", line], clone, env)
        if limit.cancelled_caught:
            raise HiveError(f"the set-up command `{line}` ran for over {COMMAND_S} s", "run servers in a window")
        if code:
            ending = " | ".join(output.strip().splitlines()[-5:])
            raise HiveError(f"the set-up command `{line}` failed with status {code}: {ending}", "fix it and try again")
