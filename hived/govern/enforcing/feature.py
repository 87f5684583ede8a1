"""The policies in force, and what acts on them."""

from dataclasses import dataclass

from hived.core.core import Core
from hived.core.runtime.changes import Topic
from hived.core.runtime.feature import Feature
from hived.core.runtime.tasks import Reactor
from hived.govern.enforcing.enforcer import Enforcer
from hived.govern.enforcing.granting import Granting
from hived.govern.enforcing.policies import Policies
from hived.govern.enforcing.recorder import Recorder
from hived.govern.record.store import CallRecord


@dataclass(frozen=True, kw_only=True)
class EnforcingFeature(Feature):
    policies: Policies
    enforcer: Enforcer
    recorder: Recorder


def build(core: Core, policies: Policies, record: CallRecord) -> EnforcingFeature:
    recorder = Recorder(core.writer, core.device.private, core.configs, policies, record)
    granting = Granting(core, policies, record)
    enforcer = Enforcer(core.writer, core.changes, policies, recorder, granting)
    return EnforcingFeature(
        policies=policies,
        enforcer=enforcer,
        recorder=recorder,
        handlers=[granting],
        approvals=[enforcer.pending.waiting, granting.waiting],
        advice=[granting.advice],
        reactors=[Reactor("tell of answers to requests", granting.tell_of_answers, [Topic.POLICY])],
    )
