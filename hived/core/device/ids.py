"""Ids of sessions, agents, todos and runs. They are random, because devices make them while apart."""

import secrets

_LETTERS = "abcdefghjkmnpqrstuvwxyz"


def new_id() -> str:
    """An id starts with a letter, so that no agent sends it as a number."""
    return secrets.choice(_LETTERS) + "".join(secrets.choice(_LETTERS + "0123456789") for _ in range(5))
