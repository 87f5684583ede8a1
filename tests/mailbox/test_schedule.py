"""The schedule runs on a virtual clock here, with a host that takes a second for each fetch and push."""

import itertools
import random
from types import SimpleNamespace

import pytest
import trio

from hived.team.mailbox import schedule
from hived.team.mailbox.schedule import Schedule, Urgency


async def run_team(monkeypatch, size, minutes, work):
    """Returns when each push was made and by whom, and how many fetches there were."""
    monkeypatch.setattr(schedule, "random", random.Random(0))
    monkeypatch.setattr(schedule, "now_ms", lambda: round(1000 * trio.current_time()))
    bundles, refs, fetches = [], {}, []

    async def device(number, own):
        while True:
            await own.wait()
            await trio.sleep(1)
            own.fetched(refs, number)
            fetches.append(number)
            if own.is_push_due():
                index = SimpleNamespace(time_ms=schedule.now_ms())
                await trio.sleep(1)
                bundles.append(SimpleNamespace(name=str(len(bundles)), index=index, device=number))
                refs[number] = [bundles[-1], *refs.get(number, [])[:3]]
                own.settled()

    with trio.move_on_after(60 * minutes):
        async with trio.open_nursery() as nursery:
            for number in range(size):
                nursery.start_soon(device, number, own := Schedule())
                nursery.start_soon(work, lambda urgency, own=own: own.expect(urgency, size - 1))
    return [(bundle.index.time_ms / 1000, bundle.device) for bundle in bundles], len(fetches)


def every(seconds, urgency):
    async def work(expect):
        while True:
            expect(urgency)
            await trio.sleep(seconds)

    return work


async def test_twenty_busy_devices_stay_under_six_pushes_a_minute_and_each_gets_its_turn(monkeypatch, autojump_clock):
    pushes, _ = await run_team(monkeypatch, 20, 60, every(2, Urgency.STATE))
    assert 3 * 60 < len(pushes) < 6 * 60
    for number in range(20):
        times = [0, *(time for time, device in pushes if device == number), 3600]
        assert max(later - earlier for earlier, later in itertools.pairwise(times)) < 8 * 60


@pytest.mark.parametrize(
    ("urgency", "within_s"), [(Urgency.MEMBERSHIP, 3), (Urgency.STATE, 5), (Urgency.ACTIVITY, 605)]
)
async def test_a_change_goes_out_once_and_then_the_team_only_polls(monkeypatch, autojump_clock, urgency, within_s):
    pushes, fetches = await run_team(monkeypatch, 2, 30, every(3600, urgency))
    assert len(pushes) == 2 and all(within_s / 4 < time <= within_s for time, _ in pushes)
    assert 2 * 50 < fetches < 2 * 70
