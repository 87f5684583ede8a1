"""The git settings that a checkout has, and that any other repository would lack."""

import os
import re
import shlex
from collections import defaultdict
from pathlib import Path

from hived.base.git.names import located
from hived.base.git.repository import GitSettings, Repository

IDENTITY = r"(user|author|committer|gpg)\..*|(commit|tag|push)\.(gpgsign|forcesignannotated)|core\.(autocrlf|eol)"
ACCESS = r"(credential|http|url|protocol|ssh)\..*|core\.sshcommand"
_PATH = r".*(signingkey|file|program|template|sslcert|sslkey|sslcainfo)"
_COMMAND = r"(filter|merge|diff)\..*\.(clean|smudge|process|driver|textconv)|core\.sshcommand"


async def portable(checkout: Repository) -> GitSettings:
    """Every setting in force at the top of a checkout, with the paths that start from there made whole."""
    return [(key, _whole(checkout.folder, key, value)) for key, value in await checkout.settings(".")]


async def access_of(checkout: Repository) -> GitSettings:
    """The settings by which a checkout reaches its remotes, where they differ from those anywhere else."""
    here, anywhere = matching(await portable(checkout), ACCESS), by_key(await checkout.at("/").settings("."))
    return [(key, value) for key, values in by_key(here).items() if values != anywhere.get(key) for value in values]


def matching(settings: GitSettings, pattern: str) -> GitSettings:
    return [one for one in settings if re.fullmatch(pattern, one[0])]


def by_key(settings: GitSettings) -> dict[str, list[str]]:
    values = defaultdict(list)
    for key, value in settings:
        values[key].append(value)
    return dict(values)


def _whole(top: Path, key: str, value: str) -> str:
    def is_there(name: str) -> bool:
        return os.path.isfile(top / name)  # noqa: PTH113 (unlike Path's, it takes a name that is too long)

    if re.fullmatch(r"remote\..*\.(push)?url", key) and value.startswith("."):
        return located(value, top)
    if re.fullmatch(_COMMAND, key):  # The script is then the checkout's, which no agent in a clone has written.
        words = r"(?<!\S)[\w.][\w.-]*(/[\w.-]+)*(?!\S)"
        return re.sub(words, lambda word: shlex.quote(str(top / word[0])) if is_there(word[0]) else word[0], value)
    return str(top / value) if re.fullmatch(_PATH, key) and is_there(value) else value
