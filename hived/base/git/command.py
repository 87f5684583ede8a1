"""How the git command is started so that it can never wait for a person, and how its failures are read."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import trio

from hived.api.environment import Variables
from hived.api.errors import HiveError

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


class GitError(HiveError):
    pass


def without_credentials(text: str) -> str:
    """Take the password and the query out of a URL, or out of a message that may quote one."""
    text = re.sub(r"(?<=://)(?!git@)[^/\s]*@", "", text)
    return re.sub(r"(://[^\s?#']*)[?#][^\s']*", r"\1", text)


async def follow(
    run: Any, verb: str, tell: Callable[[str], None] = lambda line: None, silence_s: float = SILENCE_S
) -> None:
    """Wait for a command for as long as it reports progress, and raise its complaint."""
    said = b""
    with trio.move_on_after(silence_s) as silence:
        async for chunk in run.stderr or run.stdout:
            said, silence.relative_deadline = (said + chunk)[-(1 << 16) :], silence_s
            tell(without_credentials(re.split("[\r\n]", said[-1000:].decode(errors="replace").strip())[-1]))
        if await run.wait() == 0:
            return
    if silence.cancelled_caught:
        raise GitError(f"git {verb} was silent for {silence_s:g} s", "check the network")
    hint = "check the remote and your access; hive cannot type a password, so use an ssh agent or a credential helper"
    raise GitError(complaint(verb, said), hint)


def command_line(folder: Path, words: Sequence[str]) -> list[str]:
    # With `safe.bareRepository=explicit`, as in git 3, git does not discover a bare repository by itself.
    naming = ["--git-dir=."] if folder.suffix == ".git" and (folder / "HEAD").is_file() else []
    return [*_GIT, "-C", str(folder), *naming, *words]


def environment(variables: Variables) -> dict[str, str]:
    inherited = {name: value for name, value in variables.items() if name not in _LOCATING}
    return inherited | _QUIET | {"LC_ALL": "C", "GIT_OPTIONAL_LOCKS": "0"}


def complaint(verb: str, stderr: bytes) -> str:
    lines = [line for line in stderr.decode(errors="replace").splitlines() if line.strip()]
    causes = [
        line
        for line in lines
        if re.match(r"fatal:|error:|ssh:|.*denied|Host key| ! \[|remote: (?!.*(%|done|Total))\S", line)
    ]
    if all("failed to push some refs" in line for line in causes):  # Then a hook has refused, in its own words.
        causes = lines[-4:]
    verdicts = [line for line in causes[4:] if re.match(r" ! \[|fatal:", line)][:2]  # A host may say much before these.
    return without_credentials(f"git {verb} failed: {' '.join(line.strip()[:500] for line in causes[:4] + verdicts)}")


def not_installed() -> HiveError:
    return HiveError("git was not found", "install it, then run `hive up` in a terminal that finds it")
