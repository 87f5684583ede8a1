"""eventsourcing, Hypercore, Autobase and Redis, given the same events as hive."""

import itertools
import json
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import redis
from eventsourcing.application import Application
from eventsourcing.domain import Aggregate, event

from bench.measure import Contender, timed
from bench.setting import HERE, NODE, REDIS
from bench.workload import RECORDS
from tests.support.team import until


class Workspace(Aggregate):
    def __init__(self) -> None:
        self.settings: dict[tuple, dict] = {}

    @event("Changed")
    def change(self, record: dict) -> None:
        if record["kind"] == "tool.called":
            return
        subject = record.get("server") or record.get("todo") or record["session"]["id"]
        self.settings[record["kind"], subject, record.get("tool"), record.get("field")] = record


class EventSourcing:
    """The eventsourcing library runs on SQLite in WAL mode, with an fsync for each save. It signs nothing."""

    def __init__(self, path: Path, records: Sequence[dict] = RECORDS) -> None:
        self._env = {"PERSISTENCE_MODULE": "eventsourcing.sqlite", "SQLITE_DBNAME": str(path)}
        self._application, self._workspace = Application(self._env), Workspace()
        self._records = itertools.cycle(records)
        self._application.save(self._workspace)

    def append(self, count: int) -> None:
        for record in itertools.islice(self._records, count):
            self._workspace.change(record)
        self._application.save(self._workspace)

    def replay(self) -> None:
        application = Application(self._env)
        assert application.repository.get(self._workspace.id).settings.keys() == self._workspace.settings.keys()
        application.close()


class NodeRival:
    """A rival runs in a process that times itself. Neither Hypercore nor Autobase makes an fsync."""

    def __init__(self, process: subprocess.Popen | None) -> None:
        self._process = process

    def do(self, command: str, *arguments: object) -> object:
        if self._process is None:
            return None
        print(json.dumps([command, *arguments]), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())

    def contender(self, command: str, *arguments: object) -> Contender | None:
        return self._process and (lambda: self.do(command, *arguments))


@contextmanager
def in_node(name: str, folder: Path, records: Sequence[dict] = RECORDS) -> Iterator[NodeRival]:
    if NODE is None:
        yield NodeRival(None)
        return
    folder.mkdir()
    (folder / "records.json").write_text(json.dumps(records))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([NODE, HERE / f"{name}.mjs"], cwd=folder, **pipes) as process:
        try:
            yield NodeRival(process)
        finally:
            process.kill()


@contextmanager
def redis_appends(folder: Path, times: int) -> Iterator[Contender | None]:
    """Append to a stream, from redis-py over a Unix socket, with an fsync before each reply. Redis signs nothing."""
    if REDIS is None:
        yield None
        return
    records = itertools.cycle(RECORDS)
    durable = ["--appendonly", "yes", "--appendfsync", "always", "--save", ""]
    with (
        tempfile.TemporaryDirectory() as short,
        subprocess.Popen(
            [REDIS, "--port", "0", "--unixsocket", f"{short}/s", "--dir", folder, *durable], stdout=subprocess.DEVNULL
        ) as process,
    ):
        try:
            until(Path(short, "s").exists)
            with redis.Redis(unix_socket_path=f"{short}/s") as client:
                yield timed(lambda: client.xadd("log", {"event": json.dumps(next(records))}), times)
        finally:
            process.kill()
