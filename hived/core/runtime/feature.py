"""What a feature hands to the daemon. It is complete once built: nothing is attached to it later."""

import dataclasses
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from hived.api.caller import Caller
from hived.api.errors import HiveWarning
from hived.api.inbox import InboxItem
from hived.api.status import FindingReport
from hived.core.approvals.request import ApprovalSource
from hived.core.runtime.changes import Topic
from hived.core.runtime.tasks import Reactor, Service
from hived.policy.actions import Advice, Limit

Check = Callable[[Caller], Awaitable[list[FindingReport]]]


@dataclass(frozen=True)
class GeneratedFile:
    """A file in each project's `.hive/` that only hive writes."""

    name: str
    render: Callable[[Caller], Awaitable[str]]
    topics: Collection[Topic]


@dataclass(frozen=True)
class FeaturePrompt:
    """A prompt that the gateway offers to every client."""

    name: str
    description: str
    arguments: Mapping[str, str]
    """Each one's description. All are optional."""
    write: Callable[[Mapping[str, str]], Awaitable[str]]


@dataclass(frozen=True, kw_only=True)
class Feature:
    """One that others stand on returns a subclass, with the parts that they may use."""

    handlers: Sequence[object] = ()
    """The objects whose methods are marked with `Command.handler`."""
    reactors: Sequence[Reactor] = ()
    services: Sequence[Service] = ()
    approvals: Sequence[ApprovalSource] = ()
    needs: Sequence[Callable[[Caller], Awaitable[list[InboxItem]]]] = ()
    """These give what waits for this device's person, and stays in their inbox until it is dealt with."""
    prompts: Sequence[FeaturePrompt] = ()
    limits: Sequence[Limit] = ()
    advice: Sequence[Advice] = ()
    files: Sequence[GeneratedFile] = ()
    warnings: Sequence[Callable[[Caller], Awaitable[list[HiveWarning]]]] = ()
    checks: Mapping[str, Check] = dataclasses.field(default_factory=dict)
    """`hive doctor` runs these, and reports them by name."""
