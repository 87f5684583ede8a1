"""The strict subset of CBOR that hive speaks.

Text keys only, and no duplicate keys, tags, indefinite lengths, exotic simple values or trailing
bytes. Each of those lets two decoders read different values from the same signed bytes.
"""

import io
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, NoReturn, TypeVar

import cbor2
import msgspec

from hive_protocol import limits
from hive_protocol.errors import MalformedError

T = TypeVar("T")

Hash = Annotated[bytes, msgspec.Meta(min_length=32, max_length=32)]
PublicKey = Hash


class _EveryTag(Mapping[int, Any]):
    """Overrides cbor2's built-in tags, which a `tag_hook` never sees."""

    def __getitem__(self, tag: int) -> Any:
        def refuse(*_: object) -> NoReturn:
            raise ValueError(f"tag {tag} is not allowed")

        return refuse

    def __iter__(self) -> Iterator[int]:
        return iter(())

    def __len__(self) -> int:
        return 1


_EVERY_TAG = _EveryTag()


def _require_text_keys(mapping: Mapping[Any, Any], _immutable: bool) -> Mapping[Any, Any]:
    "".join(mapping)  # raises TypeError on any other key, at C speed
    return mapping


def decode(data: bytes) -> Any:
    """Read bytes that came from elsewhere."""
    try:
        value = _load_strictly(data)
        # MessagePack has exactly our data model, so its encoder finds `undefined`, other simple
        # values and oversized integers far faster than a walk in Python would.
        msgspec.msgpack.encode(value)
    except (cbor2.CBORError, TypeError, ValueError, OverflowError) as error:
        raise MalformedError(f"not strict CBOR: {error}") from error
    return value


def _load_strictly(data: bytes) -> Any:
    stream = io.BytesIO(data)
    value = cbor2.CBORDecoder(
        stream,
        semantic_decoders=_EVERY_TAG,
        object_hook=_require_text_keys,
        max_depth=limits.NESTING,
        allow_indefinite=False,
        allow_duplicate_keys=False,
        strict_hashable_types=True,
    ).decode()
    if stream.tell() != len(data):
        raise ValueError("trailing bytes")
    return value


def decode_trusted(data: bytes) -> Any:
    """Read bytes that `decode` accepted before they were stored."""
    return cbor2.loads(data)


def shaped(value: object, shape: type[T]) -> T:
    """Check a decoded value against a type. Unknown map keys are ignored, so shapes can grow."""
    try:
        return msgspec.convert(value, shape, builtin_types=(bytes,))
    except msgspec.ValidationError as error:
        raise MalformedError(str(error)) from error


def unshaped(value: object) -> Any:
    """The maps, arrays and scalars that stand for a typed value."""
    return msgspec.to_builtins(value, builtin_types=(bytes,))


def encode(value: object) -> bytes:
    return cbor2.dumps(value)


def canonical(value: object) -> bytes:
    """The one encoding of a value (RFC 8949, 4.2.1), for whatever is hashed."""
    return cbor2.dumps(value, canonical=True)


def array_prefix(length: int) -> bytes:
    """The bytes that open an array: those of the integer `length`, with the array's major type."""
    number = cbor2.dumps(length)
    return bytes([number[0] | 0x80]) + number[1:]
