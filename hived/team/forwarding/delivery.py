"""Delivering one forward: in order, and at least once. Only one page is ever in memory."""

import importlib
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import trio
from msgspec import Struct
from msgspec.structs import replace

from hived.api.errors import CursorError, HiveError
from hived.api.forwarding import ForwardFormat
from hived.api.history import Entry
from hived.base.network_settings import unreachable
from hived.base.wording import plain
from hived.clients.manifests.references import REFERENCE
from hived.core.core import Core
from hived.core.device.private import Table
from hived.core.device.secrets import VaultCommand
from hived.core.log.log import now_ms
from hived.core.runtime.changes import Topic
from hived.core.runtime.pacing import Backoff
from hived.team.forwarding import webhooks
from hived.team.forwarding.sources import Source
from hived.team.forwarding.webhooks import Post, Sender

if TYPE_CHECKING:
    import httpx2

BACKOFF_S = (0.25, 60.0)
REQUEST_S = 30
GATHER_S = 0.2
REREAD_S = 60
LONGEST_WAIT_S = 3600
_ANSWER_BYTES = 1 << 16
_NOT_ADMITTED = (401, 403, 404, 407)
"""These say nothing about the records, so passing over any would lose the whole audit to an expired token."""


class Forward(Struct, frozen=True):
    url: str
    format: ForwardFormat
    kinds: tuple[str, ...]
    headers: dict[str, str]
    signing_secret: str
    added_ms: int
    """This is when it was added, or its `--since`. If the log is made anew, the forward starts again from this time."""
    cursor: str
    from_ms: int = 0
    rejected: int = 0
    """How many records the receiver would not take."""
    rejection: str = ""
    rejected_ms: int = 0
    has_commands: bool = False
    """Whether it sends this device's private record, in place of the log."""


class Forwarder:
    def __init__(self, core: Core, name: str, forwards: Table[Forward], source: Source) -> None:
        self.problem: HiveError | None = None
        self.cursor = forwards[name].cursor
        self._scope = trio.CancelScope()
        self._name = name
        self._forward = forwards[name]
        self._forwards = forwards
        self._source = source
        self._replica = core.writer.replica
        self._changes = core.changes
        self._secrets = core.device.secrets
        self._terminals = core.device.terminals
        self._retry = trio.Event()
        self._read: dict[VaultCommand, str] = {}
        self._read_s = 0.0
        self._not_before_s = 0.0

    def retry(self) -> None:
        self._retry.set()

    def stop(self) -> None:
        self._scope.cancel()

    async def run(self) -> None:
        """An event is passed over only if the receiver says that it will never take it, and is then counted."""
        await trio.to_thread.run_sync(importlib.import_module, "hived.base.http_client")  # it takes long
        from hived.base.http_client import http_client

        backoff = Backoff(*BACKOFF_S)
        if self._scope.cancel_called:
            return
        with trio.CancelScope() as self._scope:
            while True:
                self._retry, before = trio.Event(), self.cursor
                try:
                    async with http_client(self._terminals.latest().variables(), timeout=None) as client:
                        await self._deliver(client)
                except CursorError:
                    self.cursor, self._forward = "", replace(self._forward, from_ms=self._forward.added_ms)
                    continue
                except HiveError as error:
                    self._report(error)
                await self._save()
                if self.cursor != before:
                    backoff.reset()
                with trio.move_on_after(backoff.next_s()):
                    await self._retry.wait()
                await trio.sleep_until(self._not_before_s)

    async def _deliver(self, client: "httpx2.AsyncClient") -> None:
        while True:
            page = await self._source.page(self.cursor, self._forward.kinds, self._forward.from_ms)
            url = await self._filled(self._forward.url) if page["events"] else ""
            for post, cursor in self._posts(page["events"], url):
                await self._send(client, url, post)
                self.cursor = cursor or self.cursor
                self._report(None)
            self.cursor = page["cursor"]
            if page["events"]:
                await self._save()
            if not page["more"]:
                await self._source.grown(self.cursor)
                await trio.sleep(GATHER_S)

    def _posts(self, events: list[Entry], url: str) -> Iterator[tuple[Post, str]]:
        """Each with the cursor that holds once it has been taken, if that is a new one."""
        forward, sender = self._forward, Sender(self._replica.workspace.hex(), self._replica.membership.name)
        if forward.format == "otlp" and events:
            yield from ((post, "") for post in load_otlp()(events, sender, url))
            return
        for entry in events:
            is_slack = forward.format == "slack"
            yield (
                webhooks.for_slack(entry, sender)
                if is_slack
                else webhooks.signed(entry, sender, forward.signing_secret),
                entry["cursor"],
            )

    async def _send(self, client: "httpx2.AsyncClient", url: str, post: Post) -> None:
        import httpx2

        headers = {name: await self._filled(value) for name, value in self._forward.headers.items()} | post.headers
        target, hint = url.rstrip("/") + post.path if post.path else url, "hive keeps trying, and loses nothing"
        answer = b""
        try:
            with trio.fail_after(REQUEST_S):
                async with client.stream("POST", target, headers=headers, content=post.body) as response:
                    async for chunk in response.aiter_bytes():  # so that the connection can be used again
                        answer += chunk[: _ANSWER_BYTES - len(answer)]
        except (httpx2.LocalProtocolError, httpx2.UnsupportedProtocol, httpx2.InvalidURL, UnicodeError) as error:
            raise HiveError("its URL or a header is not valid", "correct the secret, or add it again") from error
        except (httpx2.HTTPError, trio.TooSlowError) as error:
            why = self._secrets.mask(unreachable(url, self._terminals.latest().variables(), error))
            raise HiveError(f"{host_of(self._forward.url)} cannot be reached{why}", hint) from error
        status = response.status_code
        if response.is_success:
            self._count(*post.read_rejections(answer))
        elif status in _NOT_ADMITTED or status < 400 or post.is_retried(status):
            self._not_before_s = trio.current_time() + _retry_after_s(response.headers.get("Retry-After", ""))
            if status in _NOT_ADMITTED and trio.current_time() >= self._read_s:
                self._read, self._read_s = {}, trio.current_time() + REREAD_S  # The secret may have been rotated.
            fix = "check its URL and its headers, and " if status in range(300, 429) else ""
            raise HiveError(f"{host_of(self._forward.url)} answers with status {status}", fix + hint)
        else:
            self._count(
                post.records, f"status {status} {' '.join(re.findall('[ -~]{4,}', answer.decode(errors='replace')))}"
            )

    def _count(self, rejected: int, why: str) -> None:
        if rejected > 0:
            why = plain(self._secrets.mask(why)).strip()[:200]
            self._forward = replace(
                self._forward, rejected=self._forward.rejected + rejected, rejection=why, rejected_ms=now_ms()
            )
            self._changes.fire(Topic.WARNINGS)

    @property
    def forward(self) -> Forward:
        return self._forward

    async def _filled(self, text: str) -> str:
        values, terminal = {}, self._terminals.latest()
        for match in REFERENCE.finditer(text):
            name = match["name"]
            found = self._secrets.get(name) or terminal.get(name) or match["default"]
            if not found:
                raise HiveError(f"{name} is not set", f"run `hive secret set {name}`")
            if isinstance(found, VaultCommand) and found not in self._read:
                self._read[found] = await self._secrets.read(name, found, terminal.variables())
            values[match[0]] = self._read[found] if isinstance(found, VaultCommand) else found
        return REFERENCE.sub(lambda match: values[match[0]], text)

    async def _save(self) -> None:
        with suppress(HiveError):  # on a full disk, some are sent again after a restart
            await self._forwards.update(self._name, lambda _: replace(self._forward, cursor=self.cursor))

    def _report(self, problem: HiveError | None) -> None:
        if (problem and problem.message) != (self.problem and self.problem.message):
            self._changes.fire(Topic.WARNINGS)
        self.problem = problem


def _retry_after_s(header: str) -> float:
    with suppress(ValueError, TypeError):
        wait_s = int(header) if header.isdecimal() else parsedate_to_datetime(header).timestamp() - now_ms() / 1000
        return min(wait_s, LONGEST_WAIT_S)
    return 0


def load_otlp() -> Callable[[list[Entry], Sender, str], Iterable[Post]]:
    try:
        from hived.team.forwarding.otlp import posts
    except ImportError as error:
        raise HiveError("OTLP needs an extra", "install hive as `hived[otlp]`, and run `hive up`") from error
    return posts


def host_of(url: str) -> str:
    return urlsplit(url).netloc.rpartition("@")[2] or url
