"""Forwards, and the file that is the only record of a CI job's calls."""

from dataclasses import dataclass

from hived.core.core import Core
from hived.core.runtime.changes import Topic
from hived.core.runtime.feature import Feature
from hived.core.runtime.tasks import Reactor, Service
from hived.team.forwarding.forwards import Forwards
from hived.team.forwarding.sources import Source
from hived.team.history.feature import HistoryFeature


@dataclass(frozen=True, kw_only=True)
class ForwardingFeature(Feature):
    forwards: Forwards


def build(core: Core, history: HistoryFeature, record: Source) -> ForwardingFeature:
    forwards = Forwards(core, history.stream, record)
    return ForwardingFeature(
        forwards=forwards,
        handlers=[forwards],
        services=[Service("forward", forwards.run)],
        reactors=[Reactor("retry forwards", forwards.retry, (Topic.SECRETS, Topic.TERMINALS))],
        warnings=[forwards.warnings],
    )
