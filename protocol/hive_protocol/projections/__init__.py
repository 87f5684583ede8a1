"""One module a subject: its events, and what they mean. A new event kind is listed here."""

from hive_protocol.commit import Class
from hive_protocol.events import Setting, Vocabulary
from hive_protocol.membership import MEMBERSHIP
from hive_protocol.projections import (
    addresses,
    agents,
    calls,
    catalog,
    grants,
    kept,
    mailbox,
    people,
    policy,
    repositories,
    runs,
    sessions,
    todos,
    trust,
    vault,
)

_SETTINGS: list[type[Setting]] = [
    addresses.AddressesAnnounced,
    mailbox.MailboxSet,
    repositories.RepositoryLinked,
    catalog.McpInstalled,
    catalog.McpRemoved,
    catalog.McpEnabled,
    catalog.McpDisabled,
    catalog.McpSwitched,
    vault.SecretShared,
    policy.PolicyApplied,
    policy.PolicyRemoved,
    policy.PolicyTried,
    people.PersonSet,
    *grants.KINDS,
    *trust.KINDS,
    kept.RestrictionKept,
    kept.RestrictionSettled,
    *sessions.KINDS,
    agents.AgentSpawned,
    agents.AgentResumed,
    agents.AgentClosed,
    *todos.KINDS,
    runs.RunStarted,
    runs.RunChecked,
    runs.RunAdvanced,
    runs.RunEnded,
    runs.RunResumed,
]

SETTINGS = Vocabulary(_SETTINGS)
TABLES = tuple(dict.fromkeys(kind.table for kind in _SETTINGS))
ACTIVITY = Vocabulary([*calls.KINDS, agents.AgentChanged, agents.AgentRefused])
VOCABULARIES = {Class.MEMBERSHIP: MEMBERSHIP, Class.STATE: SETTINGS, Class.ACTIVITY: ACTIVITY}
