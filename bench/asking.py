"""How long a freeze takes to hold, and a request to be answered. Nobody runs `hive sync`."""

import time
from collections.abc import Iterator
from pathlib import Path

from bench.measure import Figure, timed
from tests.support import mailbox
from tests.support.hooks import Hook
from tests.support.sandbox import own_team
from tests.support.team import Team, until


def run(scratch: Path, quick: bool) -> Iterator[Figure]:
    with own_team(scratch / "linked") as team:
        team("admin", *(f"device-{number}" for number in range(4))), team.converged()
        yield Figure("a freeze over links, until 5 devices hold it", until_frozen(team, 0.01), "s", at_most=1)
    with own_team(scratch / "mailbox") as team:
        (admin,), size = team("admin"), 3 if quick else 20
        mailbox.use(admin, mailbox.bare(scratch))
        for number in range(size - 1):
            mailbox.add(team, f"device-{number}")
        admin.apply('[[rules]]\nrun = "touch"\nlevel = "deny"'), team.converged()
        hook = Hook(asker := team.members[1])
        assert hook.bash("touch a")
        admin.down(), admin.status(), time.sleep(0 if quick else 45)  # Its invites made it look more often.

        def round_trip() -> None:
            item = asker.request()["item"]
            until(lambda: time.sleep(0.2) or item in admin.waiting(), 300), admin.approve(item, yes=True)
            until(lambda: time.sleep(0.2) or not hook.bash("touch a"), 300)

        yield Figure("a request's round trip by mailbox", timed(round_trip)()[0], "s", at_most=60)
        yield Figure(f"a freeze by mailbox, until {size} devices hold it", until_frozen(team, 0.5), "s", at_most=60)


def until_frozen(team: Team, pause_s: float) -> float:
    def freeze() -> None:
        team.members[0].freeze(yes=True, timeout=0)
        for member in team.members:
            until(
                lambda member=member: (
                    any(one.data["name"].startswith("freeze") for one in member.events(kinds=["policy.applied"]))
                    or time.sleep(pause_s)
                ),
                300,
            )

    return timed(freeze)()[0]
