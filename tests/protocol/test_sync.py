import pytest

from hive_protocol import limits, sync
from hive_protocol.commit import Class, Packed, unpack
from hive_protocol.errors import MalformedError
from hive_protocol.messages import Tips
from hive_protocol.projections.calls import ToolCalled
from hive_protocol.projections.trust import TrustChanged
from tests.support.replicas import Device, forge


def write(device, count, level="deny"):
    for number in range(count):
        device.write(TrustChanged("git", f"tool{number}", None, level))


def pull(asker, answerer):
    """Returns the size of each page."""
    exchange, pages = sync.Exchange(asker.replica), []
    exchange.on_tips(Tips(sync.tips_of(answerer.replica)))
    while exchange.is_behind():
        page = sync.answer(answerer.replica, exchange.want())
        commits = [unpack(packed) for packed in page.commits]
        asker.replica.accept(commits)
        exchange.after_page(page, commits)
        pages.append(len(commits))
    return pages


def test_a_long_log_comes_in_bounded_pages():
    founder = Device()
    member = founder.admit("member")
    write(founder, 1500)
    assert pull(member, founder) == [limits.PAGE_COMMITS, 1500 - limits.PAGE_COMMITS]
    assert member.replica.digest() == founder.replica.digest()


def test_a_fork_costs_one_more_round_trip_and_not_the_whole_chain():
    original = Device()
    write(original, 1000)
    restored = Device("founder", original.commits)
    write(original, 20)
    write(restored, 10, "ask")
    probe, page = pull(restored, original)
    assert probe == 0 and 20 <= page <= 30
    pull(original, restored)
    assert original.replica.digest() == restored.replica.digest()
    assert original.replica.graph.forked_authors() == {original.identity.key}


def test_an_activity_commit_is_valid_without_its_body_and_no_other_is():
    device = Device()
    before = device.replica.digest()
    call = device.write(ToolCalled("git", "status", "allowed", 3), class_=Class.ACTIVITY)
    assert device.replica.digest() == before
    assert unpack(Packed(call.packed.header, call.packed.signature, None)).id == call.id
    write(device, 1)
    with pytest.raises(MalformedError, match="without its body"):
        unpack(Packed(device.commits[-1].packed.header, device.commits[-1].packed.signature, None))


@pytest.mark.parametrize("lie", [{"workspace": bytes(32)}, {"seq": 5}])
def test_a_commit_that_lies_about_its_place_is_refused(lie):
    device = Device()
    write(device, 1)
    with pytest.raises(MalformedError):
        device.replica.accept([forge(device.replica, device.identity, [{"kind": "x"}], **lie)])
