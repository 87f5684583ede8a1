"""Key files: a seed in hexadecimal, under comments that say what it is for."""

import secrets
from pathlib import Path

from hive_protocol.keys import SEED_BYTES, Identity
from hived.api.errors import HiveError
from hived.base.atomic import write_atomically


def new_seed() -> bytes:
    return secrets.token_bytes(SEED_BYTES)


def save(path: Path, seed: bytes, purpose: str) -> None:
    comments = "".join(f"# {line}\n" for line in purpose.splitlines())
    write_atomically(path, f"{comments}{seed.hex()}\n".encode())


def parse(content: bytes, source: object) -> Identity:
    lines = content.decode("utf-8-sig", errors="replace").splitlines()
    try:
        seed = bytes.fromhex("".join(line.partition("#")[0] for line in lines))
    except ValueError:
        seed = b""
    if len(seed) != SEED_BYTES:
        raise HiveError(
            f"{source} is not a hive key",
            "a key file holds 64 hexadecimal digits; put back a copy, or delete a device's key and join again",
        )
    return Identity(seed)


def load(path: Path) -> Identity:
    if not path.exists():
        raise HiveError(f"the key {path} is missing", "put back a copy, or ask for an invite and run `hive join TOKEN`")
    return parse(path.read_bytes(), path)
