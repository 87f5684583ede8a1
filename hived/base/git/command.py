"""The git command, run so that it can never wait for a person."""

import os
import re
import signal
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import Any, NamedTuple

import trio

from hived.api.environment import Variables
from hived.api.errors import HiveError
from hived.base.processes import Processes

SILENCE_S = 300
_QUIET = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
    "GIT_EDITOR": "true",
}
_LOCATING = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY", "SSH_ASKPASS")
_SETTINGS = (
    "maintenance.auto=false",
    "gc.auto=0",
    "core.quotePath=false",
    "core.fsmonitor=false",
    "core.splitIndex=0",
    "rebase.updateRefs=false",
)
_GIT = ("git", *(word for setting in _SETTINGS for word in ("-c", setting)))


class GitCaller(NamedTuple):
    """On whose behalf git talks to a remote."""

    variables: Variables
    """Such as their ssh agent's socket, and their proxy."""
    tell: Callable[[str], None]
    """Is given each line of progress."""


class GitError(HiveError):
    pass


def without_credentials(text: str) -> str:
    """Of a URL, or of a message that may quote one."""
    text = re.sub(r"(?<=://)(?!git@)[^/\s]*@", "", text)
    return re.sub(r"(://[^\s?#']*)[?#][^\s']*", r"\1", text)


async def git(folder: Path, *words: str, env: Mapping[str, str] = {}, stdin: str = "") -> str:
    """A local command's output."""
    try:
        done = await trio.run_process(
            [*_GIT, "-C", str(folder), *_naming(folder), *words],
            stdin=os.fsencode(stdin),
            capture_stdout=True,
            capture_stderr=True,
            check=False,
            env=_environment(os.environ) | dict(env),
            start_new_session=True,
        )
    except FileNotFoundError as error:
        raise _not_installed() from error
    if done.returncode:
        raise GitError(_complaint(words[0], done.stderr), f"check the repository in {folder}")
    return os.fsdecode(done.stdout).removesuffix("\n")


async def attempt(folder: Path, *words: str, env: Mapping[str, str] = {}, stdin: str = "") -> str | None:
    try:
        return await git(folder, *words, env=env, stdin=stdin)
    except GitError:
        return None


async def transfer(processes: Processes, folder: Path, words: list[str], caller: GitCaller) -> None:
    """A command that talks to a remote, signs, or runs hooks. It has no terminal, so nothing can ask."""
    command, env = [*_GIT, *_naming(folder), *words], _environment(caller.variables)
    async with processes.spawn(command, folder, env, stdin=DEVNULL, stdout=DEVNULL, stderr=PIPE) as run:
        await follow(run, words[0], caller.tell)


@asynccontextmanager
async def piped(folder: Path, words: list[str], variables: Variables = os.environ) -> AsyncIterator[Any]:
    """A command that runs no hook, with a pipe for each stream.

    Unlike `transfer`, it leaves alone what git started to stay, such as a shared ssh connection.
    """
    pipes: dict[str, Any] = {"stdin": PIPE, "stdout": PIPE, "stderr": PIPE}
    try:
        run = await trio.lowlevel.open_process(
            [*_GIT, "-C", str(folder), *_naming(folder), *words],
            env=_environment(variables),
            start_new_session=True,
            **pipes,
        )
    except FileNotFoundError as error:
        raise _not_installed() from error
    try:
        yield run
    finally:
        with trio.CancelScope(shield=True):
            if run.poll() is None:
                with suppress(OSError):
                    os.killpg(run.pid, signal.SIGKILL)
            await run.wait()
            for pipe in filter(None, (run.stdin, run.stdout, run.stderr)):
                await pipe.aclose()


async def follow(
    run: Any, verb: str, tell: Callable[[str], None] = lambda line: None, silence_s: float = SILENCE_S
) -> None:
    """Wait for a command for as long as it reports progress, and raise its complaint."""
    said = b""
    with trio.move_on_after(silence_s) as silence:
        async for chunk in run.stderr:
            said, silence.relative_deadline = (said + chunk)[-4096:], silence_s
            tell(without_credentials(re.split("[\r\n]", said.decode(errors="replace").strip())[-1]))
        if await run.wait() == 0:
            return
    if silence.cancelled_caught:
        raise GitError(f"git {verb} was silent for {silence_s:g} s", "check the network")
    hint = "check the remote and your access; hive cannot type a password, so use an ssh agent or a credential helper"
    raise GitError(_complaint(verb, said), hint)


async def commit_of(folder: Path, name: str) -> str | None:
    return await attempt(folder, "rev-parse", "--verify", "-q", "--end-of-options", f"{name}^{{commit}}")


async def is_ancestor(folder: Path, older: str, newer: str) -> bool:
    return await attempt(folder, "merge-base", "--is-ancestor", older, newer) is not None


async def remote_of(checkout: Path) -> str | None:
    """The URL of `origin`, or else of the first remote."""
    return next(iter(await remotes_of(checkout)), None)


async def remotes_of(checkout: Path) -> list[str]:
    """Their URLs, with that of `origin` first."""
    lines = (await attempt(checkout, "config", "--get-regexp", r"^remote\..*\.url$") or "").splitlines()
    urls = dict(line.split(" ", 1) for line in lines if " " in line)
    return [urls[key] for key in sorted(urls, key=lambda key: key != "remote.origin.url") if urls[key]]


def _naming(folder: Path) -> list[str]:
    """With `safe.bareRepository=explicit`, as in git 3, git does not discover a bare repository by itself."""
    return ["--git-dir=."] if folder.suffix == ".git" and (folder / "HEAD").is_file() else []


def _environment(variables: Variables) -> dict[str, str]:
    inherited = {name: value for name, value in variables.items() if name not in _LOCATING}
    return inherited | _QUIET | {"LC_ALL": "C", "GIT_OPTIONAL_LOCKS": "0"}


def _complaint(verb: str, stderr: bytes) -> str:
    lines = [line for line in stderr.decode(errors="replace").splitlines() if line.strip()]
    causes = [
        line
        for line in lines
        if re.match(r"fatal:|error:|ssh:|.*denied|Host key| ! \[|remote: (?!.*(%|done|Total))\S", line)
    ] or lines[-3:]
    return without_credentials(f"git {verb} failed: {' '.join(map(str.strip, causes[:4]))}")


def _not_installed() -> HiveError:
    return HiveError("git was not found", "install it, then run `hive up` in a terminal that finds it")
