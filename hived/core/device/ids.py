"""Ids of sessions, agents, todos and runs. They are random, because devices make them while apart."""

import hashlib
import secrets

_LETTERS = "abcdefghjkmnpqrstuvwxyz"
_SIGNS = _LETTERS + "0123456789"


def new_id() -> str:
    """An id starts with a letter, so that no agent sends it as a number."""
    return secrets.choice(_LETTERS) + "".join(secrets.choice(_SIGNS) for _ in range(5))


def id_for(text: str) -> str:
    """An id that every device derives alike."""
    first, *rest = hashlib.sha256(text.encode(errors="replace")).digest()[:6]
    return _LETTERS[first % len(_LETTERS)] + "".join(_SIGNS[byte % len(_SIGNS)] for byte in rest)
