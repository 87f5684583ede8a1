"""The policies in force, and what acts on them."""

from dataclasses import dataclass

from hived.core.core import Core
from hived.core.runtime.changes import Topic
from hived.core.runtime.feature import Feature
from hived.core.runtime.tasks import Reactor
from hived.core.work import Scopes
from hived.govern.enforcing.enforcer import Enforcer
from hived.govern.enforcing.granting import Granting
from hived.govern.enforcing.parking import Parking
from hived.govern.enforcing.policies import Policies
from hived.govern.enforcing.recorder import Recorder
from hived.govern.record.store import CallRecord


@dataclass(frozen=True, kw_only=True)
class EnforcingFeature(Feature):
    policies: Policies
    enforcer: Enforcer
    recorder: Recorder
    parking: Parking


def build(core: Core, policies: Policies, record: CallRecord, scopes: Scopes) -> EnforcingFeature:
    recorder = Recorder(core.writer, core.device.private, core.configs, policies, record)
    granting = Granting(core, policies, record)
    parking = Parking(core, policies, granting)
    enforcer = Enforcer(core.writer, core.changes, policies, recorder, granting, parking, scopes)
    return EnforcingFeature(
        policies=policies,
        enforcer=enforcer,
        recorder=recorder,
        parking=parking,
        handlers=[granting],
        approvals=[enforcer.pending.waiting, parking.waiting, granting.waiting],
        warnings=[granting.warnings],
        advice=[granting.advice],
        reactors=[Reactor("tell of answers to requests", granting.tell_of_answers, [Topic.POLICY])],
    )
