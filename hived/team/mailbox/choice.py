"""Which mailbox this device uses, and how it reaches it. A URL from the log is never used unasked."""

import re
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from hive_protocol.projections.mailbox import Mailbox, mailbox_setting
from hived.api.caller import Caller
from hived.api.errors import HiveError
from hived.base.git import settings as git_settings
from hived.base.git.command import without_credentials
from hived.base.git.names import located, repository_name
from hived.base.git.repository import GitSettings, Repository
from hived.base.wording import plain
from hived.core.approvals.request import ApprovalRequest
from hived.core.core import Core
from hived.core.runtime.changes import Topic
from hived.team.mailbox.remote import Access

_REMOTE = "hive-mailbox"


class _Stored(Struct):
    using: Mailbox | None = None
    """Kept apart from the log, so that a device which has none can fetch one."""
    followed: bytes = b""
    """The event that it last followed. Until there is a newer one, an invite's mailbox holds."""
    accepted: list[str] = []
    others: list[str] = []
    """What `Carrier.others` gave when those were last read."""


class _Route(Struct):
    url: str
    project: Path | None = None
    settings: GitSettings = []
    own: dict[str, str] = {}
    """These are the settings of the checkout's remote, without its name."""


class MailboxChoice:
    def __init__(self, core: Core) -> None:
        self._replica = core.writer.replica
        self._key = core.writer.key
        self._settings = core.device.settings
        self._projects = core.device.projects
        self._terminals = core.device.terminals
        self._repositories = core.repositories
        self._stored = core.device.private.document("mailbox", _Stored(), Topic.MAILBOX)
        self._routes: dict[object, _Route | None] = {}

    @property
    def using(self) -> Mailbox | None:
        return self._stored.value.using

    def is_outdated(self) -> bool:
        """Whether the team has chosen anew. A log that is still arriving may not have its latest choice."""
        write = mailbox_setting(self._replica.state)
        return (
            self._key in self._replica.membership.members
            and (write.id if write else b"") != self._stored.value.followed
        )

    async def follow(self) -> None:
        write = mailbox_setting(self._replica.state)
        async with self._stored.edit() as stored:
            stored.using, stored.followed = (write.event.mailbox, write.id) if write else (None, b"")

    async def accept(self, mailbox: Mailbox, *, is_used: bool = False) -> None:
        """This device's user has named it, pasted it or approved it."""
        async with self._stored.edit() as stored:
            stored.accepted = sorted({*stored.accepted, mailbox.url})
            stored.using = mailbox if is_used else stored.using

    def has_read(self, others: list[str]) -> bool:
        return not others or others == self._stored.value.others

    async def note_read(self, others: list[str]) -> None:
        async with self._stored.edit() as stored:
            stored.others = others

    async def access(self, mailbox: Mailbox, *, is_accepted: bool = False) -> Access | None:
        """None while it waits for approval. A checkout's way to the same repository is the one that works here."""
        is_accepted |= mailbox.url in self._stored.value.accepted
        if (key := (mailbox.url, is_accepted, *self._settings.value.projects)) not in self._routes:
            route = await self._in_checkout(mailbox.url)
            self._routes = {key: route or (_Route(mailbox.url) if is_accepted and _is_plain(mailbox.url) else None)}
        if not (route := self._routes[key]):
            return None
        variables = self._terminals.latest(*filter(None, [route.project])).variables()
        remote = [(f"remote.{_REMOTE}.{key}", value) for key, value in {**route.own, "url": route.url}.items()]
        return Access(_REMOTE, Repository(Path(), variables).with_settings([*route.settings, *remote]).variables)

    def look_again(self) -> None:
        """A checkout's remotes or its git settings may have changed."""
        self._routes = {}

    async def _in_checkout(self, url: str) -> _Route | None:
        for project in self._projects():
            for remote in [located(one, project) for one in await Repository(project).remotes()]:
                if remote == url or (":" in remote and repository_name(remote) == repository_name(url)):
                    checkout = self._repositories.open(project)
                    return _Route(
                        remote, project, await git_settings.access_of(checkout), await _of_remote(checkout, remote)
                    )
        return None

    async def waiting(self) -> Iterable[ApprovalRequest]:
        mailbox = self.using
        if not mailbox or await self.access(mailbox) or not _is_plain(mailbox.url):
            return []

        async def grant(approver: Caller) -> list[str]:
            await self.accept(mailbox)
            return []

        detail = (
            f"The team syncs through {plain(mailbox.url)}, which is no remote of a checkout here.\n"
            "hive would fetch from it and push the encrypted log to it, with your git credentials."
        )
        return [ApprovalRequest("mailbox", f"sync through {mailbox.url}", detail, grant)]


async def _of_remote(checkout: Repository, url: str) -> dict[str, str]:
    """How a checkout reaches one of its remotes. An address for pushing counts if it names the same repository."""
    settings, path = await git_settings.portable(checkout), repository_name(url).partition("/")[2]
    name = next((key[:-3] for key, one in git_settings.matching(settings, r"remote\..*\.url") if one == url), None)
    own = git_settings.matching(settings, re.escape(name) + "(pushurl|proxy.*|uploadpack|receivepack)") if name else []
    return {
        key.rpartition(".")[2]: value
        for key, value in reversed(own)
        if not key.endswith("pushurl") or repository_name(value).partition("/")[2] == path
    }


def shareable(url: str) -> str:
    """Take any password or token out of a URL. The user in an ssh URL is part of the address."""
    url = re.sub(r"^(ssh://[^:/@]*):[^/@]*@", r"\1@", url) if url.startswith("ssh://") else without_credentials(url)
    if not _is_plain(url) or len(url) > 1024:
        raise HiveError(f"{url} cannot be a mailbox", "give an https or ssh URL, or the path of a bare repository")
    return url


def _is_plain(url: str) -> bool:
    """Whether a URL is neither an option nor one that has git run a helper of its choosing."""
    return url.isprintable() and bool(re.match(r"/|(https?|ssh|git|file)://[^-]|\w[\w.@-]*:(?!:|//)", url))
