"""A long history, whose pages are fetched, checked and stored side by side."""

import os

import psutil
import pytest

from bench.workload import fill_team
from hive_protocol.commit import Packed
from hive_protocol.errors import MalformedError
from hived.core.log import checking, signature_worker
from hived.core.log.checking import CommitChecker
from tests.support import mailbox
from tests.support.replicas import FIRST
from tests.support.team import until

COMMITS = 4000


def workers():
    found = (one for one in psutil.process_iter(["ppid", "cmdline"]) if one.info["ppid"] == os.getpid())
    return [one for one in found if signature_worker.__name__ in (one.info["cmdline"] or ())]


@pytest.fixture
def history(laptop):
    laptop.down()
    fill_team(laptop.folder, COMMITS)


def test_no_commit_is_fetched_twice_and_the_workers_end(team, laptop, history, monkeypatch):
    fetched, check = [], CommitChecker.check
    monkeypatch.setattr(CommitChecker, "check", lambda self, packed: fetched.extend(packed) or check(self, packed))
    monkeypatch.setattr(checking, "LINGER_S", 0.2)
    desktop = team.add("desktop")
    team.converged()
    assert COMMITS < len(fetched) == len(set(fetched)) and desktop.verify()["ok"]
    until(lambda: not workers())


@pytest.mark.parametrize("is_killed", [False, True])
def test_one_bad_signature_among_many_is_found_even_without_the_workers(laptop, is_killed):
    page = [FIRST.packed] * checking.MANY_COMMITS
    page[200] = Packed(FIRST.packed.header, bytes(64), FIRST.packed.body)

    async def bad_ones(core):
        await core.checker.check(page)
        assert len(workers()) == checking.WORKERS
        for worker in workers() if is_killed else []:
            worker.kill()
        return [n for n, one in enumerate(await core.checker.check(page)) if isinstance(one, MalformedError)]

    assert laptop.inside(bad_ones) == [200]


def test_a_long_join_through_the_mailbox_shows_progress(team, laptop, history, tmp_path, monkeypatch):
    monkeypatch.setattr("hived.team.mailbox.commands.JOIN_PROGRESS_S", 0.02)
    mailbox.use(laptop, mailbox.bare(tmp_path))
    held = []
    joined = team.stranger("desktop").join(laptop.invite()["token"], progress=lambda events, _: held.append(events))
    assert held == sorted(held) and held[0] < COMMITS < joined["events"]
