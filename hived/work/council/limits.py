"""Stopping what a role may not do, before it happens. The measurements still catch what a script does."""

import itertools
import os
import tempfile
from pathlib import Path

import trio

from hive_protocol.projections.runs import Run
from hived.api.council import GuardedStep, HandOff
from hived.api.errors import HiveError
from hived.api.policy import OWN_SERVER
from hived.policy.actions import Attempt, FileUse, Part, ShellCommand, ToolUse
from hived.policy.globs import command_matches, with_home
from hived.policy.utilities import program_of, subcommand
from hived.work.council import scope
from hived.work.council.store import RunStore

_FILES = 2000
_GIT_VALUED = ("-C", "-c", "--git-dir", "--work-tree", "--namespace")
_STEPS: dict[GuardedStep, tuple[str, ...]] = {
    "destroy": (
        "reset --hard",
        "clean -f",
        "clean --force",
        "branch -d",
        "branch -D",
        "branch --delete",
        "tag -d",
        "tag --delete",
        "stash drop",
        "stash clear",
        "update-ref -d",
        "rebase",
        "filter-branch",
        "commit --amend",
        "reflog expire",
        "push -f",
        "push --force*",
        "push -d",
        "push --delete",
        "push --mirror",
        "push +*",
        "push :*",
    ),
    "commit": ("commit", "merge", "cherry-pick", "revert", "am", "pull"),
    "push": ("push",),
}
"""Patterns for git, each starting with a subcommand."""


class RoleLimits:
    def __init__(self, run_store: RunStore) -> None:
        self._run_store = run_store
        self._playing: dict[str, str] = {}
        """The run of each conversation that plays the roles itself."""

    async def limit(self, attempt: Attempt) -> None:
        run = self._run_of(attempt)
        if run is None or run.role is None:
            return
        top = Path(self._run_store.local_runs[run.id].start.top)
        for part in attempt.parts:
            if barred := [
                step for step in _steps_in(part, top, attempt.situation.cwd) if step not in run.contract.allowed
            ]:
                raise HiveError(
                    f"{part} is denied, because the council run {run.id} was started without --allow {barred[0]}",
                    "go on without it, or hand off with a blocker",
                )
        written = await trio.to_thread.run_sync(_written, attempt, top)
        outside = scope.out_of_scope(run, run.role, written)
        if outside and (outside := await self._run_store.measured(run, outside)):
            raise HiveError(
                f"writing {outside[0]} is denied, because {run.role} may change {scope.described(run, run.role)}",
                "keep to that, or hand off with a blocker",
            )

    def _run_of(self, attempt: Attempt) -> Run | None:
        agent, local_runs = attempt.caller.agent, self._run_store.local_runs
        for part in attempt.parts:
            if isinstance(part, ToolUse) and part.server == OWN_SERVER and part.tool == HandOff.TOOL and attempt.thread:
                self._playing[attempt.thread] = str((part.arguments or {}).get("run_id"))
        seated = (id for id, local in local_runs.items() if agent and agent.id and local.agent == agent.id)
        id = next(seated, None) or self._playing.get(attempt.thread)
        return self._run_store.find(id) if id and id in local_runs else None


def _steps_in(part: Part, top: Path, cwd: Path) -> list[GuardedStep]:
    if isinstance(part, FileUse) and part.is_tree and part.is_certain:
        path = Path(os.path.realpath(cwd / with_home(part.path)))
        is_scratch = path.parent != path and any(
            Path(os.path.realpath(one)) in path.parents for one in ("/tmp", tempfile.gettempdir())
        )
        is_own = top in path.parents and ".git" not in path.relative_to(top).parts
        is_repository = path == top or path in top.parents or top in path.parents
        return [] if is_own or (is_scratch and not is_repository) else ["destroy"]
    if not isinstance(part, ShellCommand):
        return []
    if program_of(part.words) == "gh":
        return ["push"] if subcommand(part.words, ("-R",))[:2] in (("pr", "create"), ("pr", "merge")) else []
    verb = subcommand(part.words, _GIT_VALUED)[:1] if program_of(part.words) == "git" else ()
    return [
        step
        for step, patterns in _STEPS.items()
        if any(
            (pattern.split()[0],) == verb and command_matches(f"git {pattern}", part, as_prefix=False)
            for pattern in patterns
        )
    ]


def _written(attempt: Attempt, top: Path) -> list[str]:
    """The files in the repository that a call would certainly change. A new folder is no change to git."""
    commands = [part for part in attempt.parts if isinstance(part, ShellCommand)]
    folders = tuple(word for command in commands if program_of(command.words) == "mkdir" for word in command.operative)
    uses = (part for part in attempt.parts if isinstance(part, FileUse) and part.verb == "write" and part.is_certain)
    paths = (
        Path(os.path.realpath(attempt.situation.cwd / with_home(use.path)))
        for use in uses
        if not use.path.endswith(folders) and not {"*", "?", "\0"} & set(use.path)
    )
    files = (file for path in paths if top in path.parents for file in (path.rglob("*") if path.is_dir() else [path]))
    return [str(file.relative_to(top)) for file in itertools.islice(files, _FILES) if not file.is_dir()]
