"""The events that every contender records: a seeded mix of six kinds, over about 1,200 settings."""

import itertools
import random
from collections.abc import Callable, Iterator

from hive_protocol import codec
from hive_protocol.draft import Draft
from hive_protocol.projections.catalog import Definition, McpDisabled, McpEnabled, McpInstalled
from hive_protocol.projections.sessions import Session, SessionSwitched
from hive_protocol.projections.todos import TodoUpdated
from hive_protocol.projections.trust import TrustChanged
from hived.core.device import keys
from hived.core.device.paths import Folder
from hived.core.log.log import Log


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


def _plain(kind: type, arguments: tuple) -> dict:
    record = codec.unshaped(kind(*arguments))
    return {key: value.hex() if isinstance(value, bytes) else value for key, value in record.items()}


RECORDS = [_plain(*change) for change in CHANGES]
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
