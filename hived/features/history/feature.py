"""Streams, explanations, undoing, backups and verification."""

from hived.core.core import Core
from hived.core.runtime.feature import Feature
from hived.core.runtime.tasks import Reactor
from hived.features.history.backups import Backups
from hived.features.history.conflicts import ConflictListing
from hived.features.history.stream import EventStream
from hived.features.history.undo import Undo
from hived.features.history.verify import Verify


def build(core: Core) -> Feature:
    writer, folder = core.writer, core.device.folder
    backups, verify = Backups(writer, folder), Verify(writer, folder, core.on_damage)
    return Feature(
        handlers=[EventStream(writer), ConflictListing(writer), Undo(writer), backups, verify],
        reactors=[Reactor("merge salvaged commits", backups.merge_salvage, before_ready=True)],
        warnings=[backups.warnings],
        checks={"log": verify.check},
    )
