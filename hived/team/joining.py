"""Presenting an invite, and setting this device up once the inviter has admitted it."""

from collections.abc import Callable
from pathlib import Path

import trio
import zmq

from hive_protocol import invites, messages
from hive_protocol.errors import MalformedError
from hive_protocol.invites import Credential, Token
from hive_protocol.keys import Identity
from hive_protocol.messages import Join, Verdict
from hived.api.errors import HiveError
from hived.base.paths import Folder, Home
from hived.core.device import keys
from hived.core.device.settings import editing_settings
from hived.core.net.addresses import Address
from hived.core.net.dial import REFUSED, UnreachableError, dial
from hived.core.net.sockets import Context
from hived.team import names, project
from hived.team.founding import DEVICE_KEY
from hived.team.tickets import NEW_INVITE, join_refusal

VERDICT_S = 15


class _NoLinkError(HiveError):
    """The inviter could not be asked."""


class JoinAttempt:
    def __init__(
        self,
        home: Home,
        token: str,
        checkout: Path | None,
        name: str | None,
        listen: str | None,
        *,
        is_hub: bool = False,
    ) -> None:
        """Check all that can be checked before the invite is spent."""
        try:
            self._token = invites.read_token(token)
        except MalformedError as error:
            raise HiveError(
                f"this is not a valid invite token: {error}", "paste all that `hive invite` printed"
            ) from error
        self.is_credential = isinstance(self._token, Credential)
        self.has_mailbox = self._token.mailbox is not None
        self.name = names.device_name(name)
        self._checkout = checkout
        self._is_hub = is_hub
        self.folder = home.folder(self._token.workspace.hex())
        self._next_key = self.folder.key.with_suffix(".next")
        if listen and not self.folder.is_joined():
            Address.parse(listen).require_free()
        if checkout:
            project.require_free(checkout, self.folder.workspace)

    def run(self, stop_daemon: Callable[[Folder], object]) -> bool:
        """Whether it was admitted over a link. If not, the mailbox is left. Each step can be repeated."""
        folder, token, is_admitted = self.folder, self._token, False
        folder.create()
        try:
            if isinstance(token, Credential):
                self._take_shared_key(token)
            elif token.endpoints or not self.has_mailbox:
                self._over_link(token, stop_daemon)
                is_admitted = True
        except _NoLinkError:
            if not self.has_mailbox:
                raise
        if not folder.key.exists():
            keys.save(folder.key, keys.new_seed(), DEVICE_KEY)
        if not folder.is_served():
            with editing_settings(folder) as settings:
                settings.contacts |= {
                    endpoint.transport: list(endpoint.addresses) for endpoint in self._token.endpoints
                }
                settings.hub |= self._is_hub
        if self._checkout:
            project.mark(self._checkout, folder.workspace)
        return is_admitted

    def _take_shared_key(self, credential: Credential) -> None:
        if not self.folder.key.exists():
            keys.save(self.folder.key, credential.seed, "A key that CI jobs share. It can only read.")
        elif keys.load(self.folder.key).key != Identity(credential.seed).key:
            raise HiveError("this device has another key for that workspace", "give the job a HIVE_HOME of its own")

    def _over_link(self, token: Token, stop_daemon: Callable[[Folder], object]) -> None:
        verdict = self._present(token, self.folder.key)
        if verdict.outcome in ("rekey", "used") and self.folder.is_joined():
            verdict = self._present(token, self._next_key)
            if verdict.outcome == "admitted":
                self.take_new_key(stop_daemon)
        if verdict.outcome != "admitted":
            refusal = join_refusal(verdict)
            raise _NoLinkError(refusal.message, refusal.hint) if verdict.outcome == "unreachable" else refusal

    def take_new_key(self, stop_daemon: Callable[[Folder], object]) -> None:
        """A device that was removed rejoins with one."""
        if not self._next_key.exists():
            keys.save(self._next_key, keys.new_seed(), DEVICE_KEY)
        stop_daemon(self.folder)
        with editing_settings(self.folder) as settings:
            settings.dismissal, settings.invites = None, []
        self._next_key.replace(self.folder.key)

    def _present(self, token: Token, key_file: Path) -> Verdict:
        if not key_file.exists():
            keys.save(key_file, keys.new_seed(), DEVICE_KEY)
        context: Context = zmq.Context()
        try:
            return trio.run(_request_join, context, token, token.join(keys.load(key_file), self.name))
        except UnreachableError as error:
            if REFUSED in str(error):
                hint = f"through a hub, the inviter's daemon must be running; otherwise {NEW_INVITE}"
                raise _NoLinkError("this invite is not known there", hint) from error
            hint = "check that the inviter's daemon is running (`hive up`), and that no firewall is in the way"
            raise _NoLinkError(f"cannot reach the inviter at {error}", hint) from error
        finally:
            context.destroy()


async def _request_join(context: Context, token: Token, join: Join) -> Verdict:
    endpoints = [(endpoint.transport, address) for endpoint in token.endpoints for address in endpoint.addresses]
    with await dial(context, endpoints, invites.ticket_pair(token.secret)) as connection, trio.move_on_after(VERDICT_S):
        connection.socket.send(messages.encode(join))
        try:
            verdict = messages.decode((await connection.socket.receive())[0])
        except MalformedError:
            verdict = None
        if isinstance(verdict, Verdict):
            return verdict
    raise _NoLinkError("the inviter did not answer", "run the same command again")
