"""What peers say to each other: one CBOR map a message, told apart by `type`."""

from typing import Annotated, Literal, get_args

from msgspec import Meta, Struct

from hive_protocol import codec, limits
from hive_protocol.codec import Hash, PublicKey
from hive_protocol.commit import Packed
from hive_protocol.errors import MalformedError
from hive_protocol.membership import Label

Text = Annotated[str, Meta(max_length=2048)]
Commits = Annotated[list[Packed], Meta(max_length=limits.PAGE_COMMITS)]
LINKED_PREFIX_BYTES = 8


class Tip(Struct, frozen=True, array_like=True, gc=False):
    author: PublicKey
    seq: Annotated[int, Meta(ge=1)]
    id: Hash


class _Message(Struct, tag_field="type", omit_defaults=True):
    pass


class Tips(_Message, tag="tips"):
    """All that the sender holds. Also the greeting and the heartbeat."""

    tips: list[Tip]
    ask: int = 0
    """If not zero, the receiver answers at once with its own tips and this number as `echo`."""
    echo: int = 0
    linked: Annotated[tuple[bytes, ...], Meta(max_length=4 * limits.DEVICES)] = ()
    """Key prefixes of the devices that push to the sender themselves, and so need no relaying."""
    tickets: Annotated[tuple[PublicKey, ...], Meta(max_length=limits.TICKETS)] = ()
    """The sender's invites: the receiver lets their holders in, and passes their joins on."""


class Want(_Message, tag="want"):
    have: list[Tip]
    probed: bool = False
    """`have` also samples the forked authors' chains, so do not answer `diverged` again."""


class Page(_Message, tag="page"):
    """The oldest commits that a `Want` lacks, or else the authors whose chains have forked."""

    commits: Commits
    diverged: tuple[PublicKey, ...] = ()


class Push(_Message, tag="push"):
    commits: Commits


class Bye(_Message, tag="bye"):
    reason: Text
    removal: Packed | None = None
    """The commit that removed the receiver, as proof."""


class Join(_Message, tag="join"):
    ticket: PublicKey
    device: PublicKey
    transport: PublicKey
    name: Label
    proof: Hash


JoinOutcome = Literal["admitted", "unknown", "used", "expired", "rekey", "refused", "unreachable"]


class Verdict(_Message, tag="verdict"):
    ticket: PublicKey
    device: PublicKey
    outcome: JoinOutcome
    detail: Text = ""


Message = Tips | Want | Page | Push | Bye | Join | Verdict
_BY_TYPE: dict[str, type[Message]] = {shape.__struct_config__.tag: shape for shape in get_args(Message)}


def encode(message: Message) -> bytes:
    return codec.encode(codec.unshaped(message))


def decode(data: bytes) -> Message | None:
    """Read a message, or return None for a type that a later version added."""
    if len(data) > limits.MESSAGE_BYTES:
        raise MalformedError(f"a message is over {limits.MESSAGE_BYTES} bytes")
    fields = codec.decode(data)
    if not isinstance(fields, dict) or not isinstance(fields.get("type"), str):
        raise MalformedError("a message has no type")
    shape = _BY_TYPE.get(fields["type"])
    return codec.shaped(fields, shape) if shape else None
