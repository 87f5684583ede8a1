"""The names of a hosted repository: as its remote is written, after `insteadOf`, and behind an ssh alias."""

import re
from contextlib import suppress
from pathlib import Path

import trio

from hived.base.git.names import located, repository_name
from hived.base.git.repository import Repository

_SSH_S = 2
_LOCAL_HOPS = 3


async def hosted_names(repository: Repository, hops: int = _LOCAL_HOPS) -> list[str]:
    """The one that teammates most likely have comes first. A clone of a checkout has that checkout's."""
    if not (written := await repository.remote()):
        return []
    url = await repository.attempt("ls-remote", "--get-url", "--", written) or written
    if not (hosted := [one for one in (written, url) if re.match(r"(?!file:)[^/]+:", one)]):
        source = Path(located(url.removeprefix("file://"), repository.folder))
        return await hosted_names(repository.at(source), hops - 1) if hops and (source / ".git").exists() else []
    names = list(map(repository_name, hosted))
    alias, _, path = names[-1].partition("/")
    if re.match(r"(git\+)?ssh://|(?!\w+://)", hosted[-1]) and (host := await _ssh_host(alias, hosted[-1], repository)):
        names.append(f"{re.sub(r'^(alt)?ssh[.](?=[^.]+[.][^.]+$)', '', host)}/{path}")
    return sorted(dict.fromkeys(names), key=lambda name: not re.match(r"[^/]+\.[a-z]{2,}/", name))


async def _ssh_host(alias: str, url: str, repository: Repository) -> str | None:
    """Ask ssh what its settings make of a host's name. It connects to nothing."""
    written, config = re.search(re.escape(alias), url, re.IGNORECASE), Path.home() / ".ssh/config"
    words = ["ssh", "-G", *(["-F", str(config)] if config.exists() else []), "--", written[0] if written else alias]
    with suppress(OSError), trio.move_on_after(_SSH_S):
        done = await trio.run_process(
            words, capture_stdout=True, capture_stderr=True, check=False, env=dict(repository.variables)
        )
        if found := re.search(r"^hostname (\S+)", done.stdout.decode(errors="replace"), re.MULTILINE):
            return found[1].lower()
    return None
