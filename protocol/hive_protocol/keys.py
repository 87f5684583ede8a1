"""A device's two key pairs, both grown from one 32-byte seed."""

import hashlib

from nacl import bindings, exceptions

SEED_BYTES = 32


def transport_pair(seed: bytes) -> tuple[bytes, bytes]:
    """The public and secret X25519 keys that CURVE connections use."""
    secret = hashlib.sha256(b"hive transport v1\0" + seed).digest()
    return bindings.crypto_scalarmult_base(secret), secret


class Identity:
    """Signs commits as `key`, and is known on the network as `transport`."""

    def __init__(self, seed: bytes) -> None:
        self.key, self._signing_secret = bindings.crypto_sign_seed_keypair(seed)
        self.transport, self.transport_secret = transport_pair(seed)

    def sign(self, message: bytes) -> bytes:
        return bindings.crypto_sign(message, self._signing_secret)[: bindings.crypto_sign_BYTES]


def is_signed(key: bytes, message: bytes, signature: bytes) -> bool:
    try:
        bindings.crypto_sign_open(signature + message, key)
    except exceptions.BadSignatureError:
        return False
    return True
