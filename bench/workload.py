"""The events that every contender records: a seeded mix of settings, or a team's history, which is mostly calls."""

import itertools
import random
from collections.abc import Callable, Iterator

from hive_protocol import codec
from hive_protocol.commit import Class
from hive_protocol.draft import Draft
from hive_protocol.events import Event
from hive_protocol.keys import Identity
from hive_protocol.membership import MemberAdmitted
from hive_protocol.projections.calls import ToolCalled
from hive_protocol.projections.catalog import Definition, McpDisabled, McpEnabled, McpInstalled
from hive_protocol.projections.sessions import Session, SessionSwitched
from hive_protocol.projections.todos import TodoUpdated
from hive_protocol.projections.trust import TrustChanged
from hived.base.paths import Folder
from hived.core.device import keys
from hived.core.log.log import Log, now_ms
from tests.support.memory import MemoryReplica

BATCH = 256


def _change(dice: random.Random) -> tuple[type, tuple]:
    server, number = f"server-{dice.randrange(20)}", dice.randrange(100)
    package = ("-y", f"@acme/{server}@1.{number}.0")
    session = Session(
        f"s{number:05}", f"task-{number}", "git@example.com:acme/api.git", "full", f"fix-{dice.randrange(999)}"
    )
    weighted = {
        (TrustChanged, (server, f"tool_{number % 40}", None, dice.choice(["allow", "ask", "deny"]))): 8,
        (TodoUpdated, (f"t{number:05}", dice.choice(["title", "body"]), f"Retry the upload, case {number}")): 4,
        (SessionSwitched, (session,)): 3,
        (McpEnabled, (server, None, dice.randbytes(34))): 2,
        (McpDisabled, (server, None)): 2,
    }
    install = (McpInstalled, (server, Definition("stdio", "npx", package, {"API_KEY": "${API_KEY}"})))
    return dice.choices([*weighted, install], [*weighted.values(), 1])[0]


_dice = random.Random(0)
CHANGES = [_change(_dice) for _ in range(8192)]


def as_json(event: Event) -> dict:
    record = codec.unshaped(event)
    return {key: value.hex() if isinstance(value, bytes) else value for key, value in record.items()}


RECORDS = [as_json(kind(*arguments)) for kind, arguments in CHANGES]
"""The same, as JSON values."""


def appending(changes: Iterator[tuple[type, tuple]], count: int) -> Callable[[Draft], None]:
    def command(draft: Draft) -> None:
        for kind, arguments in itertools.islice(changes, count):
            draft.append(kind(*arguments))

    return command


def fill(folder: Folder, commits: int, size: int) -> None:
    """Add history to a device whose daemon is stopped."""
    identity, changes = keys.load(folder.key), itertools.cycle(CHANGES)
    with Log.open(folder) as log:
        for _ in range(commits):
            log.append(identity, appending(changes, size))


AUTHORS = 20
_GAP_MS = 365 * 86_400_000 // 400_000


def _call(dice: random.Random) -> ToolCalled:
    decision = "denied" if dice.random() < 0.02 else "allowed"
    where = {"client": "claude-code", "project": "example.com/acme/api", "failed": dice.random() < 0.03}
    server, tool = f"server-{dice.randrange(20)}", f"tool_{dice.randrange(10)}"
    return ToolCalled(server, tool, decision, int(dice.expovariate(1 / 200)), **where)


def team_events() -> Iterator[tuple[int, Class, Event]]:
    """What a team records, each with its author: 98% calls, and 2% settings."""
    dice, changes = random.Random(1), itertools.cycle(CHANGES)
    while True:
        author = dice.randrange(AUTHORS)
        if dice.random() < 0.98:
            yield author, Class.ACTIVITY, _call(dice)
        else:
            kind, arguments = next(changes)
            yield author, Class.STATE, kind(*arguments)


def fill_team(folder: Folder, commits: int) -> None:
    """Give a stopped admin that history, in one-event commits that end now, at the rate of 400,000 a year."""
    admin, authors = keys.load(folder.key), [Identity(bytes([number + 1]) * 32) for number in range(AUTHORS)]
    admissions = [MemberAdmitted(one.key, one.transport, f"author-{n}", "member") for n, one in enumerate(authors)]
    with Log.open(folder) as log:
        log.append(admin, lambda draft: [draft.append(event) for event in admissions], Class.MEMBERSHIP)
        signer = MemoryReplica(log.replica.workspace, (row.commit for row in log.store.rows()))
        events, time_ms = itertools.islice(team_events(), commits), now_ms() - commits * _GAP_MS
        while chunk := list(itertools.islice(events, 4096)):
            signer.archive.stored.clear()
            for author, class_, event in chunk:
                draft = signer.draft(authors[author].key, class_)
                draft.run(lambda draft, event=event: draft.append(event))
                signer.accept([signer.seal(draft, authors[author], time_ms := time_ms + _GAP_MS)])
            log.accept(stored.commit for stored in signer.archive.stored)
