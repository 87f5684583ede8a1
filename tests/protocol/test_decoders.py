"""Whatever the bytes, a decoder gives a value or our own error."""

import base64
import io
from contextlib import suppress
from hashlib import sha256

import cbor2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hive_protocol import codec, invites, limits, messages
from hive_protocol.commit import PURPOSE, Class, Header, Packed, read_any_header, read_usual_header, unpack
from hive_protocol.errors import MalformedError
from hive_protocol.projections import VOCABULARIES
from hive_protocol.projections.trust import TrustChanged
from hived.api.errors import HiveError
from hived.core.log import backup_file
from tests.support.replicas import FIRST, RECOVERY, Device, forge

scalars = st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.text(max_size=8) | st.binary(max_size=34)
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=4), inner, max_size=4)
)


@st.composite
def mutated(draw, original):
    start = draw(st.integers(0, len(original)))
    return original[:start] + draw(st.binary(max_size=4)) + original[start + draw(st.integers(0, 4)) :]


@given(values)
def test_values_survive_the_round_trip(value):
    assert codec.decode(codec.encode(value)) == codec.decode(codec.canonical(value)) == value


@given(st.binary() | mutated(FIRST.packed.body))
def test_what_decodes_strictly_means_the_same_to_a_plain_decoder(data):
    with suppress(MalformedError):
        assert codec.encode(codec.decode(data)) == codec.encode(cbor2.loads(data))


@pytest.mark.parametrize(
    "data",
    [
        "a2616101616102",
        "a10101",
        "c11a00000001",
        "c249010000000000000000",
        "0101",
        "9f01ff",
        "f7",
        "81" * 40 + "01",
        "5b" + "ff" * 8,
    ],
)
def test_loose_cbor_is_refused(data):
    with pytest.raises(MalformedError):
        codec.decode(bytes.fromhex(data))


@given(st.binary() | mutated(messages.encode(messages.Push([FIRST.packed]))))
def test_messages(data):
    with suppress(MalformedError):
        message = messages.decode(data)
        assert message is None or messages.decode(messages.encode(message)) == message


@given(mutated(FIRST.packed.header), mutated(FIRST.packed.body))
def test_no_change_to_a_commit_goes_unnoticed(header, body):
    with suppress(MalformedError):
        assert unpack(Packed(header, FIRST.packed.signature, body)).packed == FIRST.packed


@given(mutated(FIRST.packed.header))
def test_signed_headers(header):
    with suppress(MalformedError):
        assert unpack(Packed(header, RECOVERY.sign(PURPOSE + header), FIRST.packed.body)).id == sha256(header).digest()


@given(st.data(), st.sampled_from(Class))
def test_folds_are_total(data, class_):
    kind = data.draw(st.sampled_from(VOCABULARIES[class_].kinds))
    fields = data.draw(st.dictionaries(st.sampled_from(kind.__struct_fields__), values))
    device = Device()
    commit = unpack(
        forge(device.replica, device.identity, [fields | {"kind": kind.__struct_config__.tag}], class_).packed
    )
    assert device.replica.accept([commit]) == [commit]


@given(st.text() | st.binary().map(lambda data: "hive1" + base64.b32encode(data + sha256(data).digest()[:4]).decode()))
def test_tokens(text):
    with suppress(MalformedError):
        assert invites.read_token(text).endpoints


BUNDLE = b"".join(
    map(cbor2.dumps, [{"format": "hive backup 1", "workspace": FIRST.id}, codec.unshaped(FIRST.packed), 1])
)


@given(st.binary() | mutated(BUNDLE))
def test_backups(data):
    file = io.BytesIO(data)
    file.name = "backup"
    with suppress(HiveError):
        assert {commit.id for page in backup_file.Reader(file).pages() for commit in page} <= {FIRST.id}


nested = st.builds(
    lambda opening, depth, end: opening * depth + end,
    st.sampled_from([b"\x81", b"\xa1\x61a"]),
    st.integers(limits.NESTING - 2, limits.NESTING + 2),
    st.sampled_from([b"\x01", b"\x80", b"\xa0"]),
)


@settings(max_examples=1500)
@given(
    st.binary(max_size=12)
    | nested
    | values.map(codec.encode).flatmap(mutated)
    | st.just(bytes.fromhex("a261610178016102"))
)
def test_whatever_is_accepted_means_the_same_when_it_is_written_again(data):
    with suppress(MalformedError):
        written = codec.encode(codec.decode(data))
        assert codec.encode(codec.decode(written)) == written


hashes = st.binary(min_size=32, max_size=32)
EDGES = [1, 2, 23, 24, 255, 256, 65_535, 65_536, 2**32 - 1, 2**32]
headers = st.builds(
    Header,
    version=st.just(1),
    seq=st.sampled_from(EDGES),
    body=hashes,
    prev=hashes,
    time_ms=st.sampled_from([2**32, 2**40, 1_800_000_000_000, limits.LATEST_TIME_MS, limits.LATEST_TIME_MS + 1]),
    class_=st.sampled_from(Class),
    count=st.sampled_from([0, 1, 23, 24]),
    heads=st.lists(hashes, max_size=3).map(tuple),
    author=hashes,
    workspace=hashes,
).map(lambda header: codec.encode(codec.unshaped(header)))


@settings(max_examples=500)
@given(headers | headers.flatmap(mutated))
def test_the_quick_reader_of_headers_agrees_with_the_strict_one(encoded):
    if quick := read_usual_header(encoded):
        assert quick == read_any_header(encoded)


def test_the_quick_reader_takes_a_usual_header_and_no_byte_of_it_for_granted():
    device = Device()
    encoded = [device.write(TrustChanged("a", "b", None, None), time_ms=2**41) for _ in range(2)][1].packed.header
    assert read_usual_header(encoded) == read_any_header(encoded)
    changed = [encoded[:at] + bytes([to]) + encoded[at + 1 :] for at in range(len(encoded)) for to in (0, 1, 24, 255)]
    changed += [encoded.replace(b"seq\2", b"seq" + padded) for padded in (b"\x18\2", b"\x19\0\xff", b"\x1a\0\0\1\0")]
    assert all(quick == read_any_header(one) for one in changed if (quick := read_usual_header(one)))


def test_a_backup_is_read_on_after_a_page_of_bad_commits(tmp_path):
    bad = Packed(FIRST.packed.header, bytes(64), FIRST.packed.body)
    backup_file.write(tmp_path / "backup", FIRST.id, [*[bad] * limits.PAGE_COMMITS, FIRST.packed])
    with (tmp_path / "backup").open("rb") as file:
        reader = backup_file.Reader(file)
        assert [[commit.id for commit in page] for page in reader.pages()] == [[FIRST.id]]
    assert reader.problems == [f"{limits.PAGE_COMMITS} of its commits failed verification"]
