"""The git settings that a checkout has and a fresh clone would lack, such as an identity for work."""

import os
import re
from pathlib import Path

from hived.api.environment import Variables
from hived.base.git.command import attempt
from hived.base.git.names import git_folder

GitSettings = list[tuple[str, str]]
_IDENTITY = r"(user|author|committer|gpg)\..*|(commit|tag|push)\.(gpgsign|forcesignannotated)|core\.(autocrlf|eol)"
_ACCESS = r"(credential|http|url|protocol|ssh)\..*|core\.sshcommand"
_PUSHING = [("push.default", "current"), ("push.autosetupremote", "true")]


async def of_checkout(project: Path, *, is_same_repository: bool) -> GitSettings:
    """What differs there from anywhere else, since a conditional include may hold it. Access stays with its remote."""
    wanted = f"^({_IDENTITY}|{_ACCESS}|remote\\.origin\\.pushurl)$" if is_same_repository else f"^({_IDENTITY})$"
    here = await _listing(project, wanted)
    anywhere = await _listing(Path("/"), wanted) if here else []
    differing = {key for key, _ in here if _values(here, key) != _values(anywhere, key)}
    return [(key, _whole(project, key, value)) for key, value in here if key in differing]


def as_variables(settings: GitSettings, variables: Variables) -> dict[str, str]:
    """For the commands that run before there is a repository to hold them."""
    given = variables.get("GIT_CONFIG_COUNT", "")
    count, added = int(given) if given.isdecimal() else 0, dict(variables)
    for number, (key, value) in enumerate((one for one in settings if not one[0].startswith("remote.")), count):
        added |= {
            f"GIT_CONFIG_KEY_{number}": key,
            f"GIT_CONFIG_VALUE_{number}": value,
            "GIT_CONFIG_COUNT": str(number + 1),
        }
    return added


def write(clone: Path, settings: GitSettings) -> None:
    """Blocks. Also has a plain `git push` push the current branch."""
    own = git_folder(clone)
    with (own / ("config.worktree" if (own / "commondir").exists() else "config")).open("ab") as file:
        for key, value in [*settings, *_PUSHING]:
            (section, _, middle), name = key.rpartition(".")[0].partition("."), key.rpartition(".")[2]
            file.write(
                os.fsencode(f"[{section}{f' {_quoted(middle)}' if middle else ''}]\n\t{name} = {_quoted(value)}\n")
            )


async def _listing(folder: Path, pattern: str) -> GitSettings:
    entries = (await attempt(folder, "config", "-z", "--get-regexp", pattern) or "").split("\0")
    return [
        (key, value if has_value else "true")
        for key, has_value, value in (one.partition("\n") for one in entries if one)
    ]


def _values(settings: GitSettings, key: str) -> list[str]:
    return [value for name, value in settings if name == key]


def _whole(project: Path, key: str, value: str) -> str:
    is_path = key.endswith(("signingkey", "file", "program")) and "/" in value
    return str(project / value) if is_path and os.path.exists(project / value) else value  # noqa: PTH110


def _quoted(text: str) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text).replace("\n", "\\n") + '"'
