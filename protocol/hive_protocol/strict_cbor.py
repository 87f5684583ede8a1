"""The checks that cbor2 6 makes for `codec.decode`, for where only cbor2 5 installs without a compiler."""

from hive_protocol import limits

_SIMPLE = (20, 21, 22, 25, 26, 27)
"""False, true, null, and the three sizes of float."""


def check(data: bytes) -> None:
    """Raises ValueError unless this is one item of the strict subset."""
    if _skip(data, 0, 0) != len(data):
        raise ValueError("trailing bytes")


def _skip(data: bytes, at: int, depth: int) -> int:
    """Where the item that starts here ends."""
    if depth > limits.NESTING:
        raise ValueError("it nests too deeply")
    major, number, at = _head(data, at)
    if major in (2, 3):
        at += number
    elif major == 4:
        for _ in range(number):
            at = _skip(data, at, depth + 1)
    elif major == 5:
        keys = set()
        for _ in range(number):
            kind, length, start = _head(data, at)
            if kind != 3 or (key := data[start : start + length]) in keys:
                raise ValueError("a key is not text, or is there twice")
            keys.add(key)
            at = _skip(data, start + length, depth + 1)
    return at


def _head(data: bytes, at: int) -> tuple[int, int, int]:
    """An item's major type, its number, and where what follows starts."""
    if at >= len(data):
        raise ValueError("it ends early")
    major, info = divmod(data[at], 32)
    if major == 6 or info > 27 or (major == 7 and info not in _SIMPLE):
        raise ValueError("it has a tag, an indefinite length or an exotic value")
    end = at + 1 + (0 if info < 24 else 1 << (info - 24))
    return major, info if info < 24 else int.from_bytes(data[at + 1 : end]), end
