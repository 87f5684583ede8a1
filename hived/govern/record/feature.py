"""The private record, and what feeds it."""

from dataclasses import dataclass

from hived.core.core import Core
from hived.core.runtime.changes import Topic
from hived.core.runtime.feature import Feature
from hived.core.runtime.tasks import Reactor, Service
from hived.core.work import Scopes, SessionUsage
from hived.govern.record.reading import OwnCalls, RecordSource
from hived.govern.record.retention import Retention
from hived.govern.record.sessions import RecordedSessions
from hived.govern.record.store import CallRecord
from hived.govern.record.telling import Telling
from hived.govern.record.transcripts import TranscriptReader


@dataclass(frozen=True, kw_only=True)
class RecordFeature(Feature):
    record: CallRecord
    retention: Retention
    transcripts: TranscriptReader
    source: RecordSource
    usage: SessionUsage


def build(core: Core, scopes: Scopes) -> RecordFeature:
    record = CallRecord(core.device.folder.record)
    core.cleanup.callback(record.close)
    retention = Retention(core, record)
    transcripts = TranscriptReader(core, record, retention, scopes)
    return RecordFeature(
        record=record,
        retention=retention,
        transcripts=transcripts,
        usage=RecordedSessions(record, transcripts),
        source=RecordSource(core, record),
        handlers=[retention, OwnCalls(record, retention, transcripts)],
        warnings=[retention.warnings],
        services=[
            Service("record calls", record.run),
            Service("tell the log of calls", Telling(core, record, transcripts).run),
        ],
        reactors=[
            Reactor("read transcripts", transcripts.keep_up, [Topic.CLIENTS]),
            Reactor("prune the record", retention.prune),
        ],
    )
