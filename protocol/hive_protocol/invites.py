"""Invite tokens, and the proof that a joining device holds one.

The secret never travels. It seeds a *ticket*, the transport key with which a newcomer gets through
the handshake of the inviter or of a hub, and it keys a proof over the newcomer's own keys. A hub can
therefore pass a join on, but cannot swap in keys of its own.
"""

import base64
import hmac
from hashlib import sha256
from typing import Annotated

from msgspec import Meta, Struct

from hive_protocol import codec
from hive_protocol.codec import Hash, PublicKey
from hive_protocol.errors import MalformedError
from hive_protocol.keys import Identity, transport_pair
from hive_protocol.messages import Join
from hive_protocol.projections.addresses import Addresses
from hive_protocol.projections.mailbox import Mailbox

PREFIX = "hive1"
CREDENTIAL_PREFIX = "hiveci1"
SECRET_BYTES = 16
_CHECK_BYTES = 4


class Endpoint(Struct, frozen=True, array_like=True):
    """A member that listens: the inviter, or a hub that it is connected to."""

    transport: PublicKey
    addresses: Addresses


class Token(Struct, frozen=True, array_like=True):
    workspace: Hash
    inviter: PublicKey
    secret: Annotated[bytes, Meta(min_length=SECRET_BYTES, max_length=SECRET_BYTES)]
    endpoints: Annotated[tuple[Endpoint, ...], Meta(max_length=8)]
    mailbox: Mailbox | None = None

    def encode(self) -> bytes:
        """A token with no mailbox is written as release 1 wrote it."""
        return codec.encode([part for part in codec.unshaped(self) if part is not None])

    def spell(self) -> str:
        return _spell(PREFIX, self.encode())

    def join(self, device: Identity, name: str) -> Join:
        ticket, _ = ticket_pair(self.secret)
        proof = _proof(self.secret, self.workspace, device.key, device.transport, name)
        return Join(ticket, device.key, device.transport, name, proof)


class Credential(Struct, frozen=True, array_like=True):
    """The key of a shared viewer, and the ways to the log."""

    workspace: Hash
    seed: Hash
    endpoints: Annotated[tuple[Endpoint, ...], Meta(max_length=8)]
    mailbox: Mailbox | None

    def spell(self) -> str:
        return _spell(CREDENTIAL_PREFIX, codec.encode(codec.unshaped(self)))


def _spell(prefix: str, data: bytes) -> str:
    """Letters and digits only, so a double click selects it and no shell or chat mangles it."""
    return prefix + base64.b32encode(data + _check(data)).decode().rstrip("=").lower()


def read_token(text: str) -> Token | Credential:
    """Read a token as pasted: perhaps wrapped over lines, in quotes or in another letter case."""
    text = "".join(text.split()).strip("'\"`").lower()
    prefix = next((prefix for prefix in (PREFIX, CREDENTIAL_PREFIX) if text.startswith(prefix)), None)
    if not prefix:
        raise MalformedError(f"a token starts with {PREFIX}")
    digits = text.removeprefix(prefix).upper()
    try:
        data = base64.b32decode(digits + "=" * (-len(digits) % 8))
    except ValueError as error:
        raise MalformedError("it is cut short or mistyped") from error
    if _check(data[:-_CHECK_BYTES]) != data[-_CHECK_BYTES:]:
        raise MalformedError("it is cut short or mistyped")
    fields = codec.decode(data[:-_CHECK_BYTES])
    return codec.shaped(fields, Token) if prefix == PREFIX else codec.shaped(fields, Credential)


def ticket_pair(secret: bytes) -> tuple[bytes, bytes]:
    return transport_pair(sha256(b"hive ticket v1\0" + secret).digest())


def proves(join: Join, secret: bytes, workspace: bytes) -> bool:
    return hmac.compare_digest(join.proof, _proof(secret, workspace, join.device, join.transport, join.name))


def _proof(secret: bytes, workspace: bytes, device: bytes, transport: bytes, name: str) -> bytes:
    return hmac.digest(secret, b"hive join v1\0" + workspace + device + transport + name.encode(), "sha256")


def _check(data: bytes) -> bytes:
    return sha256(data).digest()[:_CHECK_BYTES]
