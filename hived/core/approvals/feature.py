"""Listing, announcing and settling all that the features say is waiting."""

from collections.abc import Sequence
from dataclasses import dataclass

from hived.core.approvals.announcing import Announcer
from hived.core.approvals.commands import Approvals
from hived.core.core import Core
from hived.core.runtime.changes import Topic
from hived.core.runtime.feature import Feature
from hived.core.runtime.tasks import Reactor

APPROVAL_TOPICS = (
    Topic.APPROVALS,
    Topic.SERVERS,
    Topic.TOOLS,
    Topic.TRUST,
    Topic.POLICY,
    Topic.SECRETS,
    Topic.SESSIONS,
    Topic.CONFIG,
    Topic.MAILBOX,
    Topic.QUEUE,
)


@dataclass(frozen=True, kw_only=True)
class ApprovalsFeature(Feature):
    all: Approvals


def build(core: Core, features: Sequence[Feature]) -> ApprovalsFeature:
    approvals = Approvals(core.device, core.writer, [source for feature in features for source in feature.approvals])
    announcing = Reactor(
        "announce approvals",
        Announcer(approvals, core.tmux, core.device.terminals).announce_new,
        APPROVAL_TOPICS,
        settle_s=0.2,
    )
    return ApprovalsFeature(all=approvals, handlers=[approvals], needs=[approvals.needs], reactors=[announcing])
