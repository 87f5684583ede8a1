"""What a project's rules say about one remote, and furnishing a new clone as they say."""

import itertools
import json
import os
import shutil
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

import trio
from msgspec.structs import asdict, replace

from hived.api.errors import HiveError
from hived.base.git.command import without_credentials
from hived.base.processes import Processes
from hived.core.config.schema import Config, Rule, Window
from hived.work.sessions.store import digest

MAX_RECYCLED = 5
COMMAND_S = 1800
PATTERNS_S = 5
_SEARCH = """
import json, re, sys
patterns, text = json.load(sys.stdin)
print(*(int(bool(re.search(pattern, text))) for pattern in patterns), sep="", end="")
"""


async def rule_for(config: Config, url: str) -> Rule:
    """The rule for a remote, with every setting filled in."""
    windows = (Window(Path(config.agents.default.split(" ")[0]).name, config.agents.default), Window("shell"))
    merged = Rule("", "full", (), (), MAX_RECYCLED, windows)
    matches = await _search([rule.pattern for rule in config.rules], without_credentials(url))
    for rule in itertools.compress(config.rules, matches):
        merged = replace(merged, **{key: value for key, value in asdict(rule).items() if value is not None})
    return merged


async def _search(patterns: list[str], text: str) -> list[bool]:
    """Search in another process, because a pattern can take for ever, and a thread cannot be stopped."""
    if not any(patterns):
        return [True] * len(patterns)
    with trio.move_on_after(PATTERNS_S):
        done = await trio.run_process(
            [sys.executable, "-IS", "-c", _SEARCH], stdin=json.dumps([patterns, text]).encode(), capture_stdout=True
        )
        return [digit == ord("1") for digit in done.stdout]
    raise HiveError(f"the rules' patterns took over {PATTERNS_S} s to match", "simplify them in .hive/config.toml")


def copy_files(rule: Rule, project: Path, clone: Path, within: str) -> tuple[dict[str, str], list[str]]:
    """The hash of each file that was copied, and notes. Links stay links, unless they would lead elsewhere."""
    copied, notes, top = [], [], project.parents[len(Path(within).parts) - 1] if within else project
    for pattern in rule.copy or ():
        if Path(pattern).is_absolute() or ".." in Path(pattern).parts or not Path(pattern).parts:
            raise HiveError(f"a rule would copy {pattern}, which is not inside the checkout", "fix .hive/config.toml")
        found = [
            one for match in project.glob(pattern) for one in (match, *(() if match.is_symlink() else match.rglob("*")))
        ]
        notes += [] if found else [f"there is no {pattern} to copy"]
        for source in found:
            target = clone / (name := source.relative_to(top))
            if ".git" in name.parts or not target.parent.resolve().is_relative_to(clone):
                notes += (
                    [f"{name} was not copied, because it would land outside the session's files"]
                    if ".git" not in name.parts[:-1]
                    else []
                )
            elif _copy(source, target, top):
                copied.append(name)
    for name in copied:
        if not (clone / name).exists() and (top / name).exists():  # a link to something that was not copied
            (clone / name).unlink()
            shutil.copy2(top / name, clone / name) if (top / name).is_file() else (clone / name).symlink_to(top / name)
    return {str(name): digest(clone / name) for name in copied}, notes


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


def _copy(source: Path, target: Path, top: Path) -> bool:
    """False for what is neither a file nor a link."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if target.is_symlink() or target.is_file():
        target.unlink()
    if source.is_symlink() and not target.is_dir():
        leads_to = Path(os.path.normpath(source.parent / source.readlink()))
        target.symlink_to(source.readlink() if leads_to.is_relative_to(top) else leads_to)
    elif source.is_dir():
        target.mkdir(exist_ok=True)
        target.chmod(source.stat().st_mode & 0o777 | 0o700)
    elif source.is_file() and not target.is_dir():
        shutil.copy2(source, target)
    return target.is_symlink() or target.is_file()
