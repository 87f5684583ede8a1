"""Fetching the mailbox's refs and pushing one, at a cost that nobody else who can push there decides."""

import re
from collections.abc import Collection
from typing import NamedTuple

import trio

from hive_protocol import limits
from hived.api.environment import Variables
from hived.base.git.command import GitError, follow
from hived.team.mailbox.objects import Objects

SILENCE_S = 60
REFS = 4 * limits.DEVICES
FETCH_BYTES = 256 * limits.MIB
MEMBER_BYTES = 4096 * limits.MIB
STRANGER_BYTES = 32 * limits.MIB
STRANGERS_A_ROUND = 8
_WATCH_S = 0.5
_FETCH = ["fetch", "--progress", "--no-tags", "--no-recurse-submodules", "--no-auto-gc", "--no-show-forced-updates"]


class Access(NamedTuple):
    """How this device reaches a mailbox."""

    remote: str
    """This is a remote that only the variables define."""
    variables: Variables


class TooLargeError(GitError):
    pass


class GitRemote:
    def __init__(self, objects: Objects, workspace: bytes, *, branches: bool) -> None:
        self._objects = objects
        prefixes = [f"refs/hive/{workspace.hex()}/", f"refs/heads/hive/{workspace.hex()}/"]
        self._prefix, self._other_prefix = prefixes[branches], prefixes[not branches]
        self.others: dict[bytes, str] = {}
        """The refs that the same repository has as branches, or if this mailbox is on branches, those that are none."""
        self._fetched: dict[bytes, str] | None = None
        """Once refs have to be fetched one by one, this is where each was at the last try."""

    async def fetch(self, access: Access, members: Collection[bytes]) -> dict[bytes, str]:
        """Where each device's ref is. While nothing has changed, this asks the host only for its list of refs."""
        if self._fetched is None:
            both = (f"+{prefix}*:{prefix}*" for prefix in (self._prefix, self._other_prefix))
            try:
                await self._git(access, [*_FETCH, "--prune", "--", access.remote, *both], FETCH_BYTES)
                listing = self._listing()
                if listing.count("\n") <= REFS:
                    self.others = _heads(listing, self._other_prefix)
                    return _heads(listing, self._prefix)
            except GitError as error:
                if not _is_about_a_ref(error):
                    raise
        return await self._fetch_singly(access, members)

    async def _fetch_singly(self, access: Access, members: Collection[bytes]) -> dict[bytes, str]:
        """Fetch each ref by itself, so that one which is huge or broken, or a flood of them, keeps out no other."""
        heads = _heads(await self._git(access, ["ls-remote", "--", access.remote, f"{self._prefix}*"]), self._prefix)
        self._fetched = tried = {key: one for key, one in (self._fetched or {}).items() if heads.get(key) == one}
        changed = [device for device in heads if device not in tried]
        strangers = [device for device in changed if device not in members][: min(STRANGERS_A_ROUND, REFS - len(tried))]
        for device in [*(device for device in changed if device in members), *strangers]:
            refspec = f"+{self._prefix}{device.hex()}:{self._prefix}{device.hex()}"
            most_bytes = MEMBER_BYTES if device in members or not members else STRANGER_BYTES
            try:
                await self._git(access, [*_FETCH, "--", access.remote, refspec], most_bytes)
            except GitError as error:
                if not _is_about_a_ref(error):
                    raise
                tried[device] = heads[device]
            else:
                tried[device] = _heads(self._listing(), self._prefix).get(device, heads[device])
        return dict(tried)

    def _listing(self) -> str:
        return (self._objects.path / "FETCH_HEAD").read_text("utf-8", "replace")

    async def push(self, access: Access, device: bytes, name: str, over: str | None) -> None:
        """Fails if the ref has moved since it was fetched, as it does when two machines have one key."""
        ref = self._prefix + device.hex()
        await self._git(
            access,
            ["push", "--progress", f"--force-with-lease={ref}:{over or ''}", "--", access.remote, f"{name}:{ref}"],
        )

    async def _git(self, access: Access, words: list[str], most_bytes: int = 0) -> str:
        output = bytearray()
        failure: GitError | None = None

        async def collect() -> None:
            async for chunk in run.stdout:
                output.extend(chunk[: max(0, 16 * limits.MIB - len(output))])

        async def watch() -> None:
            nonlocal failure
            await trio.sleep(_WATCH_S)
            while self._objects.arriving_bytes() <= most_bytes:
                await trio.sleep(_WATCH_S)
            failure = TooLargeError(f"a ref holds over {most_bytes // limits.MIB} MiB")
            nursery.cancel_scope.cancel()

        async with self._objects.repository(access.variables).piped(words) as run, trio.open_nursery() as nursery:
            nursery.start_soon(watch if most_bytes else collect)
            try:
                await follow(run, words[0], silence_s=SILENCE_S)
            except GitError as error:
                failure = error
            if most_bytes or failure:
                nursery.cancel_scope.cancel()
        if failure:
            self._objects.clear_leftovers()
            raise failure
        return output.decode(errors="replace")


def _is_about_a_ref(error: GitError) -> bool:
    """Whether a failure is one ref's, and not the network's or the credentials', which would fail for every ref."""
    pattern = r"necessary objects|bad object [0-9a-f]|bad pack header|unable to read [0-9a-f]|lock ref|not our ref|fsck"
    return isinstance(error, TooLargeError) or bool(re.search(pattern, error.message))


def _heads(listing: str, prefix: str) -> dict[bytes, str]:
    """Read the heads from `ls-remote`, or from FETCH_HEAD, which spells out that a ref is a branch."""
    lines = re.sub(
        r"\t[\w-]*\t(branch )?'([^']*)' of .*", lambda m: f"\t{('refs/heads/' if m[1] else '')}{m[2]}", listing
    )
    found = re.findall(rf"^(\w+)\t{prefix}([0-9a-f]{{64}})$", lines, re.MULTILINE)
    return {bytes.fromhex(device): name for name, device in found}
