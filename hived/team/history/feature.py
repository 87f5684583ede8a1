"""Streams, explanations, undoing, backups and verification."""

from dataclasses import dataclass

from hived.core.core import Core
from hived.core.runtime.feature import Feature
from hived.core.runtime.tasks import Reactor, Service
from hived.team.history.backups import Backups
from hived.team.history.conflicts import ConflictListing
from hived.team.history.index import LogIndex
from hived.team.history.stream import EventStream
from hived.team.history.undo import Undo
from hived.team.history.verify import Verify


@dataclass(frozen=True, kw_only=True)
class HistoryFeature(Feature):
    index: LogIndex
    stream: EventStream


def build(core: Core) -> HistoryFeature:
    writer, folder = core.writer, core.device.folder
    backups, verify = Backups(writer, folder), Verify(writer, core.checker, folder, core.on_damage)
    stream = EventStream(writer, index := LogIndex(writer, folder))
    core.cleanup.callback(index.close)
    return HistoryFeature(
        index=index,
        stream=stream,
        services=[Service("index the log", index.run)],
        handlers=[stream, ConflictListing(writer), Undo(writer), backups, verify],
        reactors=[Reactor("merge salvaged commits", backups.merge_salvage, before_ready=True)],
        warnings=[backups.warnings],
        checks={"log": verify.check},
    )
