"""Presenting an invite, and setting this device up once the inviter has admitted it."""

from collections.abc import Callable
from pathlib import Path

import trio
import zmq

from hive_protocol import invites, messages
from hive_protocol.errors import MalformedError
from hive_protocol.invites import Token
from hive_protocol.messages import Join, Verdict
from hived.api.errors import HiveError
from hived.core.device import keys
from hived.core.device.paths import Folder, Home
from hived.core.device.settings import editing_settings
from hived.core.net.addresses import Address
from hived.core.net.dial import REFUSED, UnreachableError, dial
from hived.core.net.sockets import Context
from hived.features.team import names, project
from hived.features.team.founding import DEVICE_KEY

VERDICT_S = 15

_NEW_INVITE = "ask an admin to run `hive invite` again"
_REFUSALS = {
    "unknown": ("the inviter does not know this invite", _NEW_INVITE),
    "used": ("this invite was already used by another device", _NEW_INVITE),
    "expired": ("this invite has expired", _NEW_INVITE),
    "rekey": ("the inviter refuses this device's key", _NEW_INVITE),
    "unreachable": ("the inviter is not connected to its hub", "try again while the inviter's daemon is running"),
}


class JoinAttempt:
    def __init__(self, home: Home, token: str, checkout: Path | None, name: str | None, listen: str | None) -> None:
        """Check all that can be checked before the invite is spent."""
        try:
            self._token = invites.read_token(token)
        except MalformedError as error:
            raise HiveError(
                f"this is not a valid invite token: {error}", "paste all that `hive invite` printed"
            ) from error
        self._name = names.device_name(name)
        self._checkout = checkout
        self.folder = home.folder(self._token.workspace.hex())
        if listen and not self.folder.is_joined():
            Address.parse(listen).require_free()
        if checkout:
            project.require_free(checkout, self.folder.workspace)

    def run(self, stop_daemon: Callable[[Folder], object]) -> None:
        """Each step can be repeated, so an interrupted join resumes."""
        folder, next_key = self.folder, self.folder.key.with_suffix(".next")
        folder.create()
        verdict = self._present(folder.key)
        if verdict.outcome in ("rekey", "used") and folder.is_joined():
            verdict = self._present(next_key)  # this device was removed, and rejoining takes a new key
            if verdict.outcome == "admitted":
                stop_daemon(folder)
                with editing_settings(folder) as settings:
                    settings.dismissal, settings.invites = None, []
                next_key.replace(folder.key)
        if verdict.outcome != "admitted":
            raise HiveError(*_REFUSALS.get(verdict.outcome, (verdict.detail, _NEW_INVITE)))
        if not folder.is_served():
            with editing_settings(folder) as settings:
                settings.contacts |= {
                    endpoint.transport: list(endpoint.addresses) for endpoint in self._token.endpoints
                }
                settings.hub |= self._checkout is None
        if self._checkout:
            project.mark(self._checkout, folder.workspace)

    def _present(self, key_file: Path) -> Verdict:
        if not key_file.exists():
            keys.save(key_file, keys.new_seed(), DEVICE_KEY)
        context: Context = zmq.Context()
        try:
            return trio.run(_request_join, context, self._token, self._token.join(keys.load(key_file), self._name))
        except UnreachableError as error:
            if REFUSED in str(error):
                hint = f"through a hub, the inviter's daemon must be running; otherwise {_NEW_INVITE}"
                raise HiveError("this invite is not known there", hint) from error
            hint = "check that the inviter's daemon is running (`hive up`), and that no firewall is in the way"
            raise HiveError(f"cannot reach the inviter at {error}", hint) from error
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
    raise HiveError("the inviter did not answer", "run the same command again")
