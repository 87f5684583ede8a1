"""eventsourcing and Hypercore, given the same events as hive."""

import itertools
import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from eventsourcing.application import Application
from eventsourcing.domain import Aggregate, event

from bench.measure import Contender
from bench.setting import HERE, NODE
from bench.workload import RECORDS


class Workspace(Aggregate):
    def __init__(self) -> None:
        self.settings: dict[tuple, dict] = {}

    @event("Changed")
    def change(self, record: dict) -> None:
        subject = record.get("server") or record.get("todo") or record["session"]["id"]
        self.settings[record["kind"], subject, record.get("tool"), record.get("field")] = record


class EventSourcing:
    """On SQLite in WAL mode, with an fsync for each save. It signs nothing."""

    def __init__(self, path: Path) -> None:
        self._env = {"PERSISTENCE_MODULE": "eventsourcing.sqlite", "SQLITE_DBNAME": str(path)}
        self._application, self._workspace = Application(self._env), Workspace()
        self._records = itertools.cycle(RECORDS)
        self._application.save(self._workspace)

    def append(self, count: int) -> None:
        for record in itertools.islice(self._records, count):
            self._workspace.change(record)
        self._application.save(self._workspace)

    def replay(self) -> None:
        application = Application(self._env)
        assert application.repository.get(self._workspace.id).settings.keys() == self._workspace.settings.keys()
        application.close()


class Hypercore:
    """In a Node process, which times itself. It signs each append, makes no fsync, and keeps no state."""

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
def hypercore(folder: Path) -> Iterator[Hypercore]:
    if NODE is None:
        yield Hypercore(None)
        return
    folder.mkdir()
    (folder / "records.json").write_text(json.dumps(RECORDS))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([NODE, HERE / "hypercore.mjs"], cwd=folder, **pipes) as process:
        yield Hypercore(process)
